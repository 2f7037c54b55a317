/*
 * join_spill.c
 *	  Join inputs whose lookup does not fit in memory.
 *
 * Both inputs are sorted by the hash of their keys.  The lookup is then loaded
 * a range of hashes at a time, and each range is probed by the main records
 * that fall in it, just as a whole lookup would be.  A last sort restores the
 * order of the main input.
 *
 * Unlike partitioning, this need not know the lookup's size and never has to
 * split again.  No scheme can split one key: what does not fit of that goes to
 * the table's overflow file.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/sorter.h"
#include "operators/join_spill.h"

/* The memory limit is shared by three sorts and one table. */
#define MEMORY_SHARES 4

/* The least that a sort takes, whatever it is given. */
#define MIN_SHARE_BYTES (64 * 1024)

/* A range ends at the first new hash past this size, so it stays in the cache. */
#define RANGE_BYTES (1024 * 1024)

struct JoinSpill
{
	SluiceNode *node;
	JoinKeys *keys;
	JoinOutput *output;
	int nkeys;
	Size share;
	bool backward; /* the last lookup row of a key is tried first */
	RowSorter *sorters[JOIN_INPUTS];
};

JoinSpill *
join_spill_begin(SluiceNode *node, const JoinPlan *plan, JoinKeys *keys, JoinOutput *output, JoinTable *table)
{
	JoinSpill *spill = MemoryContextAlloc(node->context, sizeof(JoinSpill));
	TableEntry entry;
	int64 cursor = 0;

	spill->node = node;
	spill->keys = keys;
	spill->output = output;
	spill->nkeys = list_length(plan->keys);
	spill->share = Max(node->memory_limit / MEMORY_SHARES, MIN_SHARE_BYTES);
	spill->backward = plan->match == MATCH_LAST;
	for (int input = 0; input < JOIN_INPUTS; input++)
	{
		TupleDesc columns = join_stored_columns(keys, input);

		spill->sorters[input] = row_sorter_create(&columns, 1, spill->share, node->context);
	}
	join_output_delay(output, spill->share);

	/* The table shrinks as the sort grows. */
	while (join_table_next_unused(table, &cursor, &entry))
	{
		join_spill_add(spill, LOOKUP_INPUT, &entry.row->batch, entry.hash, entry.number);
		pfree(entry.row);
	}
	join_table_destroy(table);
	return spill;
}

void
join_spill_add(JoinSpill *spill, int input, const SluiceBatch *stored, int64 hash, int64 number)
{
	row_sorter_put(spill->sorters[input], hash, spill->backward && input == LOOKUP_INPUT ? -number : number, 0, stored);
}

/* Load the next range of the lookup.  Returns the last hash that it covers. */
static int64
load_range(JoinSpill *spill, JoinTable *table)
{
	RowSorter *lookup = spill->sorters[LOOKUP_INPUT];
	Size range_bytes = Min(spill->share / 2, RANGE_BYTES);
	bool same_key = false;
	bool overflowing = false;
	int64 hash;

	do
	{
		SortedRow sorted = row_sorter_take(lookup);
		int64 number = spill->backward ? -sorted.tiebreak : sorted.tiebreak;

		hash = sorted.key;
		overflowing = overflowing || (same_key && join_table_exceeds(table, spill->share));
		if (overflowing)
			join_table_overflow(table, sorted.row, number);
		else
			join_table_add(table, &sorted.row->batch, hash, number);
		pfree(sorted.row);

		same_key = hash != NO_HASH && row_sorter_has(lookup, hash);
	} while (same_key || (row_sorter_has(lookup, PG_INT64_MAX) && !join_table_exceeds(table, range_bytes)));

	join_table_index(table, false);
	return row_sorter_has(lookup, PG_INT64_MAX) ? hash : PG_INT64_MAX;
}

/* The next main records whose hashes are at most "last_hash"; there is at least one. */
static KeyedBatch
take_main_batch(JoinSpill *spill, int64 last_hash)
{
	RowSorter *sorter = spill->sorters[MAIN_INPUT];
	KeyedBatch batch = {
		.records = *batch_create(spill->node->inputs[MAIN_INPUT].columns->natts, SLUICE_BATCH_ROWS),
		.keys = *batch_create(spill->nkeys, SLUICE_BATCH_ROWS),
		.hashes = palloc(SLUICE_BATCH_ROWS * sizeof(int64)),
		.numbers = palloc(SLUICE_BATCH_ROWS * sizeof(int64)),
		.errors = palloc0(SLUICE_BATCH_ROWS * sizeof(SluiceError *)),
	};
	Size bytes = 0;

	while (batch.records.nrows < SLUICE_BATCH_ROWS && bytes < SLUICE_BATCH_BYTES && row_sorter_has(sorter, last_hash))
	{
		SortedRow sorted = row_sorter_take(sorter);
		const SluiceBatch *stored = &sorted.row->batch;
		SluiceBatch record = join_stored_record(stored, spill->nkeys);

		batch.hashes[batch.records.nrows] = sorted.key;
		batch.numbers[batch.records.nrows] = sorted.tiebreak;
		batch_append(&batch.keys, stored->values, stored->nulls, stored->origins);
		batch_append_rows(&batch.records, &record, 0, 1);
		bytes += sorted.row->size;
	}
	return batch;
}

static void
join_range(JoinSpill *spill, Prober *prober, MemoryContext batch_context)
{
	JoinTable *table = join_table_create(join_stored_columns(spill->keys, LOOKUP_INPUT), spill->node->context);
	int64 last_hash = load_range(spill, table);

	while (row_sorter_has(spill->sorters[MAIN_INPUT], last_hash))
	{
		KeyedBatch batch = take_main_batch(spill, last_hash);

		probe_batch(prober, table, &batch);
		MemoryContextReset(batch_context);
	}
	probe_finish(prober, table);
	join_table_destroy(table);
}

void
join_spill_finish(JoinSpill *spill, Prober *prober)
{
	MemoryContext batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "sluice join batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(batch_context);

	for (int input = 0; input < JOIN_INPUTS; input++)
		row_sorter_sort(spill->sorters[input]);
	while (row_sorter_has(spill->sorters[LOOKUP_INPUT], PG_INT64_MAX))
		join_range(spill, prober, batch_context);
	for (int input = 0; input < JOIN_INPUTS; input++)
		row_sorter_destroy(spill->sorters[input]);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch_context);
	join_output_release(spill->output);
}
