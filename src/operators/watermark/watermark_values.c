/*
 * watermark_values.c
 *	  The values of a watermark's column: compare, save and hash them, and step back by a lookback.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"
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
#include "operators/watermark/watermark_internal.h"

/* Describe a column's type, or raise an error if it cannot be a watermark. */
WatermarkType
watermark_type_of(Oid type)
{
	Oid base = getBaseType(type);

	switch (base)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return (WatermarkType){base, INT8OID, btint8cmp};
		case NUMERICOID:
			return (WatermarkType){base, base, numeric_cmp};
		case DATEOID:
			return (WatermarkType){base, base, date_cmp};
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (WatermarkType){base, base, timestamp_cmp};
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a column of type %s cannot be a watermark", format_type_be(type)),
					errhint("Choose an integer, numeric, date or timestamp column."));
	}
}

bool
watermark_type_is_number(const WatermarkType *info)
{
	return info->type == INT8OID || info->type == NUMERICOID;
}

/* Make a Mark of a column's value, into which it may point. It is not set for NULL, NaN and the infinities. */
Mark
mark_from_datum(const WatermarkType *info, Datum value, bool isnull)
{
	if (isnull)
		return NO_MARK;
	switch (info->column_type)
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
mark_copy(const WatermarkType *info, Mark mark)
{
	if (mark.set && info->type == NUMERICOID)
		mark.value = datumCopy(mark.value, false, -1);
	return mark;
}

int
mark_compare(const WatermarkType *info, Mark a, Mark b)
{
	if (!a.set || !b.set)
		return a.set - b.set;
	return DatumGetInt32(DirectFunctionCall2(info->compare, a.value, b.value));
}

Mark
mark_higher(const WatermarkType *info, Mark a, Mark b)
{
	return mark_compare(info, a, b) >= 0 ? a : b;
}

Mark
mark_lower(const WatermarkType *info, Mark a, Mark b)
{
	return mark_compare(info, a, b) <= 0 ? a : b;
}

/* Return an integer that sorts as the value does, except that close numerics may share one. */
int64
mark_rank(const WatermarkType *info, Mark mark)
{
	float8 number;
	int64 bits;

	Assert(mark.set);
	if (info->type != NUMERICOID)
		return info->type == DATEOID ? DatumGetDateADT(mark.value) : DatumGetInt64(mark.value);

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

/* Print a value exactly, whatever the session's settings. */
char *
mark_text(const WatermarkType *info, Mark mark)
{
	const int utc = 0;

	Assert(mark.set);
	return watermark_type_is_number(info) ? text_from_value(info->type, mark.value)
										  : JsonEncodeDateTime(NULL, mark.value, info->type, &utc);
}

Jsonb *
mark_save(const WatermarkType *info, Jsonb *object, const char *key, Mark mark)
{
	return mark.set ? doc_with(object, key, doc_string(mark_text(info, mark))) : object;
}

Mark
mark_load(const WatermarkType *info, Jsonb *object, const char *key)
{
	Jsonb *field = object ? doc_field(object, key) : NULL;

	return field ? (Mark){true, parse(info->type, doc_text(field))} : NO_MARK;
}

/* Parse the option "lookback", which is a number, or an interval for dates and timestamps. */
Datum
parse_lookback(const WatermarkType *info, const char *text)
{
	Datum lookback;
	bool valid;

	if (watermark_type_is_number(info))
	{
		lookback = parse(info->type, text);
		valid = mark_compare(info, (Mark){true, lookback}, (Mark){true, parse(info->type, "0")}) >= 0 &&
				(info->type == INT8OID || mark_from_datum(info, lookback, false).set);
	}
	else
	{
		const Interval *interval;

		/* As an interval, a bare number would be seconds. */
		if (text[strspn(text, "0123456789. ")] == '\0' && strcmp(text, "0") != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("lookback for a column of type %s needs a unit", format_type_be(info->type)),
					errhint("Give an interval, such as \"10 minutes\" or \"2 days\"."));
		lookback = parse(INTERVALOID, text);
		interval = DatumGetIntervalP(lookback);
		valid = interval->time >= 0 && interval->day >= 0 && interval->month >= 0 && interval->month < PG_INT32_MAX;
	}
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("lookback must be finite and not negative"));
	return lookback;
}

Mark
mark_subtract(const WatermarkType *info, Mark mark, Datum lookback)
{
	int64 difference;

	if (!mark.set)
		return NO_MARK;
	switch (info->type)
	{
		case INT8OID:
			if (pg_sub_s64_overflow(DatumGetInt64(mark.value), DatumGetInt64(lookback), &difference))
				return NO_MARK;
			return (Mark){true, Int64GetDatum(difference)};
		case NUMERICOID:
			return (Mark){true, DirectFunctionCall2(numeric_sub, mark.value, lookback)};
		case DATEOID:
			return (Mark){
				true, DirectFunctionCall1(timestamp_date, DirectFunctionCall2(date_mi_interval, mark.value, lookback))};
		case TIMESTAMPOID:
			return (Mark){true, DirectFunctionCall2(timestamp_mi_interval, mark.value, lookback)};
		default:
			return (Mark){true, DirectFunctionCall2(timestamptz_mi_interval, mark.value, lookback)};
	}
}

/* ----------------------------------------------------------------- hashing */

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

/*
 * Hash a value so that a later run gets the same, also in a restored database. Its text will not do, since that
 * depends on the session's settings. Its bytes will, unless they hold an OID that a restore changes. This leaks
 * into the current memory context.
 */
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
