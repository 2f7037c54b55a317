/*
 * watermark_pending.c
 *	  Keep a watermark back until the transactions that may commit below it have ended.
 *
 * This assumes only that the column grows, whether by now() in any time zone, by
 * nextval() or by a counter.  A transaction that begins after a snapshot then
 * gives no row a lower value than the highest in that snapshot.  So each run
 * notes its highest value with the transactions that were open, and a later run
 * that finds them all ended may move the floor up to that value.
 */
#include "postgres.h"

#include "core/document.h"
#include "core/text.h"
#include "operators/watermark_pending.h"

static Jsonb *
name_array(List *names)
{
	List *elements = NIL;
	ListCell *cell;

	text_sort(names);
	foreach(cell, names)
		elements = lappend(elements, doc_string(lfirst(cell)));
	return doc_array(elements);
}

/* The names in one of an entry's arrays that are also in the list. */
static List *
still_among(Jsonb *entry, const char *key, List *present)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, doc_elements(doc_field(entry, key)))
	{
		char *name = doc_text(lfirst(cell));

		if (text_position_in(name, present) >= 0)
			names = lappend(names, name);
	}
	return names;
}

static int
count_names(Jsonb *entry, const char *key)
{
	return list_length(doc_elements(doc_field(entry, key)));
}

static bool
same_field(Jsonb *a, Jsonb *b, const char *key)
{
	return strcmp(doc_text(doc_field(a, key)), doc_text(doc_field(b, key))) == 0;
}

/* Of two marks that wait for the same transactions only the higher matters, which keeps the array short. */
static List *
append_entry(const Scale *scale, List *entries, Mark mark, List *running, List *prepared, const char *snapshot)
{
	Jsonb *entry = doc_with(NULL, "snapshot", doc_string(snapshot));

	entry = doc_with(doc_with(entry, "running", name_array(running)), "prepared", name_array(prepared));
	if (entries != NIL && same_field(llast(entries), entry, "running") && same_field(llast(entries), entry, "prepared"))
	{
		mark = scale_higher(scale, mark, scale_load(scale, llast(entries), "mark"));
		entries = list_delete_last(entries);
	}
	return lappend(entries, scale_save(scale, entry, "mark", mark));
}

Mark
pending_settle(const Scale *scale, const OpenTransactions *open, Jsonb **pending)
{
	List *waiting = NIL;
	Mark settled = NO_MARK;
	ListCell *cell;

	if (*pending == NULL)
		return NO_MARK;
	foreach(cell, doc_elements(*pending))
	{
		Jsonb *entry = lfirst(cell);
		Mark mark = scale_load(scale, entry, "mark");
		List *running = still_among(entry, "running", open->running);
		List *prepared = still_among(entry, "prepared", open->prepared);
		bool ended_before_snapshot;

		/* A transaction that no longer runs may have been prepared, which changes its name. */
		if (list_length(running) < count_names(entry, "running"))
			prepared = list_copy(open->prepared);

		/* Otherwise one may have committed since the snapshot, and only a later snapshot will show its rows. */
		ended_before_snapshot =
			open->none_ended || (count_names(entry, "running") + count_names(entry, "prepared") == 0 &&
								 strcmp(doc_text(doc_field(entry, "snapshot")), open->snapshot) != 0);
		if (running == NIL && prepared == NIL && ended_before_snapshot)
			settled = scale_higher(scale, settled, mark);
		else
			waiting = append_entry(scale, waiting, mark, running, prepared, open->snapshot);
	}
	*pending = doc_array(waiting);
	return settled;
}

Jsonb *
pending_add(const Scale *scale, const OpenTransactions *open, Jsonb *pending, Mark mark)
{
	List *entries = pending ? doc_elements(pending) : NIL;

	if (mark.set)
		entries =
			append_entry(scale, entries, mark, list_copy(open->running), list_copy(open->prepared), open->snapshot);
	return doc_array(entries);
}
