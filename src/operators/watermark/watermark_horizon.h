/*
 * watermark_horizon.h
 *	  How low a value a sequence or the clock may have given to a row that is yet to commit.
 */
#ifndef SLUICE_WATERMARK_HORIZON_H
#define SLUICE_WATERMARK_HORIZON_H

#include "nodes/parsenodes.h"

#include "catalog/activity.h"
#include "operators/watermark/watermark_values.h"

/* MERGED watermark_origin.h: Follow a result column of a local query to the table column that it comes from. */

typedef struct ColumnOrigin
{
	Oid table; /* InvalidOid for a computed column */
	AttrNumber column;
	bool sole; /* there is such a table, and it is not just the first of a UNION */
} ColumnOrigin;

/* The query must have been rewritten, so that views have become subqueries. */
extern ColumnOrigin origin_of_column(Query *query, AttrNumber column);

typedef struct Horizon Horizon;

/*
 * For a column of a local query; NULL unless a sequence or the clock may fill it.
 * "keyed" says that rows are told apart by a primary key.  Without one a changed
 * row looks new for as long as it is remembered, so no more is remembered on a guess.
 */
extern Horizon *horizon_find(const Scale *scale, ColumnOrigin origin, bool keyed);

/* For a keyed column of another server: the lowest value that its clock can give from now on.  It is already observed. */
extern Horizon *horizon_of_remote(const Scale *scale);

/* Does the column's default read that sequence or clock?  If so, does the horizon hold whatever the writers' settings? */
extern bool horizon_is_default(const Horizon *horizon);
extern bool horizon_suffices(const Horizon *horizon);

/* Look at the other sessions.  This must come before the snapshot is taken. */
extern void horizon_observe(Horizon *horizon);

/*
 * The mark below which that snapshot sees every row that will ever commit.
 * "memory" is what the previous run's call left there, or NULL.
 */
extern Mark horizon_settle(const Horizon *horizon, Jsonb **memory);

/* MERGED watermark_pending.h: Keep a watermark back until the transactions that may commit below it have ended. */

/* Is every row that will ever commit either in the snapshot, or at least as high as all that are? */
static inline bool
pending_is_quiet(const OpenTransactions *open)
{
	return open->running == NIL && open->prepared == NIL && open->none_ended;
}

/*
 * The highest of the pending marks below which the snapshot sees every row that
 * will ever commit.  "pending" is an array that pending_add() made, or NULL; it
 * is left with the marks that must still wait.
 */
extern Mark pending_settle(const Scale *scale, const OpenTransactions *open, Jsonb **pending);

/* Add a mark that the snapshot has reached. */
extern Jsonb *pending_add(const Scale *scale, const OpenTransactions *open, Jsonb *pending, Mark mark);

#endif /* SLUICE_WATERMARK_HORIZON_H */
