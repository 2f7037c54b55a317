/*
 * parallel_leader.c
 *	  Have several workers do the outer iterations of a background run.
 *
 * The run commits, puts a round of items in shared memory, and waits.  Each
 * member of the crew commits whole iterations, or leaves no trace of one.  So
 * whatever needs judgement (an error, a deadlock, a limit on rejects) is left
 * to the run, which afterwards does the remaining items as if it had no crew.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "core/batch.h"
#include "core/transaction.h"
#include "executor/capture/capture.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/parallel/parallel_leader.h"
#include "executor/reject.h"
#include "executor/state.h"
#include "settings.h"

/* A round ends at either. */
#define ROUND_ITEMS 10000
#define ROUND_BYTES (8 * 1024 * 1024)

typedef struct Hand
{
	BackgroundWorkerHandle *worker;
	shm_mq_handle *queue;
	int64 debug_offset;
} Hand;

typedef struct Crew
{
	Run *run;
	dsm_segment *segment; /* or NULL */
	shm_toc *toc;
	Board *board;
	int64 *totals; /* room for a copy */
	int borrowed;  /* slots */
	int size;
	Hand *hands;
} Crew;

/* -------------------------------------------------------- is it possible? */

static bool
is_inside(const GraphNode *node, const GraphNode *iterator)
{
	return node->iterator != NULL && (node->iterator == iterator || is_inside(node->iterator, iterator));
}

/* A member learns a reject's id only when it commits. */
static bool
passes_on_reject_ids(const GraphNode *node)
{
	ListCell *cell;

	foreach(cell, node->outputs)
	{
		const GraphEdge *edge = lfirst(cell);

		if (edge->port >= node->noutputs && (edge->port - node->noutputs) % 2 == 1)
			return true;
	}
	return false;
}

/* Can what it does for one item bear on what it does for another? */
static bool
links_iterations(Run *run, const GraphNode *node)
{
	if (node->registered || node->op->keeps_state || graph_option_with(node, TRAIT_INCREMENTAL) ||
		graph_option_with(node, TRAIT_REMOVES))
		return true;
	if (node->op->writing)
		return mode_may_replace(run, node);
	return node->op->kind == SLUICE_CONSUMER && !node_needs_item(run, node);
}

/* Is it an error that only the work of another member may have caused?  Two may create one table. */
bool
crew_error_is_conflict(const ErrorData *error)
{
	int code = error->sqlerrcode;

	return ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK || code == ERRCODE_UNIQUE_VIOLATION ||
		   code == ERRCODE_DUPLICATE_TABLE || code == ERRCODE_DUPLICATE_OBJECT;
}

bool
crew_is_possible(const NodeState *iterator)
{
	Run *run = iterator->estate->run;
	ListCell *cell;

	if (iterator->plan->workers < 2 || run->staffing == NULL || !commits_allowed(iterator))
		return false;
	if (iterator->op->item_done && (iterator->op->pack_item == NULL || iterator->node.ninputs > 0))
		return false;
	foreach(cell, run->graph->nodes)
		if (is_inside(lfirst(cell), iterator->plan) &&
			(passes_on_reject_ids(lfirst(cell)) || links_iterations(run, lfirst(cell))))
			return false;
	return true;
}

/* ------------------------------------------------------------- setting up */

static void
append_datum(StringInfo packed, Datum value, bool isnull, bool byval, int length)
{
	Size size = datumEstimateSpace(value, isnull, byval, length);
	char *end;

	enlargeStringInfo(packed, (int) size);
	end = packed->data + packed->len;
	datumSerialize(value, isnull, byval, length, &end);
	packed->len += (int) size;
}

static void
pack_item(NodeState *iterator, const SluiceBatch *item, StringInfo packed)
{
	NodeCall call = node_enter(iterator, iterator->node.batch_context);
	bytea *private = iterator->op->pack_item ? iterator->op->pack_item(&iterator->node, item) : NULL;

	for (int column = 0; column < item->ncolumns; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(iterator->ports[0].columns, column);

		append_datum(packed, item->values[column], item->nulls[column], attribute->attbyval, attribute->attlen);
	}
	append_datum(packed, PointerGetDatum(private), private == NULL, false, -1);
	node_leave(iterator, &call);
}

/* Move the next items to "round", and return how many. */
static int
take_round(NodeState *iterator, Queue *round, Ticket *tickets, StringInfo packed)
{
	Queue *items = iterator->items->held;
	int count = 0;

	for (; !queue_is_empty(items) && count < ROUND_ITEMS && packed->len < ROUND_BYTES; queue_advance(items, 1))
	{
		SluiceBatch item = batch_slice(queue_peek(items), 0, 1);

		tickets[count++] = (Ticket){.offset = packed->len, .origin = item.origins[0]};
		pack_item(iterator, &item, packed);
		queue_put(round, &item);
	}
	return count;
}

static void *
part(const Crew *crew, CrewPart key)
{
	return shm_toc_lookup(crew->toc, key, false);
}

/* Leaves the crew without a segment if the server has none to spare. */
static void
create_segment(Crew *crew, const NodeState *iterator, int nseats, const Ticket *tickets, int nitems,
			   const StringInfoData *packed)
{
	Run *run = crew->run;
	const Size sizes[] = {
		[CREW_BOARD] = sizeof(Board),
		[CREW_TOTALS] = counts_packed_length(run) * sizeof(int64),
		[CREW_SEATS] = nseats * sizeof(Seat),
		[CREW_QUEUES] = nseats * CREW_QUEUE_BYTES,
		[CREW_COLUMNS] = TupleDescSize(iterator->ports[0].columns),
		[CREW_TICKETS] = nitems * sizeof(Ticket),
		[CREW_ITEMS] = packed->len,
	};
	shm_toc_estimator estimator;

	shm_toc_initialize_estimator(&estimator);
	shm_toc_estimate_keys(&estimator, lengthof(sizes));
	for (int key = 0; key < (int) lengthof(sizes); key++)
		shm_toc_estimate_chunk(&estimator, sizes[key]);
	crew->segment = dsm_create(shm_toc_estimate(&estimator), DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (crew->segment == NULL)
		return;
	crew->toc = shm_toc_create(CREW_MAGIC, dsm_segment_address(crew->segment), shm_toc_estimate(&estimator));
	for (int key = 0; key < (int) lengthof(sizes); key++)
		shm_toc_insert(crew->toc, key, memset(shm_toc_allocate(crew->toc, sizes[key]), 0, sizes[key]));

	crew->board = part(crew, CREW_BOARD);
	*crew->board = (Board){
		.database = MyDatabaseId,
		.run_id = run->record.run_id,
		.iterator = iterator->plan->id,
		.rebuilding = run->state->rebuilding,
		.locked = run->state->locked,
		.nitems = nitems,
		.standing = {.niterations = run->counts->niterations, .last_reject = run->rejects->last_id},
	};
	SpinLockInit(&crew->board->mutex);
	counts_pack(run, part(crew, CREW_TOTALS));
	TupleDescCopy(part(crew, CREW_COLUMNS), iterator->ports[0].columns);
	memcpy(part(crew, CREW_TICKETS), tickets, sizes[CREW_TICKETS]);
	memcpy(part(crew, CREW_ITEMS), packed->data, packed->len);
}

static void
hire(Crew *crew, int nseats)
{
	for (; crew->size < nseats; crew->size++)
	{
		Hand *hand = &crew->hands[crew->size];
		shm_mq *queue =
			shm_mq_create((char *) part(crew, CREW_QUEUES) + crew->size * CREW_QUEUE_BYTES, CREW_QUEUE_BYTES);

		shm_mq_set_receiver(queue, MyProc);
		hand->queue = shm_mq_attach(queue, crew->segment, NULL);
		if (!crew->run->staffing->start(dsm_segment_handle(crew->segment), crew->size, &hand->worker))
			break;
	}
}

/* ------------------------------------------------------------ supervising */

/* Make what the members have committed the run's own. */
static void
adopt_totals(Crew *crew)
{
	Run *run = crew->run;
	Standing standing = board_read(crew->board, part(crew, CREW_TOTALS), crew->totals, counts_packed_length(run));

	counts_unpack(run, crew->totals);
	run->counts->niterations = standing.niterations;
	run->rejects->last_id = standing.last_reject;
	if (run->counts->first_failure == NULL && standing.first_failure[0] != '\0')
		run->counts->first_failure = MemoryContextStrdup(run->context, standing.first_failure);
}

/* Take what a member has sent, and return whether it is still there. */
static bool
attend(Crew *crew, int number)
{
	Hand *hand = &crew->hands[number];
	pid_t pid;
	bool stopped = GetBackgroundWorkerPid(hand->worker, &pid) == BGWH_STOPPED;
	Seat seat;
	Size length;
	void *message;

	while (shm_mq_receive(hand->queue, &length, &message, true) == SHM_MQ_SUCCESS)
		capture_receive(crew->run, message, length, &hand->debug_offset);
	if (!stopped)
		return true;

	seat = ((Seat *) part(crew, CREW_SEATS))[number];
	if (seat == SEAT_CANCELLED)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("canceling statement due to user request"));
	if (seat == SEAT_AT_WORK)
		ereport(ERROR, errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("one of the run's workers was terminated"),
				errhint("The server log may say why."));
	return false;
}

/*
 * A transaction may block a member and then wait for the graph's lock, which the
 * run holds.  The deadlock detector sees that cycle only if the run, too, waits
 * for a lock.  The run does so no sooner than it must, since it cannot take
 * messages or report progress meanwhile.
 */
static void
wait_for_blocked_member(const Crew *crew)
{
	LOCKTAG graph = lock_tag_named(LOCK_GRAPH, crew->run->record.graph->name);

	if (!crew->run->state->locked || !LockHasWaiters(&graph, ExclusiveLock, true))
		return;
	for (int number = 0; number < crew->size; number++)
	{
		pid_t pid;
		const PGPROC *process =
			GetBackgroundWorkerPid(crew->hands[number].worker, &pid) == BGWH_STARTED ? BackendPidGetProc(pid) : NULL;

		if (process != NULL && process->waitLock != NULL)
		{
			LOCKTAG iteration = lock_tag(LOCK_ITERATION, pid);

			(void) LockAcquire(&iteration, ShareLock, false, false);
			LockRelease(&iteration, ShareLock, false);
			return;
		}
	}
}

static void
supervise(Crew *crew)
{
	for (;;)
	{
		bool at_work = false;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		for (int number = 0; number < crew->size; number++)
			at_work |= attend(crew, number);
		if (!at_work)
			return;
		adopt_totals(crew);
		progress_report_rows(crew->run);

		/* A snapshot would keep vacuum from all that the members replace. */
		InvalidateCatalogSnapshot();
		if (WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, DeadlockTimeout, PG_WAIT_EXTENSION) &
			WL_TIMEOUT)
			wait_for_blocked_member(crew);
	}
}

/* Also after an error, and as the process exits: that is before it lets go of the graph's lock. */
static void
dismiss(int code, Datum arg)
{
	Crew *crew = (Crew *) DatumGetPointer(arg);

	HOLD_INTERRUPTS();
	for (int number = 0; number < crew->size; number++)
		TerminateBackgroundWorker(crew->hands[number].worker);
	for (int number = 0; number < crew->size; number++)
		WaitForBackgroundWorkerShutdown(crew->hands[number].worker);
	crew->run->staffing->give_back(crew->borrowed);
	if (crew->size > 0)
	{
		adopt_totals(crew);
		commits_note(crew->run);

		/* The reject ids that this process has cached may be lower than those that the workers have used. */
		ResetSequenceCaches();
	}
	RESUME_INTERRUPTS();
}

static void
employ(Crew *crew, const NodeState *iterator, int wanted, const Ticket *tickets, int nitems,
	   const StringInfoData *packed)
{
	crew->run = iterator->estate->run;
	crew->totals = palloc(counts_packed_length(crew->run) * sizeof(int64));
	crew->hands = palloc0(wanted * sizeof(Hand));

	PG_ENSURE_ERROR_CLEANUP(dismiss, PointerGetDatum(crew));
	{
		/* The run only waits, so one member can have its slot. */
		crew->borrowed = crew->run->staffing->borrow(wanted - 1);
		if (crew->borrowed > 0)
			create_segment(crew, iterator, crew->borrowed + 1, tickets, nitems, packed);
		if (crew->segment)
			hire(crew, crew->borrowed + 1);
		PopActiveSnapshot();
		supervise(crew);
		PushActiveSnapshot(GetTransactionSnapshot());
	}
	PG_END_ENSURE_ERROR_CLEANUP(dismiss, PointerGetDatum(crew));
	dismiss(0, PointerGetDatum(crew));
}

/*
 * Take a round of the iterator's items, and have a crew do as many as it can.
 * The result is in the current memory context, and outlives commits.
 */
Round
crew_do_round(NodeState *iterator)
{
	Run *run = iterator->estate->run;
	ResourceOwner owner = CurrentResourceOwner;
	Ticket *tickets = palloc(ROUND_ITEMS * sizeof(Ticket));
	Crew *crew = palloc0(sizeof(Crew));
	StringInfoData packed;
	Round round;
	int nitems;
	int wanted;
	ListCell *cell;

	CurrentResourceOwner = lasting_owner();
	round.items = queue_create(iterator->ports[0].columns, (Size) edge_buffer_kb * 1024);
	CurrentResourceOwner = owner;
	initStringInfo(&packed);
	nitems = take_round(iterator, round.items, tickets, &packed);
	round.done = palloc0(nitems * sizeof(bool));
	wanted = Min(iterator->plan->workers, nitems);
	if (wanted < 2)
		return round;

	/* The members must see all that the run has done, and wait for none of its locks. */
	commits_before_workers(iterator);

	employ(crew, iterator, wanted, tickets, nitems, &packed);
	if (crew->segment == NULL)
		return round;

	for (int item = 0; item < nitems; item++)
		round.done[item] = ((Ticket *) part(crew, CREW_TICKETS))[item].committed;
	foreach(cell, run->graph->nodes)
		run->counts->took_part[((GraphNode *) lfirst(cell))->id] |= is_inside(lfirst(cell), iterator->plan);
	dsm_detach(crew->segment);
	return round;
}
