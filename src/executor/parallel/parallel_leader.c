/*
 * parallel_leader.c
 *	  Have several workers do the outer iterations of a background run.
 *
 * The leader commits, puts a round of items in shared memory, and waits.  A worker
 * commits a whole iteration or leaves no trace of it.  So whatever goes wrong (an
 * error, a deadlock, a limit on rejects) is left to the leader, which afterwards does the
 * remaining items as if it had no workers.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "core/batch.h"
#include "core/transaction.h"
#include "executor/capture/capture.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/parallel/parallel.h"
#include "executor/reject.h"
#include "executor/state.h"
#include "settings.h"

/* A round ends when it reaches either of these. */
#define ROUND_ITEMS 10000
#define ROUND_BYTES (8 * 1024 * 1024)

/* A worker sends only the records that it has captured. */
#define QUEUE_SIZE ((Size) 64 * 1024)

typedef struct ParallelLeader
{
	Run *run;
	WorkerGroup *group;
	RunTotals *totals;		/* room for a copy of the shared ones */
	int64 *capture_offsets; /* by worker, for capture_receive() */
} ParallelLeader;

/* This is NULL in a process whose runs cannot have workers. */
static const WorkerSlots *worker_slots = NULL;

/* Let the background run of this process launch workers, within those slots. */
void
parallel_enable(const WorkerSlots *slots)
{
	worker_slots = slots;
}

/* -------------------------------------------------------- is it possible? */

static bool
is_inside(const GraphNode *node, const GraphNode *iterator)
{
	return node->iterator != NULL && (node->iterator == iterator || is_inside(node->iterator, iterator));
}

/* Does an edge carry the ids of the node's rejects?  A worker learns them only when it commits. */
static bool
passes_on_reject_ids(const GraphNode *node)
{
	foreach_ptr(GraphEdge, edge, node->outputs)
		if (edge->port >= node->noutputs && (edge->port - node->noutputs) % 2 == 1)
			return true;
	return false;
}

/* Can what the node does for one item affect what it does for another? */
static bool
links_iterations(Run *run, const GraphNode *node)
{
	if ((node->registered && !node->op->parallel_safe) || node->op->keeps_state ||
		graph_option_with(node, OPTION_INCREMENTAL) || graph_option_with(node, OPTION_REMOVES))
		return true;
	if (node->op->target.writing)
		return mode_may_replace(run, node);
	return node->op->kind == SLUICE_CONSUMER && !node_needs_item(run, node);
}

/* May the error be due only to the work of another worker?  Two may create the same table, for example. */
bool
parallel_error_is_conflict(const ErrorData *error)
{
	int code = error->sqlerrcode;

	return ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK || code == ERRCODE_UNIQUE_VIOLATION ||
		   code == ERRCODE_DUPLICATE_TABLE || code == ERRCODE_DUPLICATE_OBJECT;
}

/* Does the iterator ask for workers, and are its iterations independent enough to have them? */
bool
parallel_is_possible(const NodeState *iterator)
{
	Run *run = iterator->estate->run;

	if (iterator->plan->workers < 2 || worker_slots == NULL || !commits_allowed(iterator))
		return false;
	if (iterator->op->iterator.item_done && (iterator->op->iterator.pack_item == NULL || iterator->node.ninputs > 0))
		return false;
	foreach_ptr(GraphNode, node, run->graph->nodes)
		if (is_inside(node, iterator->plan) && (passes_on_reject_ids(node) || links_iterations(run, node)))
			return false;
	return true;
}

/* ------------------------------------------------------------- setting up */

static void
append_datum(StringInfo task, Datum value, bool isnull, bool byval, int length)
{
	Size size = datumEstimateSpace(value, isnull, byval, length);
	char *end;

	enlargeStringInfo(task, (int) size);
	end = task->data + task->len;
	datumSerialize(value, isnull, byval, length, &end);
	task->len += (int) size;
}

static void
pack_item(NodeState *iterator, const SluiceBatch *item, StringInfo task)
{
	NodeCall call = node_enter(iterator, iterator->node.batch_context);
	bytea *private = iterator->op->iterator.pack_item ? iterator->op->iterator.pack_item(&iterator->node, item) : NULL;

	for (int column = 0; column < item->ncolumns; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(iterator->ports[0].columns, column);

		append_datum(task, item->values[column], item->nulls[column], attribute->attbyval, attribute->attlen);
	}
	append_datum(task, PointerGetDatum(private), private == NULL, false, -1);
	node_leave(iterator, &call);
}

/* Move the next items to "round", describe them in "items" and "task", and return how many there are. */
static int
take_round(NodeState *iterator, Queue *round, WorkItem *items, StringInfo task)
{
	Queue *waiting = iterator->items->held;
	TupleDesc columns = CreateTupleDescCopy(iterator->ports[0].columns);
	int count = 0;

	message_put_bytes(task, columns, TupleDescSize(columns));
	for (; !queue_is_empty(waiting) && count < ROUND_ITEMS && task->len < ROUND_BYTES; queue_advance(waiting, 1))
	{
		SluiceBatch item = batch_slice(queue_peek(waiting), 0, 1);

		items[count++] = (WorkItem){.offset = task->len, .origin = item.origins[0]};
		pack_item(iterator, &item, task);
		queue_put(round, &item);
	}
	return count;
}

static void
report_lost_worker(const ErrorData *cause)
{
	if (cause != NULL && cause->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("canceling statement due to user request"));
	ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("one of the run's workers was terminated"),
			errhint("The server log may say why."));
}

/* Set up the workers of a round, without launching them.  Returns NULL if none can be had. */
static WorkerGroup *
create_workers(const NodeState *iterator, const WorkItem *items, int nitems, const StringInfoData *task)
{
	Run *run = iterator->estate->run;
	WorkerOptions options = {
		.type = "sluice iteration worker",
		.name = "sluice iteration worker",
		.function = "sluice_iteration_worker_main",
		.queue_size = QUEUE_SIZE,
		.slots = worker_slots,
		.report_loss = report_lost_worker,
	};
	Size totals_size = offsetof(RunTotals, counts) + counts_packed_length(run) * sizeof(int64);
	Size size = offsetof(ParallelShared, items) + nitems * sizeof(WorkItem) + totals_size;
	WorkerGroup *group = workers_create(&options, Min(iterator->plan->workers, nitems), size, task);
	ParallelShared *shared;

	if (group == NULL)
		return NULL;
	shared = group->shared;
	*shared = (ParallelShared){
		.run_id = run->record.run_id,
		.iterator = iterator->plan->id,
		.rebuilding = run->state->rebuilding,
		.locked = run->state->locked,
		.totals_size = totals_size,
		.nitems = nitems,
	};
	pg_atomic_init_u32(&shared->next_item, 0);
	SpinLockInit(&shared->mutex);
	memcpy(shared->items, items, nitems * sizeof(WorkItem));
	shared_totals(shared)->niterations = run->counts->niterations;
	shared_totals(shared)->last_reject = run->rejects->last_id;
	counts_pack(run, shared_totals(shared)->counts);
	return group;
}

/* ------------------------------------------------------------ supervising */

/* Make what the workers have committed the run's own. */
static void
adopt_totals(ParallelLeader *leader)
{
	Run *run = leader->run;
	RunTotals *totals = leader->totals;

	copy_shared_totals(leader->group->shared, totals);
	counts_unpack(run, totals->counts);
	run->counts->niterations = totals->niterations;
	run->rejects->last_id = totals->last_reject;
	if (run->counts->first_failure == NULL && totals->first_failure[0] != '\0')
		run->counts->first_failure = MemoryContextStrdup(run->context, totals->first_failure);
}

/* Take what a worker has sent, and return whether it is still there. */
static bool
receive_from(ParallelLeader *leader, int worker)
{
	const ParallelShared *shared = leader->group->shared;
	StringInfoData message;
	shm_mq_result result;

	while ((result = workers_receive(leader->group, worker, true, &message)) == SHM_MQ_SUCCESS)
		capture_receive(leader->run, message.data, message.len, &leader->capture_offsets[worker]);
	if (result == SHM_MQ_DETACHED && shared->cancelled)
		report_lost_worker(&(ErrorData){.sqlerrcode = ERRCODE_QUERY_CANCELED});
	return result == SHM_MQ_WOULD_BLOCK;
}

/*
 * A transaction may block a worker and then wait for the graph's lock, which the
 * leader holds.  The deadlock detector sees that cycle only if the leader, too,
 * waits for a lock.  It does so no sooner than it must, since it cannot take
 * messages or report progress meanwhile.
 */
static void
wait_for_blocked_worker(const ParallelLeader *leader)
{
	LOCKTAG graph = lock_tag_named(LOCK_GRAPH, leader->run->record.graph->name);

	if (!leader->run->state->locked || !LockHasWaiters(&graph, ExclusiveLock, true))
		return;
	for (int worker = 0; worker < leader->group->nworkers; worker++)
	{
		pid_t pid;
		const PGPROC *process =
			workers_status(leader->group, worker, &pid) == BGWH_STARTED ? BackendPidGetProc(pid) : NULL;

		if (process != NULL && process->waitLock != NULL)
		{
			LOCKTAG iteration = lock_tag(LOCK_ITERATION, pid);

			(void) LockAcquire(&iteration, ShareLock, false, false);
			LockRelease(&iteration, ShareLock, false);
			return;
		}
	}
}

/* Wait until every worker has finished.  The leader holds no snapshot meanwhile, which would hold back vacuum. */
static void
supervise(ParallelLeader *leader)
{
	PopActiveSnapshot();
	for (;;)
	{
		bool any_left = false;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		for (int worker = 0; worker < leader->group->nworkers; worker++)
			any_left |= receive_from(leader, worker);
		if (!any_left)
			break;
		adopt_totals(leader);
		progress_report_rows(leader->run);

		InvalidateCatalogSnapshot();
		if (WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, DeadlockTimeout, PG_WAIT_EXTENSION) &
			WL_TIMEOUT)
			wait_for_blocked_worker(leader);
	}
	PushActiveSnapshot(GetTransactionSnapshot());
}

/*
 * Terminate the workers and count what they have committed.  This also runs after
 * an error, and early in an exit, while the leader still holds the graph's lock.
 */
static void
end_round(int code, Datum arg)
{
	ParallelLeader *leader = (ParallelLeader *) DatumGetPointer(arg);

	HOLD_INTERRUPTS();
	workers_terminate(leader->group);
	adopt_totals(leader);
	commits_note(leader->run);

	/* The reject ids that this process has cached may be lower than those that the workers have used. */
	ResetSequenceCaches();
	RESUME_INTERRUPTS();
}

static void
launch_and_supervise(Run *run, WorkerGroup *group)
{
	const ParallelShared *shared = group->shared;
	ParallelLeader leader = {run, group, palloc(shared->totals_size), palloc0(group->nslots * sizeof(int64))};

	PG_ENSURE_ERROR_CLEANUP(end_round, PointerGetDatum(&leader));
	{
		workers_launch(group);
		supervise(&leader);
	}
	PG_END_ENSURE_ERROR_CLEANUP(end_round, PointerGetDatum(&leader));
	end_round(0, PointerGetDatum(&leader));
}

/*
 * Take a round of the iterator's items, and have workers do as many as they can.
 * The result is in the current memory context, and outlives commits.
 */
ParallelRound
parallel_do_round(NodeState *iterator)
{
	Run *run = iterator->estate->run;
	ResourceOwner owner = CurrentResourceOwner;
	WorkItem *items = palloc(ROUND_ITEMS * sizeof(WorkItem));
	WorkerGroup *group;
	const ParallelShared *shared;
	StringInfoData task;
	ParallelRound round;
	int nitems;

	CurrentResourceOwner = session_resource_owner();
	round.items = queue_create(iterator->ports[0].columns, (Size) edge_buffer_kb * 1024);
	CurrentResourceOwner = owner;
	initStringInfo(&task);
	nitems = take_round(iterator, round.items, items, &task);
	round.done = palloc0(nitems * sizeof(bool));
	if (nitems < 2)
		return round;

	/* The workers must see all that the leader has done, and wait for none of its locks. */
	commits_before_workers(iterator);
	group = create_workers(iterator, items, nitems, &task);
	if (group == NULL)
		return round;
	launch_and_supervise(run, group);
	shared = group->shared;
	for (int item = 0; item < nitems; item++)
		round.done[item] = shared->items[item].committed;
	foreach_ptr(GraphNode, node, run->graph->nodes)
		run->counts->took_part[node->id] |= is_inside(node, iterator->plan);
	workers_destroy(group);
	return round;
}
