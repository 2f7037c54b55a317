/*
 * watermark_values.c
 *	  The rows that a run has delivered, among those that the next will read again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/numeric.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/document.h"
#include "core/text.h"
#include "operators/watermark/watermark_values.h"

/* MERGED watermark_scale.c: The values of a watermark column: compared, saved and moved back. */

Scale
scale_of(Oid type)
{
	Oid base = getBaseType(type);

	switch (base)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return (Scale){base, INT8OID, btint8cmp};
		case NUMERICOID:
			return (Scale){base, base, numeric_cmp};
		case DATEOID:
			return (Scale){base, base, date_cmp};
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (Scale){base, base, timestamp_cmp};
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a column of type %s cannot be a watermark", format_type_be(type)),
					errhint("Choose an integer, numeric, date or timestamp column."));
	}
}

bool
scale_is_number(const Scale *scale)
{
	return scale->type == INT8OID || scale->type == NUMERICOID;
}

Mark
scale_place(const Scale *scale, Datum value, bool isnull)
{
	if (isnull)
		return NO_MARK;
	switch (scale->column_type)
	{
		case INT2OID:
			return (Mark){true, Int64GetDatum(DatumGetInt16(value))};
		case INT4OID:
			return (Mark){true, Int64GetDatum(DatumGetInt32(value))};
		case INT8OID:
			return (Mark){true, value};
		case NUMERICOID:
		{
			Numeric number = DatumGetNumeric(value);

			return (Mark){!numeric_is_nan(number) && !numeric_is_inf(number), NumericGetDatum(number)};
		}
		case DATEOID:
			return (Mark){!DATE_NOT_FINITE(DatumGetDateADT(value)), value};
		default:
			return (Mark){!TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)), value};
	}
}

Mark
scale_copy(const Scale *scale, Mark mark)
{
	if (mark.set && scale->type == NUMERICOID)
		mark.value = datumCopy(mark.value, false, -1);
	return mark;
}

int
scale_compare(const Scale *scale, Mark a, Mark b)
{
	if (!a.set || !b.set)
		return a.set - b.set;
	return DatumGetInt32(DirectFunctionCall2(scale->compare, a.value, b.value));
}

Mark
scale_higher(const Scale *scale, Mark a, Mark b)
{
	return scale_compare(scale, a, b) >= 0 ? a : b;
}

Mark
scale_lower(const Scale *scale, Mark a, Mark b)
{
	return scale_compare(scale, a, b) <= 0 ? a : b;
}

int64
scale_rank(const Scale *scale, Mark mark)
{
	float8 number;
	int64 bits;

	if (scale->type != NUMERICOID)
		return scale->type == DATEOID ? DatumGetDateADT(mark.value) : DatumGetInt64(mark.value);

	/* The bits of a float sort as an integer's do, once those of a negative one are reversed. */
	number = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, mark.value));
	memcpy(&bits, &number, sizeof(bits));
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

static Datum
parse(Oid type, const char *text)
{
	Oid input;
	Oid ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	return OidInputFunctionCall(input, pstrdup(text), ioparam, -1);
}

char *
scale_text(const Scale *scale, Mark mark)
{
	const int utc = 0;

	return scale_is_number(scale) ? text_from_value(scale->type, mark.value)
								  : JsonEncodeDateTime(NULL, mark.value, scale->type, &utc);
}

Jsonb *
scale_save(const Scale *scale, Jsonb *object, const char *key, Mark mark)
{
	return mark.set ? doc_with(object, key, doc_string(scale_text(scale, mark))) : object;
}

Mark
scale_load(const Scale *scale, Jsonb *object, const char *key)
{
	Jsonb *field = object ? doc_field(object, key) : NULL;

	return field ? (Mark){true, parse(scale->type, doc_text(field))} : NO_MARK;
}

Datum
scale_parse_margin(const Scale *scale, const char *text)
{
	Datum margin;
	bool valid;

	if (scale_is_number(scale))
	{
		margin = parse(scale->type, text);
		valid = scale_compare(scale, (Mark){true, margin}, (Mark){true, parse(scale->type, "0")}) >= 0 &&
				(scale->type == INT8OID || scale_place(scale, margin, false).set);
	}
	else
	{
		const Interval *interval;

		/* As an interval, a bare number would be seconds. */
		if (text[strspn(text, "0123456789. ")] == '\0' && strcmp(text, "0") != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("lookback for a column of type %s needs a unit", format_type_be(scale->type)),
					errhint("Give an interval, such as \"10 minutes\" or \"2 days\"."));
		margin = parse(INTERVALOID, text);
		interval = DatumGetIntervalP(margin);
		valid = interval->time >= 0 && interval->day >= 0 && interval->month >= 0 && interval->month < PG_INT32_MAX;
	}
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("lookback must be finite and not negative"));
	return margin;
}

Mark
scale_subtract(const Scale *scale, Mark mark, Datum margin)
{
	int64 difference;

	if (!mark.set)
		return NO_MARK;
	switch (scale->type)
	{
		case INT8OID:
			if (pg_sub_s64_overflow(DatumGetInt64(mark.value), DatumGetInt64(margin), &difference))
				return NO_MARK;
			return (Mark){true, Int64GetDatum(difference)};
		case NUMERICOID:
			return (Mark){true, DirectFunctionCall2(numeric_sub, mark.value, margin)};
		case DATEOID:
			return (Mark){
				true, DirectFunctionCall1(timestamp_date, DirectFunctionCall2(date_mi_interval, mark.value, margin))};
		case TIMESTAMPOID:
			return (Mark){true, DirectFunctionCall2(timestamp_mi_interval, mark.value, margin)};
		default:
			return (Mark){true, DirectFunctionCall2(timestamptz_mi_interval, mark.value, margin)};
	}
}

/* MERGED watermark_hash.c: Hash a value so that a later run, also in a restored database, gets the same.
 *
 * A value's bytes will do, unless they hold an OID that a restore changes.  Its
 * text will not, since that depends on the session's settings. */

static uint64
hash_plain(const TypeCacheEntry *type, Datum value, uint64 seed)
{
	if (type->typbyval)
	{
		/* Only the type's own bytes of a Datum are sure to be the same each time. */
		int64 bits = type->typlen == 8	 ? DatumGetInt64(value)
					 : type->typlen == 4 ? DatumGetInt32(value)
					 : type->typlen == 2 ? DatumGetInt16(value)
										 : DatumGetChar(value);

		return hash_bytes_extended((unsigned char *) &bits, sizeof(bits), seed);
	}
	if (type->typlen == -1)
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		return hash_bytes_extended((unsigned char *) VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain), seed);
	}
	return hash_bytes_extended((unsigned char *) DatumGetPointer(value), (int) datumGetSize(value, false, type->typlen),
							   seed);
}

static bool
names_an_object(Oid type)
{
	switch (type)
	{
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGOPEROID:
		case REGPROCEDUREOID:
		case REGPROCOID:
		case REGROLEOID:
		case REGTYPEOID:
			return true;
		default:
			return false;
	}
}

static uint64
hash_name(Oid type, Datum value, uint64 seed)
{
	const char *name = text_from_value(type, value);

	return hash_bytes_extended((const unsigned char *) name, (int) strlen(name), seed);
}

static uint64
hash_elements(ArrayType *array, uint64 seed)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Datum value;
	bool isnull;

	/* The lower bounds follow the dimensions. */
	seed = hash_bytes_extended((unsigned char *) ARR_DIMS(array), ARR_NDIM(array) * 2 * (int) sizeof(int), seed);
	while (array_iterate(iterator, &value, &isnull))
		seed = watermark_hash(ARR_ELEMTYPE(array), value, isnull, seed);
	return seed;
}

static uint64
hash_fields(HeapTupleHeader row, uint64 seed)
{
	TupleDesc fields = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};

	for (int field = 0; field < fields->natts; field++)
	{
		bool isnull;
		Datum value = heap_getattr(&tuple, field + 1, fields, &isnull);

		if (!TupleDescAttr(fields, field)->attisdropped)
			seed = watermark_hash(TupleDescAttr(fields, field)->atttypid, value, isnull, seed);
	}
	ReleaseTupleDesc(fields);
	return seed;
}

static uint64
hash_bounds(RangeType *range, uint64 seed)
{
	TypeCacheEntry *type = lookup_type_cache(RangeTypeGetOid(range), TYPECACHE_RANGE_INFO);
	Oid element = type->rngelemtype->type_id;
	RangeBound lower;
	RangeBound upper;
	bool empty;

	range_deserialize(type, range, &lower, &upper, &empty);
	seed = hash_bytes_uint32_extended(range_get_flags(range), seed);
	seed = watermark_hash(element, lower.val, empty || lower.infinite, seed);
	return watermark_hash(element, upper.val, empty || upper.infinite, seed);
}

static uint64
hash_ranges(MultirangeType *multirange, uint64 seed)
{
	TypeCacheEntry *type = lookup_type_cache(MultirangeTypeGetOid(multirange), TYPECACHE_MULTIRANGE_INFO);

	seed = hash_bytes_uint32_extended(multirange->rangeCount, seed);
	for (uint32 i = 0; i < multirange->rangeCount; i++)
		seed = hash_bounds(multirange_get_range(type->rngtype, multirange, (int) i), seed);
	return seed;
}

uint64
watermark_hash(Oid type, Datum value, bool isnull, uint64 seed)
{
	const TypeCacheEntry *base;

	if (isnull)
		return hash_bytes_uint32_extended(0, ~seed);

	check_stack_depth();
	base = lookup_type_cache(type, TYPECACHE_DOMAIN_BASE_INFO);
	if (base->typtype == TYPTYPE_DOMAIN)
		base = lookup_type_cache(base->domainBaseType, 0);

	if (base->typtype == TYPTYPE_ENUM || names_an_object(base->type_id))
		return hash_name(base->type_id, value, seed);
	if (IsTrueArrayType(base))
		return hash_elements(DatumGetArrayTypeP(value), seed);
	if (base->typtype == TYPTYPE_COMPOSITE || base->type_id == RECORDOID)
		return hash_fields(DatumGetHeapTupleHeader(value), seed);
	if (base->typtype == TYPTYPE_RANGE)
		return hash_bounds(DatumGetRangeTypeP(value), seed);
	if (base->typtype == TYPTYPE_MULTIRANGE)
		return hash_ranges(DatumGetMultirangeTypeP(value), seed);
	return hash_plain(base, value, seed);
}

/* MERGED watermark_seen.c */

#define HEX_DIGITS (2 * sizeof(int64))

typedef struct Entry
{
	int64 key;
	union
	{
		int64 last;	 /* of a range that begins at the key */
		int64 rank;	 /* of a hash, until the set is saved */
		int64 taken; /* at the first of equal hashes: how many seen_take() has matched */
	};
} Entry;

struct Seen
{
	bool serial;
	bool overflowed;
	Forgotten forgotten;
	int count;
	int capacity;
	Entry *entries;
};

Seen *
seen_create(bool serial)
{
	Seen *seen = palloc(sizeof(Seen));

	*seen = (Seen){.serial = serial, .capacity = 64};
	seen->entries = palloc(seen->capacity * sizeof(Entry));
	return seen;
}

void
seen_clear(Seen *seen)
{
	seen->count = 0;
	seen->overflowed = false;
	seen->forgotten = (Forgotten){0};
}

static int
compare_entries(const void *a, const void *b)
{
	int64 left = ((const Entry *) a)->key;
	int64 right = ((const Entry *) b)->key;

	return (left > right) - (left < right);
}

/* Sort the entries, and join ranges that touch. */
static void
tidy(Seen *seen)
{
	int kept = 0;

	qsort(seen->entries, seen->count, sizeof(Entry), compare_entries);
	if (!seen->serial || seen->count == 0)
		return;
	for (int i = 1; i < seen->count; i++)
	{
		Entry *previous = &seen->entries[kept];
		Entry next = seen->entries[i];

		if (next.key <= previous->last || next.key - 1 == previous->last)
			previous->last = Max(previous->last, next.last);
		else
			seen->entries[++kept] = next;
	}
	seen->count = kept + 1;
}

static int
compare_ranks(const void *a, const void *b)
{
	int64 left = ((const Entry *) a)->rank;
	int64 right = ((const Entry *) b)->rank;

	return (left > right) - (left < right);
}

/* Forget at least the lower half of a set that is over the limit.  A range's "last" serves as its rank. */
static void
enforce_limit(Seen *seen)
{
	int dropped = 0;
	int64 middle;

	if (seen->serial)
		tidy(seen);
	if (seen->count <= SEEN_LIMIT)
		return;
	qsort(seen->entries, seen->count, sizeof(Entry), compare_ranks);
	middle = seen->entries[seen->count / 2].rank;
	if (middle == SEEN_UNRANKED)
	{
		seen->overflowed = true;
		return;
	}
	seen->forgotten.cut = middle + 1;
	for (; dropped < seen->count && seen->entries[dropped].rank <= middle; dropped++)
		seen->forgotten.rows += seen->serial ? seen->entries[dropped].last - seen->entries[dropped].key + 1 : 1;
	seen->count -= dropped;
	memmove(seen->entries, seen->entries + dropped, seen->count * sizeof(Entry));
}

static void
add_entry(Seen *seen, Entry entry)
{
	if (seen->count == seen->capacity && !seen->overflowed)
	{
		enforce_limit(seen);
		if (!seen->overflowed && seen->count > seen->capacity / 2 && (seen->serial || seen->count == seen->capacity))
		{
			seen->capacity *= 2;
			seen->entries = repalloc(seen->entries, seen->capacity * sizeof(Entry));
		}
	}
	if (seen->forgotten.rows > 0 && entry.rank < seen->forgotten.cut)
		seen->forgotten.rows += seen->serial ? entry.last - entry.key + 1 : 1;
	else if (!seen->overflowed)
		seen->entries[seen->count++] = entry;
}

void
seen_add(Seen *seen, int64 key, int64 rank)
{
	add_entry(seen, (Entry){.key = key, .rank = seen->serial ? key : rank});
}

void
seen_add_all(Seen *seen, const Seen *other)
{
	seen->overflowed |= other->overflowed;
	for (int i = 0; i < other->count; i++)
		add_entry(seen, other->entries[i]);
}

bool
seen_overflowed(const Seen *seen)
{
	return seen->overflowed || (!seen->serial && seen->count > SEEN_LIMIT);
}

static char *
write_key(char *text, int64 key)
{
	uint64 bytes = pg_hton64(key);

	return text + hex_encode((const char *) &bytes, sizeof(bytes), text);
}

static int64
read_key(const char *text)
{
	uint64 bytes;

	hex_decode(text, HEX_DIGITS, (char *) &bytes);
	return (int64) pg_ntoh64(bytes);
}

char *
seen_save(Seen *seen)
{
	char *text;
	char *end;

	if (!seen->overflowed)
		enforce_limit(seen);
	if (seen->overflowed || seen->count > SEEN_LIMIT)
		return NULL;
	tidy(seen);
	text = end = palloc(seen->count * HEX_DIGITS * (seen->serial ? 2 : 1) + 1);
	for (int i = 0; i < seen->count; i++)
	{
		end = write_key(end, seen->entries[i].key);
		if (seen->serial)
			end = write_key(end, seen->entries[i].last);
	}
	*end = '\0';
	return text;
}

Forgotten
seen_forgotten(const Seen *seen)
{
	return seen->forgotten;
}

Seen *
seen_load(bool serial, const char *text)
{
	Seen *seen = seen_create(serial);
	Size width = HEX_DIGITS * (serial ? 2 : 1);

	for (Size left = strlen(text); left >= width; left -= width, text += width)
		add_entry(seen, (Entry){.key = read_key(text), .last = serial ? read_key(text + HEX_DIGITS) : 0});
	return seen;
}

bool
seen_take(Seen *seen, int64 key)
{
	Entry *entries = seen->entries;
	int first = 0;
	int end = seen->count;
	int64 next;

	/* Find the first entry that does not lie below the key. */
	while (first < end)
	{
		int middle = first + (end - first) / 2;

		if ((seen->serial ? entries[middle].last : entries[middle].key) < key)
			first = middle + 1;
		else
			end = middle;
	}
	if (first == seen->count)
		return false;
	if (seen->serial)
		return entries[first].key <= key;

	next = first + entries[first].taken;
	if (next == seen->count || entries[next].key != key)
		return false;
	entries[first].taken++;
	return true;
}

bool
seen_has_untaken(const Seen *seen)
{
	int64 taken = 0;

	for (int i = 0; i < seen->count; i++)
		taken += seen->entries[i].taken;
	return taken < seen->count;
}
