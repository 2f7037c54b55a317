/*
 * capture_buffer.c
 *	  Keep all, the first, the last or a sample of a stream of records.
 *
 * Two piles take turns, so that memory is bounded for any n, and disk by a
 * small multiple of n.  For the last n, the older pile is thrown away each time
 * the newer has n records.  A sample is the n records with the lowest random
 * rank; the pile is thinned out to those each time it has doubled.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "common/pg_prng.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "core/batch.h"
#include "core/transaction.h"
#include "executor/capture/capture_buffer.h"

/* MERGED pile.c: Copies of batches, of any columns, that are read back only at the end.
 *
 * Sheaves are packed one after another into a page that is used again and
 * again, so that a small pile costs one copy and no allocation. */

/* A page is a bytea. */
#define PAGE_HEADER MAXALIGN(VARHDRSZ)

struct Pile
{
	Size budget;
	int64 rows;
	StringInfoData page;
	TupleDesc page_columns;
	Tuplestorestate *full_pages;
	bool torn;
};

/* A PackedBatch follows it. */
typedef struct Label
{
	TupleDesc columns;
	char source[FLEXIBLE_ARRAY_MEMBER]; /* empty for none */
} Label;

static Size
label_size(const char *source)
{
	return MAXALIGN(offsetof(Label, source) + strlen(source) + 1);
}

Pile *
pile_create(Size budget)
{
	Pile *pile = palloc0(sizeof(Pile));

	pile->budget = budget;
	initStringInfo(&pile->page);
	appendStringInfoSpaces(&pile->page, PAGE_HEADER);
	pile->page_columns = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(pile->page_columns, 1, "page", BYTEAOID, -1, 0);
	pile->full_pages = tuplestore_begin_heap(false, is_lasting(CurrentResourceOwner), 64);
	return pile;
}

static void
turn_page(Pile *pile)
{
	LastingWrite write;

	SET_VARSIZE(pile->page.data, pile->page.len);
	pile->torn = true;
	lasting_write_begin(&write);
	tuplestore_putvalues(pile->full_pages, pile->page_columns, (Datum[]){PointerGetDatum(pile->page.data)},
						 (bool[]){false});
	lasting_write_end(&write);
	pile->torn = false;
	pile->page.len = PAGE_HEADER;
}

static void
add_rows(Pile *pile, TupleDesc columns, const char *source, SluiceBatch rows)
{
	Size size = batch_packed_size(&rows, columns);
	Label *label;

	/* A join's rows may all point at one large value, which each would copy. */
	if (size > SLUICE_BATCH_BYTES && rows.nrows > 1)
	{
		int half = rows.nrows / 2;

		add_rows(pile, columns, source, batch_slice(&rows, 0, half));
		add_rows(pile, columns, source, batch_slice(&rows, half, rows.nrows - half));
		return;
	}

	if ((Size) pile->page.len > pile->budget)
		turn_page(pile);
	enlargeStringInfo(&pile->page, (int) Min(label_size(source) + size, MaxAllocSize));
	label = (Label *) (pile->page.data + pile->page.len);
	label->columns = columns;
	memcpy(label->source, source, strlen(source) + 1);
	batch_pack_into((PackedBatch *) ((char *) label + label_size(source)), &rows, columns);
	pile->page.len += (int) (label_size(source) + size);
	pile->rows += rows.nrows;
}

void
pile_add(Pile *pile, const Sheaf *sheaf)
{
	if (sheaf->batch.nrows > 0)
		add_rows(pile, sheaf->columns, sheaf->source ? sheaf->source : "", sheaf->batch);
}

int64
pile_rows(const Pile *pile)
{
	return pile->rows;
}

bool
pile_is_torn(const Pile *pile)
{
	return pile->torn;
}

static void
visit_page(char *page, Size length, SheafVisitor visit, void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice pile", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (char *next = page + PAGE_HEADER; next < page + length;)
	{
		Label *label = (Label *) next;
		PackedBatch *packed = (PackedBatch *) (next + label_size(label->source));

		CHECK_FOR_INTERRUPTS();
		batch_rebase(packed, label->columns);
		visit(&(Sheaf){label->columns, label->source[0] ? label->source : NULL, packed->batch}, arg);
		MemoryContextReset(scratch);
		next = (char *) packed + packed->size;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
pile_visit(Pile *pile, SheafVisitor visit, void *arg)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(pile->page_columns, &TTSOpsMinimalTuple);

	tuplestore_rescan(pile->full_pages);
	while (tuplestore_gettupleslot(pile->full_pages, true, false, slot))
	{
		bool isnull;
		bytea *page = DatumGetByteaPCopy(slot_getattr(slot, 1, &isnull)); /* for its alignment */

		visit_page((char *) page, VARSIZE(page), visit, arg);
		pfree(page);
	}
	ExecDropSingleTupleTableSlot(slot);
	visit_page(pile->page.data, pile->page.len, visit, arg);
}

void
pile_clear(Pile *pile)
{
	tuplestore_clear(pile->full_pages);
	pile->page.len = PAGE_HEADER;
	pile->rows = 0;
	pile->torn = false;
}

/* MERGED debug_keep.c */

#define RANK_SORT_KB 1024

typedef enum Policy
{
	KEEP_FIRST,
	KEEP_LAST,
	KEEP_SAMPLE,
} Policy;

struct Keeper
{
	Policy policy;
	int64 limit;
	Pile *newer;
	Pile *older;

	/* For a sample. */
	bool leans_to_end;
	uint64 seed;
	int64 cutoff; /* no record of this rank or higher can be chosen */
};

typedef struct Ranking
{
	const Keeper *keeper;
	Tuplesortstate *sort;
} Ranking;

typedef struct Skipping
{
	int64 rows;
	SheafVisitor visit;
	void *arg;
} Skipping;

Keeper *
keeper_create(const DebugSettings *settings, Size budget)
{
	Keeper *keeper = palloc(sizeof(Keeper));

	*keeper = (Keeper){
		.policy = KEEP_FIRST,
		.limit = settings->max_records == NO_LIMIT ? PG_INT64_MAX : settings->max_records,
		.newer = pile_create(budget / 2),
		.older = pile_create(budget / 2),
		.leans_to_end = settings->last,
		.seed = pg_prng_uint64(&pg_global_prng_state),
		.cutoff = PG_INT64_MAX,
	};
	if (settings->max_records > 0 && (settings->sample || settings->last))
		keeper->policy = settings->sample ? KEEP_SAMPLE : KEEP_LAST;
	return keeper;
}

static void
start_new_pile(Keeper *keeper)
{
	Pile *spare = keeper->older;

	pile_clear(spare);
	keeper->older = keeper->newer;
	keeper->newer = spare;
}

/* ---------------------------------------------------------------- samples */

/*
 * The same for a record each time.  Either weight puts about three quarters of
 * a small sample in the favoured half of the flow, however long that is.
 */
static int64
rank_of(const Keeper *keeper, const SluiceOrigin *origin)
{
	double position = (double) origin->record_no;
	double weight = keeper->leans_to_end ? position : 1 / sqrt(position);
	pg_prng_state random;
	double rank;
	int64 bits;

	pg_prng_seed(&random, keeper->seed + origin->record_no);
	rank = pg_prng_double(&random) / weight;

	/* Positive doubles sort as their bits do. */
	memcpy(&bits, &rank, sizeof(bits));
	return bits;
}

static void
add_candidates(const Sheaf *sheaf, void *arg)
{
	Keeper *keeper = arg;
	SluiceBatch *candidates = batch_create(sheaf->batch.ncolumns, sheaf->batch.nrows);

	for (int row = 0; row < sheaf->batch.nrows; row++)
		if (rank_of(keeper, &sheaf->batch.origins[row]) < keeper->cutoff)
			batch_append_rows(candidates, &sheaf->batch, row, 1);
	pile_add(keeper->newer, &(Sheaf){sheaf->columns, sheaf->source, *candidates});
}

static void
sort_ranks(const Sheaf *sheaf, void *arg)
{
	Ranking *ranking = arg;

	for (int row = 0; row < sheaf->batch.nrows; row++)
		tuplesort_putdatum(ranking->sort, Int64GetDatum(rank_of(ranking->keeper, &sheaf->batch.origins[row])), false);
}

/* The pile has more records than the limit. */
static void
thin_out(Keeper *keeper)
{
	Ranking ranking = {keeper, tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false, RANK_SORT_KB, NULL,
													 TUPLESORT_NONE)};
	Datum first_loser;
	bool isnull;

	pile_visit(keeper->newer, sort_ranks, &ranking);
	tuplesort_performsort(ranking.sort);
	tuplesort_skiptuples(ranking.sort, keeper->limit, true);
	tuplesort_next_datum(ranking.sort, &first_loser, &isnull);
	keeper->cutoff = DatumGetInt64(first_loser);
	tuplesort_end(ranking.sort);

	start_new_pile(keeper);
	pile_visit(keeper->older, add_candidates, keeper);
	pile_clear(keeper->older);
}

/* ------------------------------------------------------------- any policy */

bool
keeper_is_full(const Keeper *keeper)
{
	return keeper->policy == KEEP_FIRST && pile_rows(keeper->newer) == keeper->limit;
}

bool
keeper_is_torn(const Keeper *keeper)
{
	return pile_is_torn(keeper->newer) || pile_is_torn(keeper->older);
}

static Sheaf
sheaf_slice(const Sheaf *sheaf, int first, int count)
{
	return (Sheaf){sheaf->columns, sheaf->source, batch_slice(&sheaf->batch, first, count)};
}

void
keeper_offer(Keeper *keeper, const Sheaf *sheaf)
{
	int nrows = sheaf->batch.nrows;
	Sheaf part;

	switch (keeper->policy)
	{
		case KEEP_FIRST:
			part = sheaf_slice(sheaf, 0, (int) Min(nrows, keeper->limit - pile_rows(keeper->newer)));
			pile_add(keeper->newer, &part);
			break;
		case KEEP_LAST:
			part =
				nrows > keeper->limit ? sheaf_slice(sheaf, nrows - (int) keeper->limit, (int) keeper->limit) : *sheaf;
			if (pile_rows(keeper->newer) >= keeper->limit)
				start_new_pile(keeper);
			pile_add(keeper->newer, &part);
			break;
		case KEEP_SAMPLE:
			add_candidates(sheaf, keeper);
			if ((pile_rows(keeper->newer) - SLUICE_BATCH_ROWS) / 2 > keeper->limit)
				thin_out(keeper);
			break;
	}
}

static void
visit_after_skipping(const Sheaf *sheaf, void *arg)
{
	Skipping *skipping = arg;
	int skipped = (int) Min(skipping->rows, sheaf->batch.nrows);
	Sheaf rest = sheaf_slice(sheaf, skipped, sheaf->batch.nrows - skipped);

	skipping->rows -= skipped;
	if (rest.batch.nrows > 0)
		skipping->visit(&rest, skipping->arg);
}

void
keeper_finish(Keeper *keeper, SheafVisitor visit, void *arg)
{
	Skipping skipping = {.visit = visit, .arg = arg};

	if (keeper->policy == KEEP_SAMPLE && pile_rows(keeper->newer) > keeper->limit)
		thin_out(keeper);
	skipping.rows = Max(pile_rows(keeper->older) + pile_rows(keeper->newer) - keeper->limit, 0);
	pile_visit(keeper->older, visit_after_skipping, &skipping);
	pile_visit(keeper->newer, visit_after_skipping, &skipping);
}

void
keeper_release(Keeper *keeper)
{
	pile_clear(keeper->older);
	pile_clear(keeper->newer);
	keeper->cutoff = PG_INT64_MAX;
}
