/*
 * parallel.h
 *	  Have several workers do the outer iterations of a background run.
 */
#ifndef SLUICE_PARALLEL_H
#define SLUICE_PARALLEL_H

#include "storage/spin.h"

#include "core/worker_process.h"
#include "executor/graph_exec.h"

/* The items that were offered to the workers at one time. */
typedef struct ParallelRound
{
	Queue *items;
	bool *done; /* for each item, whether a worker has committed it */
} ParallelRound;

/* What the leader and its workers together have committed. */
typedef struct RunTotals
{
	int64 niterations;
	int64 last_reject;
	char first_failure[1024];			 /* the message of an inner iteration that failed, or empty */
	int64 counts[FLEXIBLE_ARRAY_MEMBER]; /* as counts_pack() gives them */
} RunTotals;

typedef struct WorkItem
{
	Size offset; /* in the task, of the item's Datums and then the result of its operator's pack_item() */
	SluiceOrigin origin;
	bool committed;
} WorkItem;

/* The shared memory of one round.  The RunTotals follow the last item. */
typedef struct ParallelShared
{
	int64 run_id;
	int iterator; /* its GraphNode.id */
	bool rebuilding;
	bool locked;
	Size totals_size;
	int nitems;
	pg_atomic_uint32 next_item;
	bool cancelled; /* a worker has been cancelled */
	slock_t mutex;	/* protects the totals */
	WorkItem items[FLEXIBLE_ARRAY_MEMBER];
} ParallelShared;

static inline RunTotals *
shared_totals(ParallelShared *shared)
{
	return (RunTotals *) &shared->items[shared->nitems];
}

static inline void
copy_shared_totals(ParallelShared *shared, RunTotals *copy)
{
	SpinLockAcquire(&shared->mutex);
	memcpy(copy, shared_totals(shared), shared->totals_size);
	SpinLockRelease(&shared->mutex);
}

extern void parallel_enable(const WorkerSlots *slots);
extern bool parallel_is_possible(const NodeState *iterator);
extern ParallelRound parallel_do_round(NodeState *iterator);
extern bool parallel_error_is_conflict(const ErrorData *error);

extern PGDLLEXPORT void sluice_iteration_worker_main(Datum argument);

#endif /* SLUICE_PARALLEL_H */
