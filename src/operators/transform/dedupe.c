/*
 * dedupe.c
 *	  Tell the first or last record of each key from the others.
 *
 * To keep the first, records stream past a set of the keys seen so far.  Once
 * that outgrows its memory, or from the start to keep the last, records wait in
 * a queue until the input ends.  Their keys are sorted by hash, which shows the
 * duplicates; the numbers of those are sorted, and merged with the queue.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "core/batch.h"
#include "core/batch_queue.h"
#include "core/columns.h"
#include "core/row_sorter.h"
#include "expr/analyze.h"
#include "expr/evaluate.h"
#include "operators/operator_support.h"
#include "operators/registry.h"

/* ----------------------------------------------------------- a set of keys */

/* The hash table counts in 32 bits, whatever the memory limit is. */
#define MAX_KEYS (PG_INT32_MAX / 2)

typedef struct KeyColumn
{
	TypeCacheEntry *type;
	Oid collation;
	FmgrInfo equal;
	FmgrInfo hash; /* fn_oid is invalid if the value's bytes are hashed */
} KeyColumn;

/* Two keys are equal when SELECT DISTINCT would find them so.  A key is a batch of one row. */
typedef struct KeySet
{
	TupleDesc columns;
	bool whole_records;
	KeyColumn *functions;
	MemoryContext table_context;
	MemoryContext key_context;
	struct keys_hash *table; /* NULL while the set is empty */
} KeySet;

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

static uint32
hash_value(KeyColumn *column, Datum value)
{
	if (OidIsValid(column->hash.fn_oid))
		return DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value));
	return datum_image_hash(value, column->type->typbyval, column->type->typlen);
}

static uint32
key_set_hash(const KeySet *set, const SluiceBatch *key)
{
	uint32 hash = 0;

	for (int i = 0; i < key->ncolumns; i++)
		hash = hash_combine(hash, key->nulls[i] ? (uint32) kind_of(set, key, i)
												: hash_value(&set->functions[i], key->values[i]));
	return murmurhash32(hash);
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

/* Do equal values have the same bytes?  That is true of money and bit, which have no hash function. */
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

/*
 * Raises an error if a column's type cannot be a key.  Whole records differ if
 * one lacks a value that the other gives as NULL; other keys do not.
 */
static KeySet *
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

/* Keep a copy of a key.  Returns false if an equal one is there already. */
static bool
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

/* Might another batch take the set past this much memory?  While the table doubles, it takes three times its size. */
static bool
key_set_exceeds(const KeySet *set, Size limit)
{
	return set->table != NULL &&
		   (set->table->members >= MAX_KEYS ||
			MemoryContextMemAllocated(set->key_context, false) + 3 * set->table->size * sizeof(KeyEntry) > limit);
}

/* Put every key into a sorter, by its hash and this tiebreak. */
static void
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

static void
key_set_clear(KeySet *set)
{
	MemoryContextReset(set->table_context);
	MemoryContextReset(set->key_context);
	set->table = NULL;
}

/* ------------------------------------------------------------ the operator */

/*
 * The memory limit is shared by the queue, two sorts and the set.  While records
 * stream, the set has all but the share of the sort that it may move into.
 */
#define MEMORY_SHARES 4

/* The set is emptied at the first new hash past this size, so it stays in the cache. */
#define RANGE_BYTES (256 * 1024)

/* The rank of a key whose record has left already; waiting records count from 1. */
#define ALREADY_KEPT 0

enum
{
	PORT_UNIQUES,
	PORT_DUPLICATES,
};

typedef enum Keep
{
	KEEP_FIRST,
	KEEP_LAST,
} Keep;

typedef struct Dedupe
{
	Keep keep;
	List *key; /* of TargetEntry */
	TupleDesc key_columns;
	Evaluator *evaluator;
	KeySet *seen;
	Size share;

	/* These are NULL while records stream. */
	Queue *waiting;
	RowSorter *waiting_keys; /* by hash, and then the one to keep first */
	int64 nwaiting;			 /* counts gaps too */
} Dedupe;

/* Add a select list to the key, where "(a, b)" means the same as "a, b". */
static List *
add_targets(List *key, List *targets)
{
	ListCell *cell;
	ListCell *field;

	foreach(cell, targets)
	{
		TargetEntry *target = lfirst(cell);

		if (!IsA(target->expr, RowExpr) || castNode(RowExpr, target->expr)->row_typeid != RECORDOID)
			key = lappend(key, target);
		else
			foreach(field, castNode(RowExpr, target->expr)->args)
				key = lappend(key, makeTargetEntry(lfirst(field), 0, target->resname, false));
	}
	return key;
}

/* An item of the key is a column's exact name, or else SQL. */
static List *
analyze_key(SluiceNode *node, List *items)
{
	Namespace *names = namespace_create(node->inputs, 1, 0);
	List *key = NIL;
	ListCell *cell;

	if (items == NIL)
		return analyze_select(names, NULL);
	foreach(cell, items)
	{
		char *item = lfirst(cell);
		int column = columns_find(node->inputs[0].columns, item);

		if (column >= 0)
			key = lappend(key, makeTargetEntry(namespace_column(names, 0, column), 0, item, false));
		else
			key = add_targets(key, analyze_select(names, item));
	}
	foreach(cell, key)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return key;
}

static void
dedupe_resolve(SluiceNode *node)
{
	Dedupe *dedupe = palloc0(sizeof(Dedupe));
	const SluiceValue *key = sluice_option(node, "key");

	node->state = dedupe;
	node->outputs[PORT_UNIQUES].columns = node->inputs[0].columns;
	node->outputs[PORT_DUPLICATES].columns = node->inputs[0].columns;
	dedupe->keep = (Keep) sluice_option(node, "keep")->integer;

	node->current_option = "key";
	dedupe->key = analyze_key(node, key->list);
	if (key->given && key->list == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the key is empty"),
				errhint("Leave the option out to compare whole records."));
	if (key->given)
		missing_columns_note_reads(node, (Node *) dedupe->key);
	dedupe->key_columns = select_columns(dedupe->key);
	dedupe->seen = key_set_create(dedupe->key_columns, key->list == NIL);
}

/* From now on, records wait until the input ends. */
static void
stop_streaming(SluiceNode *node)
{
	Dedupe *dedupe = node->state;
	MemoryContext caller = MemoryContextSwitchTo(node->context);

	dedupe->waiting = queue_create(node->inputs[0].columns, dedupe->share);
	dedupe->waiting_keys = row_sorter_create(&dedupe->key_columns, 1, dedupe->share, node->context);
	MemoryContextSwitchTo(caller);
}

static void
dedupe_begin(SluiceNode *node, SluiceMode mode)
{
	Dedupe *dedupe = node->state;

	node->current_option = "key";
	dedupe->evaluator = evaluator_create(node, 1, 0, NULL, dedupe->key);
	dedupe->share = node->memory_limit / MEMORY_SHARES;
	if (dedupe->keep == KEEP_LAST)
		stop_streaming(node);
}

/* ----------------------------------------------------------- taking records */

/* Reject the record if its key could not be computed.  Returns true if the row is a gap, or has become one. */
static bool
reject_keyless(SluiceNode *node, const SluiceBatch *batch, const SluiceResult *keys, int row)
{
	if (batch->origins[row].gap)
		return true;
	if (keys->errors[row] == NULL)
		return false;
	sluice_reject(node, 0, batch, row, keys->errors[row]);
	return true;
}

static void
stream_records(SluiceNode *node, const SluiceBatch *batch, const SluiceResult *keys)
{
	Dedupe *dedupe = node->state;

	for (int row = 0; row < keys->batch.nrows; row++)
	{
		SluiceBatch key = batch_slice(&keys->batch, row, 1);

		if (reject_keyless(node, batch, keys, row))
			sluice_emit_gap(node, &batch->origins[row]);
		else if (key_set_add(dedupe->seen, &key, key_set_hash(dedupe->seen, &key)))
			sluice_emit_rows(node, PORT_UNIQUES, batch, row, 1);
		else
			sluice_emit_rows(node, PORT_DUPLICATES, batch, row, 1);
	}

	if (key_set_exceeds(dedupe->seen, dedupe->share * (MEMORY_SHARES - 1)))
	{
		stop_streaming(node);
		key_set_copy_to(dedupe->seen, dedupe->waiting_keys, ALREADY_KEPT);
		key_set_clear(dedupe->seen);
	}
}

static void
hold_records(SluiceNode *node, const SluiceBatch *batch, const SluiceResult *keys)
{
	Dedupe *dedupe = node->state;
	SluiceBatch *held = batch_create(batch->ncolumns, keys->batch.nrows);

	for (int row = 0; row < keys->batch.nrows; row++)
	{
		SluiceBatch key = batch_slice(&keys->batch, row, 1);
		int64 number = ++dedupe->nwaiting;

		if (reject_keyless(node, batch, keys, row))
		{
			batch_append_gap(held, &batch->origins[row]);
			continue;
		}
		batch_append_rows(held, batch, row, 1);
		row_sorter_put(dedupe->waiting_keys, key_set_hash(dedupe->seen, &key),
					   dedupe->keep == KEEP_LAST ? -number : number, 0, &key);
	}
	queue_put(dedupe->waiting, held);
}

static int
dedupe_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	Dedupe *dedupe = node->state;
	const SluiceResult *keys = evaluate_batch(dedupe->evaluator, batch);

	if (dedupe->waiting == NULL)
		stream_records(node, batch, keys);
	else
		hold_records(node, batch, keys);
	return keys->batch.nrows;
}

/* -------------------------------------------------- releasing those that wait */

/* Return a sorter with the numbers of the waiting records that are duplicates, in order. */
static RowSorter *
find_duplicates(SluiceNode *node)
{
	Dedupe *dedupe = node->state;
	TupleDesc no_columns = CreateTemplateTupleDesc(0);
	RowSorter *duplicates = row_sorter_create(&no_columns, 1, dedupe->share, node->context);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "sluice dedupe row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(row_context);

	row_sorter_sort(dedupe->waiting_keys);
	while (row_sorter_has(dedupe->waiting_keys, PG_INT64_MAX))
	{
		SortedRow sorted = row_sorter_take(dedupe->waiting_keys);
		SluiceBatch *key = &sorted.row->batch;

		if (!key_set_add(dedupe->seen, key, (uint32) sorted.key))
		{
			key->ncolumns = 0; /* only its number matters now */
			row_sorter_put(duplicates, dedupe->keep == KEEP_LAST ? -sorted.tiebreak : sorted.tiebreak, 0, 0, key);
		}
		if (!row_sorter_has(dedupe->waiting_keys, sorted.key) &&
			key_set_exceeds(dedupe->seen, Min(dedupe->share, RANGE_BYTES)))
			key_set_clear(dedupe->seen);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(caller);
	row_sorter_destroy(dedupe->waiting_keys);
	row_sorter_sort(duplicates);
	return duplicates;
}

static void
release_records(SluiceNode *node, RowSorter *duplicates)
{
	Dedupe *dedupe = node->state;
	const SluiceBatch *batch;
	int64 number = 0;

	while ((batch = queue_peek(dedupe->waiting)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		for (int row = 0; row < batch->nrows; row++)
		{
			bool duplicate = row_sorter_has(duplicates, ++number);

			if (duplicate)
				pfree(row_sorter_take(duplicates).row);
			if (batch->origins[row].gap)
				sluice_emit_gap(node, &batch->origins[row]);
			else
				sluice_emit_rows(node, duplicate ? PORT_DUPLICATES : PORT_UNIQUES, batch, row, 1);
		}
		sluice_flush(node);
		queue_advance(dedupe->waiting, batch->nrows);
	}
}

static void
dedupe_input_closed(SluiceNode *node, int input)
{
	Dedupe *dedupe = node->state;

	if (dedupe->waiting != NULL)
	{
		RowSorter *duplicates = find_duplicates(node);

		release_records(node, duplicates);
		row_sorter_destroy(duplicates);
		queue_destroy(dedupe->waiting);
	}
	key_set_clear(dedupe->seen);
}

static void
dedupe_end(SluiceNode *node, SluiceOutcome outcome)
{
	if (outcome == SLUICE_OUTCOME_SUCCEEDED)
		evaluator_close(((Dedupe *) node->state)->evaluator);
}

static const SluiceOption dedupe_options[] = {
	{
		.name = "key",
		.type = SLUICE_OPTION_LIST,
		.description = "the columns or expressions that make records duplicates; by default, all columns",
	},
	{
		.name = "keep",
		.type = SLUICE_OPTION_CHOICE,
		.description = "which record of a key leaves by \"uniques\"; the others leave by \"duplicates\"",
		.default_json = "\"first\"",
		.choices = (const char *const[]){"first", "last", NULL},
	},
	{0},
};

const SluiceOperator dedupe_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "dedupe",
	.description = "keeps one record of each key",
	.kind = SLUICE_TRANSFORM,
	.options = dedupe_options,
	.ports = (const char *const[]){"uniques", "duplicates", NULL},
	.holds_records = true,
	.handles_gaps = true,
	.passes_columns = true,
	.resolve = dedupe_resolve,
	.begin = dedupe_begin,
	.process = dedupe_process,
	.input_closed = dedupe_input_closed,
	.end = dedupe_end,
};
