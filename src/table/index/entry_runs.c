/*
 * entry_runs.c
 *	  Keep sorted runs of B-tree entries in a temporary file, and merge them into their index.
 *
 * If each memoryful of entries went into the index, a long load would visit every leaf many times,
 * with fewer entries each time.  After a merge it visits each once.
 *
 * The merge reads a window of each run.  Nothing unread can sort before the least of the windows'
 * last entries, so all up to that one are sorted and inserted.  Within the processor's cache, that
 * sort costs less than a heap of runs would.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "table/index/btree.h"
#include "table/index/entry_runs.h"
#include "table/index/leaf_merge.h"

#define WINDOW_BYTES (RUN_MERGE_BYTES / 3)

/* An entry has a header, and at least a byte of data or of NULL flags. */
#define WINDOW_ENTRIES (WINDOW_BYTES / MAXALIGN(sizeof(IndexTupleData) + 1))

/* Sorted entries are scattered in memory, so they are fetched this many ahead. */
#define LOOKAHEAD 8

typedef struct EntryRun
{
	/* This is the part that is still only in the file. */
	int segment;
	off_t offset;
	uint64 unread;

	/* The window starts with whole entries, and may end with a part of one. */
	char *window;
	Size filled;
	uint32 *starts; /* the offset of each whole entry, and then that of their end */
	int count;
	int taken;
} EntryRun;

struct EntryRuns
{
	MemoryContext memory;
	BufFile *file;
	List *runs;
};

/* The result belongs to the current memory context and resource owner. */
EntryRuns *
entry_runs_create(void)
{
	EntryRuns *runs = palloc0(sizeof(EntryRuns));

	runs->memory = CurrentMemoryContext;
	runs->file = BufFileCreateTemp(false);
	return runs;
}

int
entry_runs_count(const EntryRuns *runs)
{
	return list_length(runs->runs);
}

/* Write sorted entries as a run.  Their keys must be short. */
void
entry_runs_add(EntryRuns *runs, const SortedEntry *entries, Size count)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->memory);
	EntryRun *run = palloc0(sizeof(EntryRun));

	BufFileTell(runs->file, &run->segment, &run->offset);
	for (Size i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i + LOOKAHEAD < count)
			__builtin_prefetch(entries[i + LOOKAHEAD].entry);
		BufFileWrite(runs->file, entries[i].entry, IndexTupleSize(entries[i].entry));
		run->unread += IndexTupleSize(entries[i].entry);
	}
	runs->runs = lappend(runs->runs, run);
	MemoryContextSwitchTo(caller);
}

static inline IndexTuple
entry_at(const EntryRun *run, int position)
{
	return (IndexTuple) (run->window + run->starts[position]);
}

/* Once half of a window is taken, drop those entries and read more. */
static void
slide_window(EntryRun *run, BufFile *file)
{
	Size used = run->starts[run->taken];
	Size wanted;

	if (run->unread == 0 || (run->taken < run->count && used < WINDOW_BYTES / 2))
		return;
	run->filled -= used;
	memmove(run->window, run->window + used, run->filled);
	wanted = Min(WINDOW_BYTES - run->filled, run->unread);
	if (BufFileSeek(file, run->segment, run->offset, SEEK_SET) != 0 ||
		BufFileRead(file, run->window + run->filled, wanted) != wanted)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("could not read index entries from a temporary file"));
	BufFileTell(file, &run->segment, &run->offset);
	run->unread -= wanted;
	run->filled += wanted;

	run->taken = 0;
	for (run->count = 0;; run->count++)
	{
		Size start = run->starts[run->count];

		if (start + sizeof(IndexTupleData) > run->filled ||
			start + IndexTupleSize(entry_at(run, run->count)) > run->filled)
			break;
		run->starts[run->count + 1] = start + IndexTupleSize(entry_at(run, run->count));
	}
	Assert(run->count > 0);
}

static int
compare_entries(Relation index, IndexTuple a, IndexTuple b)
{
	Datum values[2][INDEX_MAX_KEYS];
	bool nulls[2][INDEX_MAX_KEYS];
	int order;

	index_deform_tuple(a, RelationGetDescr(index), values[0], nulls[0]);
	index_deform_tuple(b, RelationGetDescr(index), values[1], nulls[1]);
	order = btree_compare(index, (IndexKey){values[0], nulls[0]}, (IndexKey){values[1], nulls[1]});
	return order != 0 ? order : ItemPointerCompare(&a->t_tid, &b->t_tid);
}

/* Take a window's entries up to the bound, or all if that is NULL.  Returns where the next one goes. */
static SortedEntry *
take_entries(EntryRun *run, Relation index, IndexTuple bound, SortedEntry *next)
{
	int low = run->taken;
	int high = run->count;

	while (bound != NULL && low < high)
	{
		int middle = (low + high) / 2;

		if (compare_entries(index, entry_at(run, middle), bound) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; run->taken < high; run->taken++)
		(next++)->entry = entry_at(run, run->taken);
	return next;
}

/* Insert the entries that sort before all that are unread.  Returns whether there are more. */
static bool
merge_windows(EntryRuns *runs, Relation index, Relation heap, SortedEntry *entries)
{
	IndexTuple bound = NULL;
	SortedEntry *end = entries;
	ListCell *cell;

	foreach(cell, runs->runs)
	{
		EntryRun *run = lfirst(cell);

		slide_window(run, runs->file);
		if (run->unread > 0 && (bound == NULL || compare_entries(index, entry_at(run, run->count - 1), bound) < 0))
			bound = entry_at(run, run->count - 1);
	}
	foreach(cell, runs->runs)
		end = take_entries(lfirst(cell), index, bound, end);
	entries_sort(index, entries, end - entries);
	leaf_merge(index, heap, entries, end - entries);
	return bound != NULL;
}

/* Insert all the entries, and close the file.  The caller frees the memory. */
void
entry_runs_merge(EntryRuns *runs, Relation index, Relation heap)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->memory);
	MemoryContext scratch = AllocSetContextCreate(runs->memory, "sluice entry merge", ALLOCSET_DEFAULT_SIZES);
	SortedEntry *entries = palloc(list_length(runs->runs) * WINDOW_ENTRIES * sizeof(SortedEntry));
	ListCell *cell;

	foreach(cell, runs->runs)
	{
		EntryRun *run = lfirst(cell);

		run->window = palloc(WINDOW_BYTES);
		run->starts = palloc0((WINDOW_ENTRIES + 1) * sizeof(uint32));
	}
	MemoryContextSwitchTo(scratch);
	while (merge_windows(runs, index, heap, entries))
		MemoryContextReset(scratch);
	MemoryContextSwitchTo(caller);
	BufFileClose(runs->file);
}
