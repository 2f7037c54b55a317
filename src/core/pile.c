/*
 * pile.c
 *	  Copies of batches, of any columns, that are read back only at the end.
 *
 * Sheaves are packed one after another into a page that is used again and
 * again, so that a small pile costs one copy and no allocation.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "core/batch.h"
#include "core/lasting.h"
#include "core/pile.h"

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
