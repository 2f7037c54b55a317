/*
 * read_packed.c
 *	  A producer of length-prefixed binary records with packed decimals.
 *
 * README.md describes the format.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "sluice/operator.h"

PG_MODULE_MAGIC;

#define PREFIX_SIZE 4
#define MAX_DIGITS 18 /* as many as an int64 always holds */
#define BUFFER_SIZE (4 * (PG_UINT16_MAX + 1))

typedef struct Field
{
	const char *name;
	Oid type;
	int offset; /* in the record, prefix included */
	int size;	/* 0 for text, which takes the rest */
	int precision;
	int scale;
} Field;

typedef struct Reader
{
	Field *fields;
	int nfields;
	Size min_length;
	Size max_length;
	TupleTableSlot *row;

	const char *path;
	SluiceFile *file;
	SluiceOrigin origin; /* of the record being read */
	int64 position;		 /* of that record in the file */
	uint8 *buffer;
	uint8 *next; /* that record in the buffer */
	Size buffered;
} Reader;

/* ----------------------------------------------------------------- layout */

static Field
plan_field(Form_pg_attribute column, int offset, bool is_last)
{
	Field field = {.name = NameStr(column->attname), .type = column->atttypid, .offset = offset};

	if (field.type == INT2OID || field.type == INT4OID || field.type == INT8OID)
	{
		field.size = column->attlen;
		return field;
	}
	if (field.type == NUMERICOID && column->atttypmod >= VARHDRSZ)
	{
		field.precision = (column->atttypmod - VARHDRSZ) >> 16;
		field.scale = (column->atttypmod - VARHDRSZ) & 0xffff; /* a negative one comes out too large */
		field.size = field.precision / 2 + 1;
		if (field.precision <= MAX_DIGITS && field.scale <= field.precision)
			return field;
	}
	if (field.type == TEXTOID && is_last)
		return field;

	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot read column \"%s\" of type %s", field.name,
			   format_type_with_typemod(field.type, column->atttypmod)),
		errhint("Use smallint, integer, bigint, numeric(p, s) with 0 <= s <= p <= %d or, for the last column, text.",
				MAX_DIGITS));
}

static void
read_packed_resolve(SluiceNode *node)
{
	Reader *reader = palloc0(sizeof(Reader));
	TupleDesc columns;

	node->current_option = "columns";
	columns = sluice_parse_columns(node, sluice_option(node, "columns")->text);

	reader->nfields = columns->natts;
	reader->fields = palloc(columns->natts * sizeof(Field));
	reader->row = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	reader->min_length = PREFIX_SIZE;
	for (int i = 0; i < columns->natts; i++)
	{
		reader->fields[i] = plan_field(TupleDescAttr(columns, i), reader->min_length, i == columns->natts - 1);
		reader->min_length += reader->fields[i].size;
		reader->max_length = reader->fields[i].type == TEXTOID ? PG_UINT16_MAX : reader->min_length;
	}

	node->outputs[0].columns = columns;
	node->state = reader;
}

/* --------------------------------------------------------------- decoding */

static uint64
big_endian(const uint8 *bytes, int size)
{
	uint64 value = 0;

	for (int i = 0; i < size; i++)
		value = value << 8 | bytes[i];
	return value;
}

/* A bad record is a value, not an error: the run goes on. */
static SluiceError *
fault(int sqlerrcode, const Field *field, const char *message)
{
	SluiceError *error = palloc(sizeof(SluiceError));

	*error = (SluiceError){.sqlerrcode = sqlerrcode, .message = message, .column_name = field ? field->name : NULL};
	return error;
}

static SluiceError *
decode_packed(const Field *field, const uint8 *bytes, Datum *value)
{
	int ndigits = field->size * 2 - 1;
	int sign = bytes[field->size - 1] & 0xf;
	int64 number = 0;

	for (int i = 0; i < ndigits; i++)
	{
		int digit = i % 2 == 0 ? bytes[i / 2] >> 4 : bytes[i / 2] & 0xf;

		if (digit > 9)
			return fault(ERRCODE_INVALID_BINARY_REPRESENTATION, field,
						 psprintf("invalid digit %X in packed decimal, at offset %d of the record", digit,
								  field->offset + i / 2));

		/* An even precision leaves half a byte of padding in front. */
		if (digit != 0 && ndigits - i > field->precision)
			return fault(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, field,
						 psprintf("packed decimal has more than %d digits", field->precision));
		number = number * 10 + digit;
	}
	if (sign <= 9)
		return fault(ERRCODE_INVALID_BINARY_REPRESENTATION, field,
					 psprintf("invalid sign %X in packed decimal, at offset %d of the record", sign,
							  field->offset + field->size - 1));

	*value = NumericGetDatum(int64_div_fast_to_numeric(sign == 0xb || sign == 0xd ? -number : number, field->scale));
	return NULL;
}

static SluiceError *
decode_text(const Field *field, const char *bytes, int length, Datum *value)
{
	if (!pg_verifymbstr(bytes, length, true))
		return fault(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, field,
					 psprintf("invalid byte sequence for encoding \"%s\"", GetDatabaseEncodingName()));
	*value = PointerGetDatum(cstring_to_text_with_len(bytes, length));
	return NULL;
}

/* Fill in reader->row, or return why not.  A mended record may be any bytes. */
static SluiceError *
decode_record(Reader *reader, const uint8 *record, Size length)
{
	SluiceError *error = NULL;

	if (length < reader->min_length || length > reader->max_length)
		return fault(ERRCODE_BAD_COPY_FILE_FORMAT, NULL,
					 psprintf("record has %zu bytes, but its prefix and columns take %zu", length, reader->min_length));
	if (big_endian(record, PREFIX_SIZE) != length << 16)
		return fault(ERRCODE_BAD_COPY_FILE_FORMAT, NULL,
					 psprintf("record has %zu bytes, which is not what its prefix says", length));

	ExecClearTuple(reader->row);
	for (int i = 0; i < reader->nfields && error == NULL; i++)
	{
		const Field *field = &reader->fields[i];
		const uint8 *bytes = record + field->offset;
		Datum *value = &reader->row->tts_values[i];

		reader->row->tts_isnull[i] = false;
		if (field->type == INT2OID)
			*value = Int16GetDatum((int16) big_endian(bytes, sizeof(int16)));
		else if (field->type == INT4OID)
			*value = Int32GetDatum((int32) big_endian(bytes, sizeof(int32)));
		else if (field->type == INT8OID)
			*value = Int64GetDatum((int64) big_endian(bytes, sizeof(int64)));
		else if (field->type == NUMERICOID)
			error = decode_packed(field, bytes, value);
		else
			error = decode_text(field, (const char *) bytes, length - field->offset, value);
	}
	return error;
}

static void
deliver(SluiceNode *node, const uint8 *record, Size length, const SluiceOrigin *origin)
{
	Reader *reader = node->state;
	SluiceError *error = decode_record(reader, record, length);

	if (error)
		sluice_reject_raw(node, origin, (const char *) record, length, error);
	else
		sluice_emit_slot(node, 0, ExecStoreVirtualTuple(reader->row), origin);
}

/* ---------------------------------------------------------------- reading */

static void
read_packed_begin(SluiceNode *node, SluiceMode mode)
{
	Reader *reader = node->state;

	reader->path = sluice_option(node, "path")->text;
	reader->file = sluice_file_open(node, reader->path, false);
	reader->next = reader->buffer = palloc(BUFFER_SIZE);
	reader->origin.source = sluice_add_source(node, reader->path, NIL)->id;

	/* A replay needs a description, though here the options say it all. */
	sluice_describe_source(node, reader->origin.source,
						   DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"))));
}

/* Have that many bytes at reader->next; false if the file ends first. */
static bool
require(SluiceNode *node, Size length)
{
	Reader *reader = node->state;

	if (reader->buffered >= length)
		return true;

	reader->next = memmove(reader->buffer, reader->next, reader->buffered);
	reader->buffered +=
		sluice_file_read(node, reader->file, reader->buffer + reader->buffered, BUFFER_SIZE - reader->buffered);
	return reader->buffered >= length;
}

/* Buffer the next record and return its length.  If its end cannot be found, nothing after it can be trusted. */
static Size
frame_record(SluiceNode *node)
{
	Reader *reader = node->state;
	Size length = PREFIX_SIZE;

	if (require(node, PREFIX_SIZE))
	{
		length = big_endian(reader->next, 2);
		if (length < PREFIX_SIZE || big_endian(reader->next + 2, 2) != 0)
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("invalid record prefix %08X at offset %lld", (uint32) big_endian(reader->next, PREFIX_SIZE),
						   (long long) reader->position),
					errdetail("A record begins with its length in two bytes, and two bytes of zero."));
	}
	if (!require(node, length))
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file ends within the record at offset %lld", (long long) reader->position),
				errdetail("Only %zu of %zu bytes are there.", reader->buffered, length));
	return length;
}

static SluiceProgress
read_packed_produce(SluiceNode *node)
{
	Reader *reader = node->state;
	int64 stop = reader->position + SLUICE_BATCH_BYTES;

	for (int row = 0; row < SLUICE_BATCH_ROWS && reader->position < stop; row++)
	{
		Size length;

		if (!require(node, 1))
			return SLUICE_END_OF_DATA;
		reader->origin.record_no++;
		node->current_origin = reader->origin;

		length = frame_record(node);
		deliver(node, reader->next, length, &reader->origin);
		reader->next += length;
		reader->buffered -= length;
		reader->position += length;
	}
	return SLUICE_MORE;
}

static void
read_packed_reparse(SluiceNode *node, const char *source, Jsonb *description, const SluiceRawRecord *records, int count)
{
	Reader *reader = node->state;

	if (reader->path != source)
	{
		reader->path = source;
		reader->origin.source = sluice_add_source(node, source, NIL)->id;
		sluice_describe_source(node, reader->origin.source, description);
	}
	for (int i = 0; i < count; i++)
	{
		reader->origin.record_no = records[i].record_no;
		deliver(node, (const uint8 *) records[i].text, records[i].length, &reader->origin);
	}
}

static void
read_packed_end(SluiceNode *node, SluiceOutcome outcome)
{
	Reader *reader = node->state;

	sluice_file_close(node, reader->file);
}

static const SluiceOption read_packed_options[] = {
	{
		.name = "path",
		.type = SLUICE_OPTION_PATH,
		.description = "the file to read",
		.required = true,
	},
	{
		.name = "columns",
		.type = SLUICE_OPTION_SQL_LIST,
		.description = "the fields of a record, in order, as in CREATE TABLE",
		.required = true,
	},
	{0},
};

static const SluiceOperator read_packed = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "read_packed",
	.description = "reads length-prefixed binary records with packed decimals",
	.kind = SLUICE_PRODUCER,
	.options = read_packed_options,
	.resolve = read_packed_resolve,
	.begin = read_packed_begin,
	.produce = read_packed_produce,
	.reparse = read_packed_reparse,
	.end = read_packed_end,
};

SLUICE_OPERATOR_HANDLER(read_packed_handler, read_packed);
