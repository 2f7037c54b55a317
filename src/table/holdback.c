/*
 * holdback.c
 *	  Keep the records for a table that refers to itself, and release parents first.
 *
 * One round is enough when the records show who is whose parent.  They may not:
 * a key may repeat, or come from a default or a trigger.  Then those that find
 * no parent go round again, until a round changes nothing; the next is the last.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/batch.h"
#include "core/scratch.h"
#include "table/holdback.h"
#include "table/self_references.h"

typedef struct Round
{
	Scratch *records; /* a PackedBatch for each, known by its offset */
	int64 bytes;
	int64 count;
	Lineage *lineage;
} Round;

struct Holdback
{
	const Target *target;
	SelfReferences *references;
	MemoryContext memory;
	Size budget;

	Round filling;
	Round draining;
	bool is_last_round;
	bool gave_cycle;
	int64 group; /* the size of one that is found, but not yet taken */
};

/* Two rounds exist at a time, and each has two parts. */
static Round
round_create(const Holdback *holdback)
{
	MemoryContext caller = MemoryContextSwitchTo(holdback->memory);
	Round round = {
		.records = scratch_create(holdback->budget / 4),
		.lineage = lineage_create(holdback->references->count, holdback->budget / 4),
	};

	MemoryContextSwitchTo(caller);
	return round;
}

static void
round_destroy(Round *round)
{
	scratch_destroy(round->records);
	lineage_destroy(round->lineage);
}

Holdback *
holdback_create(const Target *target)
{
	SelfReferences *references = self_references_create(target);
	Holdback *holdback;

	if (references == NULL)
		return NULL;
	holdback = palloc0(sizeof(Holdback));
	holdback->target = target;
	holdback->references = references;
	holdback->memory = CurrentMemoryContext;
	holdback->budget = target->memory_limit;
	holdback->filling = round_create(holdback);
	holdback->draining = round_create(holdback);
	return holdback;
}

void
holdback_destroy(Holdback *holdback)
{
	round_destroy(&holdback->filling);
	round_destroy(&holdback->draining);
}

void
holdback_put(Holdback *holdback, const SluiceBatch *batch)
{
	Round *round = &holdback->filling;
	const Link *links = self_references_link(holdback->references, batch);

	for (int row = 0; row < batch->nrows; row++)
	{
		SluiceBatch record = batch_slice(batch, row, 1);
		PackedBatch *packed = batch_pack(&record, holdback->target->fields);

		lineage_add(round->lineage, round->bytes, links + (Size) row * holdback->references->count);
		scratch_write(round->records, round->bytes, packed, packed->size);
		round->bytes += (int64) packed->size;
		round->count++;
		pfree(packed);
	}
}

static void
begin_round(Holdback *holdback)
{
	bool stalled = holdback->filling.count == holdback->draining.count;
	bool distinct;

	round_destroy(&holdback->draining);
	holdback->draining = holdback->filling;
	holdback->filling = round_create(holdback);
	distinct = lineage_index(holdback->draining.lineage);
	holdback->is_last_round = stalled || (distinct && holdback->references->exact);
}

/* Add the group's next record to a batch, and return its size. */
static Size
take_record(Holdback *holdback, SluiceBatch *batch)
{
	Round *round = &holdback->draining;
	int64 offset = lineage_take(round->lineage);
	PackedBatch header;
	PackedBatch *packed;

	scratch_read(round->records, offset, &header, sizeof(header));
	packed = palloc_extended(header.size, MCXT_ALLOC_HUGE);
	scratch_read(round->records, offset, packed, header.size);
	batch_rebase(packed, holdback->target->fields);
	batch_append_rows(batch, &packed->batch, 0, 1);
	return header.size;
}

static Size
row_size(int nfields)
{
	return nfields * (sizeof(Datum) + sizeof(bool)) + sizeof(SluiceOrigin);
}

static void
check_cycle_size(const Holdback *holdback, Size bytes)
{
	if (bytes > Min(holdback->budget, MaxAllocSize))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("a cycle of %lld records that refer to each other does not fit in memory",
					   (long long) holdback->group),
				errhint("Raise \"sluice.memory_limit\"."));
}

static const SluiceBatch *
take_cycle(Holdback *holdback)
{
	int nfields = holdback->target->fields->natts;
	Size bytes = holdback->group * row_size(nfields);
	SluiceBatch *batch;

	check_cycle_size(holdback, bytes);
	batch = batch_create(nfields, (int) holdback->group);
	while (batch->nrows < holdback->group)
	{
		bytes += take_record(holdback, batch);
		check_cycle_size(holdback, bytes);
	}
	holdback->group = 0;
	return batch;
}

const SluiceBatch *
holdback_next(Holdback *holdback, int64 rows_wanted)
{
	int nfields = holdback->target->fields->natts;
	Size most_bytes = Min(holdback->budget / 4, MaxAllocSize);
	int capacity = (int) Max(SLUICE_BATCH_ROWS, Min(rows_wanted, (int64) (most_bytes / row_size(nfields))));
	SluiceBatch *batch;
	Size bytes = 0;

	while (holdback->group == 0 && (holdback->group = lineage_next_group(holdback->draining.lineage)) == 0)
	{
		if (holdback->filling.count == 0)
			return NULL;
		begin_round(holdback);
	}

	/* Alone, because a refusal makes the writer take its batch apart. */
	holdback->gave_cycle = holdback->group > 1;
	if (holdback->gave_cycle)
		return take_cycle(holdback);

	batch = batch_create(nfields, capacity);
	while (holdback->group == 1 && batch->nrows < capacity && bytes < most_bytes)
	{
		bytes += take_record(holdback, batch);
		holdback->group = lineage_next_group(holdback->draining.lineage);
	}
	return batch;
}

bool
holdback_gave_cycle(const Holdback *holdback)
{
	return holdback->gave_cycle;
}

bool
holdback_retry(Holdback *holdback, const SluiceBatch *batch, int row, const SluiceError *error)
{
	SluiceBatch record = batch_slice(batch, row, 1);

	if (holdback->is_last_round || error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION)
		return false;
	holdback_put(holdback, &record);
	return true;
}
