/*
 * dedupe_keys.c
 *	  A set of keys, which are equal when SELECT DISTINCT would find them so.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "core/absent.h"
#include "operators/dedupe_keys.h"

/* The hash table counts in 32 bits, whatever the memory limit is. */
#define MAX_KEYS (PG_INT32_MAX / 2)

typedef struct KeyColumn
{
	TypeCacheEntry *type;
	Oid collation;
	FmgrInfo equal;
	FmgrInfo hash; /* fn_oid is invalid if the value's bytes are hashed */
} KeyColumn;

struct KeySet
{
	TupleDesc columns;
	bool whole_records;
	KeyColumn *functions;
	MemoryContext table_context;
	MemoryContext key_context;
	struct keys_hash *table; /* NULL while the set is empty */
};

typedef struct KeyEntry
{
	const SluiceBatch *key;
	uint32 hash;
	char status; /* for simplehash.h */
} KeyEntry;

static NullKind
kind_of(const KeySet *set, const SluiceBatch *key, int column)
{
	return set->whole_records ? null_kind(key->values[column], key->nulls[column]) : NULL_GIVEN;
}

static bool
keys_equal(const KeySet *set, const SluiceBatch *a, const SluiceBatch *b)
{
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < a->ncolumns; i++)
	{
		KeyColumn *column = &set->functions[i];

		if (a->nulls[i] != b->nulls[i] || kind_of(set, a, i) != kind_of(set, b, i))
			return false;
		if (!a->nulls[i] &&
			!DatumGetBool(FunctionCall2Coll(&column->equal, column->collation, a->values[i], b->values[i])))
			return false;
	}
	return true;
}

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE const SluiceBatch *
#define SH_KEY key
#define SH_HASH_KEY(table, key) key_set_hash((table)->private_data, key)
#define SH_EQUAL(table, a, b) keys_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Do equal values have the same bytes?  So it is with money and bit, which have no hash function. */
static bool
has_equal_images(const TypeCacheEntry *type, Oid collation)
{
	Oid function = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype, BTEQUALIMAGE_PROC);

	return OidIsValid(function) &&
		   DatumGetBool(OidFunctionCall1Coll(function, collation, ObjectIdGetDatum(type->btree_opintype)));
}

static void
find_functions(KeyColumn *column, Form_pg_attribute attribute)
{
	TypeCacheEntry *type =
		lookup_type_cache(attribute->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC | TYPECACHE_BTREE_OPFAMILY);

	if (!OidIsValid(type->eq_opr) || !(OidIsValid(type->hash_proc) || has_equal_images(type, attribute->attcollation)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("\"%s\" cannot be part of a key, because type %s has no %s", NameStr(attribute->attname),
					   format_type_be(attribute->atttypid),
					   OidIsValid(type->eq_opr) ? "hash function" : "equality operator"),
				errhint("Leave it out of \"key\", or cast it there, for example to text."));

	column->type = type;
	column->collation = attribute->attcollation;
	fmgr_info(get_opcode(type->eq_opr), &column->equal);
	if (OidIsValid(type->hash_proc))
		fmgr_info(type->hash_proc, &column->hash);
}

KeySet *
key_set_create(TupleDesc columns, bool whole_records)
{
	KeySet *set = palloc0(sizeof(KeySet));

	set->columns = columns;
	set->whole_records = whole_records;
	set->functions = palloc0(columns->natts * sizeof(KeyColumn));
	for (int i = 0; i < columns->natts; i++)
		find_functions(&set->functions[i], TupleDescAttr(columns, i));
	set->table_context = AllocSetContextCreate(CurrentMemoryContext, "sluice key table", ALLOCSET_SMALL_SIZES);
	set->key_context =
		GenerationContextCreate(CurrentMemoryContext, "sluice keys", 0, ALLOCSET_DEFAULT_INITSIZE, SLUICE_BATCH_BYTES);
	return set;
}

static uint32
hash_value(KeyColumn *column, Datum value)
{
	if (OidIsValid(column->hash.fn_oid))
		return DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value));
	return datum_image_hash(value, column->type->typbyval, column->type->typlen);
}

uint32
key_set_hash(const KeySet *set, const SluiceBatch *key)
{
	uint32 hash = 0;

	for (int i = 0; i < key->ncolumns; i++)
		hash = hash_combine(hash, key->nulls[i] ? (uint32) kind_of(set, key, i)
												: hash_value(&set->functions[i], key->values[i]));
	return murmurhash32(hash);
}

bool
key_set_add(KeySet *set, const SluiceBatch *key, uint32 hash)
{
	KeyEntry *entry;
	bool found;

	if (set->table == NULL)
		set->table = keys_create(set->table_context, 64, set);
	entry = keys_insert_hash(set->table, key, hash, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(set->key_context);

		entry->key = &batch_pack(key, set->columns)->batch;
		MemoryContextSwitchTo(caller);
	}
	return !found;
}

/* While the table doubles, it takes three times its size. */
bool
key_set_exceeds(const KeySet *set, Size limit)
{
	return set->table != NULL &&
		   (set->table->members >= MAX_KEYS ||
			MemoryContextMemAllocated(set->key_context, false) + 3 * set->table->size * sizeof(KeyEntry) > limit);
}

void
key_set_copy_to(const KeySet *set, RowSorter *sorter, int64 tiebreak)
{
	keys_iterator iterator;
	KeyEntry *entry;

	keys_start_iterate(set->table, &iterator);
	while ((entry = keys_iterate(set->table, &iterator)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		row_sorter_put(sorter, entry->hash, tiebreak, 0, entry->key);
	}
}

void
key_set_clear(KeySet *set)
{
	MemoryContextReset(set->table_context);
	MemoryContextReset(set->key_context);
	set->table = NULL;
}
