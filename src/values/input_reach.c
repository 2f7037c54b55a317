/*
 * input_reach.c
 *	  Tell which values an input function reads alike in a helper and in its leader.
 *
 * A helper has its leader's role and settings, but a transaction of its own.
 * How a function is declared does not tell whether that matters, or whether it
 * sends notices, so the types are listed.  Those of extensions are never among them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/cancellable.h"
#include "values/input_reach.h"

/* Has this transaction added or renamed a label?  A helper would see the labels as they were. */
static bool
enum_is_changed(Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	bool changed = false;

	for (int i = 0; i < labels->n_members; i++)
		changed |= TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(labels->members[i]->tuple.t_data));
	ReleaseSysCacheList(labels);
	return changed;
}

static InputReach
reach_of_base_type(Oid type)
{
	static const Oid plain_types[] = {
		BITOID,	   BOOLOID,		BOXOID,		BPCHAROID,	 BYTEAOID, CHAROID,		CIDROID,   CIRCLEOID, FLOAT4OID,
		FLOAT8OID, INETOID,		INT2OID,	INT4OID,	 INT8OID,  INTERVALOID, JSONBOID,  JSONOID,	  LINEOID,
		LSEGOID,   MACADDR8OID, MACADDROID, MONEYOID,	 NAMEOID,  NUMERICOID,	OIDOID,	   PATHOID,	  PG_LSNOID,
		POINTOID,  POLYGONOID,	TEXTOID,	TSVECTOROID, UUIDOID,  VARBITOID,	VARCHAROID};

	for (size_t i = 0; i < lengthof(plain_types); i++)
	{
		if (type == plain_types[i])
			return REACH_ALL;
	}

	/* A timetz is left out, since it takes its offset from the transaction's date. */
	if (type == DATEOID || type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return REACH_TIMELESS;
	return type_is_array(type) ? input_reach_of(get_element_type(type)) : REACH_NONE;
}

/* Call this in the leader, which alone knows what it has not committed. */
InputReach
input_reach_of(Oid type)
{
	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			return reach_of_base_type(type);
		case TYPTYPE_ENUM:
			return enum_is_changed(type) ? REACH_NONE : REACH_ALL;
		case TYPTYPE_RANGE:
			/* A user's range may compare its bounds with a user's function. */
			return type < FirstGenbkiObjectId ? input_reach_of(get_range_subtype(type)) : REACH_NONE;
		case TYPTYPE_MULTIRANGE:
			return input_reach_of(get_multirange_range(type));
		default:
			return REACH_NONE;
	}
}

/* May a helper call the input function for this text?  A huge value would only be copied more often. */
bool
input_is_in_reach(InputReach reach, const char *text)
{
	if (reach == REACH_NONE || strlen(text) > CANCELLABLE_BYTES)
		return false;

	/* Each of now, today, tomorrow and yesterday has one of these letters, however an array quotes or escapes it. */
	return reach == REACH_ALL || strpbrk(text, "wWyY") == NULL;
}
