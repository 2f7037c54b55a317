/*
 * watermark_pending.h
 *	  Keep a watermark back until the transactions that may commit below it have ended.
 */
#ifndef SLUICE_OPERATORS_WATERMARK_PENDING_H
#define SLUICE_OPERATORS_WATERMARK_PENDING_H

#include "catalog/activity.h"
#include "operators/watermark_scale.h"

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

#endif /* SLUICE_OPERATORS_WATERMARK_PENDING_H */
