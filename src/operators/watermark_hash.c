/*
 * watermark_hash.c
 *	  Hash a value so that a later run, also in a restored database, gets the same.
 *
 * A value's bytes will do, unless they hold an OID that a restore changes.  Its
 * text will not, since that depends on the session's settings.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/text.h"
#include "operators/watermark_hash.h"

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
