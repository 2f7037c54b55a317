/*
 * csv_scan_simd.c
 *	  The fast path for ordinary records, with SSE2 or AVX2.
 *
 * A record is read in blocks of 64 bytes, counted from its own first byte, and
 * each block becomes a few masks with one bit for each byte.  The record ends
 * at the first line break, and its fields end at the delimiters that have an
 * even number of quotes before them.
 *
 * That holds only if every quote opens a field, closes one or is doubled, and
 * the line break is outside quotes and ends the line.  Any other record goes to
 * csv_scan.c, as do comments and the last bytes of the data.  No state passes
 * from record to record, so handing one over costs no more than a look at its
 * first line.
 */
#include "postgres.h"

#include "formats/csv/csv_scan.h"

#ifdef __x86_64__

#include <immintrin.h>

#define BLOCK_SIZE 64
#define LAST_BIT (UINT64CONST(1) << (BLOCK_SIZE - 1))

/*
 * Fields are stored this many at a time, needed or not, because a loop that
 * ran once for each would have its end mispredicted in most records.
 */
#define FIELD_GROUP 4

#define TARGET_AVX2 __attribute__((target("avx2,bmi,popcnt")))

typedef struct CsvBlock
{
	uint64 delimiters;
	uint64 quotes;
	uint64 line_breaks;
	uint64 not_ascii; /* NUL too */
} CsvBlock;

typedef CsvBlock (*Classifier)(const char *bytes, char delimiter, char quote);

/* What the blocks so far say about a record's quotes. */
typedef struct Quoting
{
	uint64 inside;		/* all ones if the last block ended inside quotes */
	uint64 just_closed; /* 1 if its last byte was a closing quote */
	bool seen;
	bool doubled;
} Quoting;

static inline CsvBlock
classify_sse2(const char *bytes, char delimiter, char quote)
{
	CsvBlock block = {0};

#pragma GCC unroll 4
	for (int i = 0; i < BLOCK_SIZE; i += sizeof(__m128i))
	{
		__m128i v = _mm_loadu_si128((const __m128i *) (bytes + i));
		__m128i breaks = _mm_or_si128(_mm_cmpeq_epi8(v, _mm_set1_epi8('\n')), _mm_cmpeq_epi8(v, _mm_set1_epi8('\r')));

		block.delimiters |= (uint64) _mm_movemask_epi8(_mm_cmpeq_epi8(v, _mm_set1_epi8(delimiter))) << i;
		block.quotes |= (uint64) _mm_movemask_epi8(_mm_cmpeq_epi8(v, _mm_set1_epi8(quote))) << i;
		block.line_breaks |= (uint64) _mm_movemask_epi8(breaks) << i;
		block.not_ascii |= (uint64) _mm_movemask_epi8(_mm_cmpgt_epi8(_mm_set1_epi8(1), v)) << i;
	}
	return block;
}

TARGET_AVX2 static inline CsvBlock
classify_avx2(const char *bytes, char delimiter, char quote)
{
	CsvBlock block = {0};

#pragma GCC unroll 2
	for (int i = 0; i < BLOCK_SIZE; i += sizeof(__m256i))
	{
		__m256i v = _mm256_loadu_si256((const __m256i *) (bytes + i));
		__m256i breaks =
			_mm256_or_si256(_mm256_cmpeq_epi8(v, _mm256_set1_epi8('\n')), _mm256_cmpeq_epi8(v, _mm256_set1_epi8('\r')));

		block.delimiters |= (uint64) (uint32) _mm256_movemask_epi8(_mm256_cmpeq_epi8(v, _mm256_set1_epi8(delimiter)))
							<< i;
		block.quotes |= (uint64) (uint32) _mm256_movemask_epi8(_mm256_cmpeq_epi8(v, _mm256_set1_epi8(quote))) << i;
		block.line_breaks |= (uint64) (uint32) _mm256_movemask_epi8(breaks) << i;
		block.not_ascii |= (uint64) (uint32) _mm256_movemask_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(1), v)) << i;
	}
	return block;
}

/* Each bit becomes the parity of itself and those below it. */
static pg_attribute_always_inline uint64
prefix_xor(uint64 bits)
{
#pragma GCC unroll 6
	for (int shift = 1; shift < BLOCK_SIZE; shift *= 2)
		bits ^= bits << shift;
	return bits;
}

/* Take the quoted delimiters out of *stops.  Returns false if a quote is misplaced or the line ends inside quotes. */
static pg_attribute_always_inline bool
apply_quotes(Quoting *quoting, uint64 quotes, uint64 line_end, bool starts_field, uint64 *stops)
{
	uint64 inside = prefix_xor(quotes) ^ quoting->inside;
	uint64 opening = quotes & inside;
	uint64 closing = quotes & ~inside;
	uint64 after_closing = (closing << 1) | quoting->just_closed;
	uint64 field_starts;

	*stops &= ~inside;
	field_starts = (*stops << 1) | starts_field;

	quoting->inside = (inside & LAST_BIT) ? PG_UINT64_MAX : 0;
	quoting->just_closed = (closing & LAST_BIT) != 0;
	quoting->seen = true;
	quoting->doubled |= (opening & after_closing) != 0;

	return ((opening & ~(field_starts | after_closing)) | (after_closing & ~(*stops | opening)) |
			(line_end & inside)) == 0;
}

/* Store the fields that end in a block, the first of which began at "start". */
static pg_attribute_always_inline void
store_fields(CsvField *field, uint32 start, uint32 block_start, uint64 stops)
{
	do
	{
#pragma GCC unroll 4
		for (int i = 0; i < FIELD_GROUP; i++)
		{
			uint32 stop = block_start + __builtin_ctzll(stops | LAST_BIT);

			*field++ = (CsvField){.start = start, .length = stop - start};
			start = stop + 1;
			stops &= stops - 1;
		}
	} while (stops != 0);
}

/* Take the quotes off the fields.  Returns false if an escape character may have misled the count of quotes. */
static pg_attribute_always_inline bool
strip_quotes(const CsvDialect *dialect, const char *data, CsvField *fields, int nfields, bool doubled)
{
	uint32 length = fields[nfields - 1].start + fields[nfields - 1].length - fields->start;

	if (dialect->escape != dialect->quote && (doubled || memchr(data + fields->start, dialect->escape, length)))
		return false;

	for (CsvField *field = fields; field < fields + nfields; field++)
	{
		if (data[field->start] != dialect->quote)
			continue;
		*field = (CsvField){.start = field->start + 1, .length = field->length - 2, .quoted = true};
		if (doubled)
			field->escaped = memchr(data + field->start, dialect->quote, field->length) != NULL;
	}
	return true;
}

static void
trim_fields(const char *data, CsvField *fields, int nfields)
{
	for (CsvField *field = fields; field < fields + nfields; field++)
	{
		uint32 start = field->start;
		uint32 stop = start + field->length;

		if (field->quoted)
			continue;
		while (start < stop && csv_is_blank(data[start]))
			start++;
		while (start < stop && csv_is_blank(data[stop - 1]))
			stop--;
		*field = (CsvField){.start = start, .length = stop - start};
	}
}

/*
 * Split the record that begins at "start", and set its extent, field count
 * and "ascii".  Returns false if it is not an ordinary one.
 */
static pg_attribute_always_inline bool
split_record(Classifier classify, const CsvDialect *dialect, char delimiter, const char *data, uint32 start,
			 uint32 length, CsvField *fields, CsvRecord *record)
{
	Quoting quoting = {0};
	uint64 not_ascii = 0;
	uint64 line_end = 0;
	uint32 field_start = start;
	int nfields = 0;

	for (uint32 block_start = start; line_end == 0; block_start += BLOCK_SIZE)
	{
		CsvBlock block;
		uint64 in_record;
		uint64 quotes;
		uint64 stops;

		/* One byte more than the block tells CR from CRLF. */
		if (unlikely(length - block_start <= BLOCK_SIZE || nfields > CSV_MAX_FIELDS - BLOCK_SIZE))
			return false;

		block = classify(data + block_start, delimiter, dialect->quote);
		line_end = block.line_breaks & -block.line_breaks;
		in_record = line_end - 1;
		not_ascii |= block.not_ascii & in_record;
		quotes = block.quotes & in_record;
		stops = (block.delimiters & in_record) | line_end;

		if ((quotes | quoting.inside | quoting.just_closed) != 0 && dialect->quote != '\0' &&
			!apply_quotes(&quoting, quotes, line_end, field_start == block_start, &stops))
			return false;

		if (stops != 0)
		{
			store_fields(fields + nfields, field_start, block_start, stops);
			nfields += __builtin_popcountll(stops);
			field_start = block_start + BLOCK_SIZE - __builtin_clzll(stops);
		}
	}

	record->start = start;
	record->length = field_start - 1 - start;
	record->nfields = nfields;
	record->ascii = not_ascii == 0;
	return !quoting.seen || strip_quotes(dialect, data, fields, nfields, quoting.doubled);
}

/* The position is kept in local variables, which no store to the chunk can change. */
static pg_attribute_always_inline void
scan_records(Classifier classify, CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk)
{
	const CsvDialect dialect = scanner->dialect;
	const char delimiter = dialect.delimiter[0];
	const char *data = chunk->data;
	CsvRecord *record = chunk->records + chunk->nrecords;
	uint32 start = chunk->consumed;
	int nfields = chunk->nfields;
	int64 line = scanner->line;

	for (; record < chunk->records + max_records && nfields <= CSV_LAST_FIRST_FIELD; record++)
	{
		CsvField *fields = chunk->fields + nfields;
		uint32 next;

		if (!split_record(classify, &dialect, delimiter, data, start, length, fields, record))
			break;
		if (dialect.comment != NULL && data[start] == dialect.comment[0])
			break;

		next = start + record->length + 1;
		if (data[next - 1] == '\r')
		{
			if (data[next] == '\n')
				next++;
			else if (!dialect.cr_ends_lines)
				break;
		}
		start = next;
		if (dialect.trim)
			trim_fields(data, fields, record->nfields);
		record->line = line++;
		record->first_field = nfields;
		record->status = csv_split_status(fields, record->nfields);
		nfields += record->nfields;
	}

	chunk->nrecords = record - chunk->records;
	chunk->nfields = nfields;
	chunk->consumed = start;
	scanner->line = line;
}

TARGET_AVX2 static void
scan_records_avx2(CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk)
{
	scan_records(classify_avx2, scanner, length, max_records, chunk);
}

CsvMethod
csv_best_method(void)
{
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt"))
		return CSV_AVX2;
	return CSV_SSE2;
}

/*
 * Add records to the chunk until it is full or the next one needs the scalar
 * scanner.  The delimiter must be one byte.
 */
void
csv_scan_simd(CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk)
{
	if (scanner->method == CSV_AVX2)
		scan_records_avx2(scanner, length, max_records, chunk);
	else if (scanner->method == CSV_SSE2)
		scan_records(classify_sse2, scanner, length, max_records, chunk);
}

#else /* other processors leave every record to the scalar scanner */

CsvMethod
csv_best_method(void)
{
	return CSV_SCALAR;
}

void
csv_scan_simd(CsvScanner *scanner, uint32 length, int max_records, CsvChunk *chunk)
{
}

#endif
