/*
 * crew_member.c
 *	  A worker that does iterations for a run in another process.
 *
 * It has a Run of its own, whose counts start each item as the run's totals.
 * Members commit one at a time, under a lock of the run's.  There each
 * adds what the others have committed meanwhile, and only then numbers its
 * iterations and rejects.  What is stored thus reads as if one process had done
 * the iterations in the order of their commits.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "core/at_commit.h"
#include "core/batch.h"
#include "core/locks.h"
#include "core/transaction.h"
#include "engine/crew.h"

typedef struct Member
{
	Run *run;
	Instance *iterator;
	Oid reject_table;

	shm_toc *toc;
	Board *board;
	int64 *totals;
	Seat *seat;
	shm_mq_handle *queue;

	/* Of the current item. */
	Ticket *ticket;
	int64 *at_start; /* the totals */
	int64 *at_commit;
	Standing standing;
} Member;

/* Is it an error that only the work of another member may have caused?  Two may create one table. */
bool
crew_error_is_conflict(const ErrorData *error)
{
	int code = error->sqlerrcode;

	return ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK || code == ERRCODE_UNIQUE_VIOLATION ||
		   code == ERRCODE_DUPLICATE_TABLE || code == ERRCODE_DUPLICATE_OBJECT;
}

/* Once as the owner, since its options may name what only the owner can see. */
static void
open_iterator(void *arg)
{
	Member *member = arg;
	Call call;
	Instance *iterator =
		instance_of(flow_enter_alone(member->run, list_nth(member->run->graph->nodes, member->board->iterator), &call));

	if (iterator->op->item_done)
		iterator->op->resolve(&iterator->node);
	iterator->ports[0].columns = CreateTupleDescCopy(shm_toc_lookup(member->toc, CREW_COLUMNS, false));

	/* Its flow stays open, as the outer one of every iteration. */
	instance_leave(iterator, &call);
	member->iterator = iterator;
}

static Ticket *
take_ticket(const Member *member)
{
	Board *board = member->board;
	int item;

	SpinLockAcquire(&board->mutex);
	item = board->next_item++;
	SpinLockRelease(&board->mutex);
	return item < board->nitems ? (Ticket *) shm_toc_lookup(member->toc, CREW_TICKETS, false) + item : NULL;
}

static void
withdraw_tickets(Board *board)
{
	SpinLockAcquire(&board->mutex);
	board->next_item = board->nitems;
	SpinLockRelease(&board->mutex);
}

/* Forget the last item, however it went. */
static void
start_afresh(Member *member)
{
	Run *run = member->run;

	board_read(member->board, member->totals, member->at_start, counts_packed_length(run));
	counts_unpack(run, member->at_start);
	run->niterations = run->rejects->last_id = 0;
	run->first_failure = NULL;
	run->record.reject_table = member->reject_table;
	run->owed = (OwedState){0};
	memset(run->targets, 0, list_length(run->graph->nodes) * sizeof(SavedTarget));
	commits_clear_spools(run);
	debug_forget(run);

	counts_total(run);
	run->others = run->record;
	progress_report_rows(run);
}

static void
iterate_as_owner(void *arg)
{
	Member *member = arg;
	Instance *iterator = member->iterator;
	SluiceBatch *item = batch_create(iterator->ports[0].columns->natts, 1);
	char *packed = (char *) shm_toc_lookup(member->toc, CREW_ITEMS, false) + member->ticket->offset;
	Datum private;
	bool isnull;

	item->nrows = 1;
	item->origins[0] = member->ticket->origin;
	for (int column = 0; column < item->ncolumns; column++)
		item->values[column] = datumRestore(&packed, &item->nulls[column]);
	private = datumRestore(&packed, &isnull);
	if (!isnull)
		iterator->op->unpack_item(&iterator->node, DatumGetByteaP(private));

	run_apply_settings();
	scope_do_item(iterator, item);
}

/* Called before the commit releases its locks, and where nothing can interrupt. */
static void
publish(void *arg)
{
	Member *member = arg;
	Size size = counts_packed_length(member->run) * sizeof(int64);

	SpinLockAcquire(&member->board->mutex);
	member->board->standing = member->standing;
	memcpy(member->totals, member->at_commit, size);
	member->ticket->committed = true;
	SpinLockRelease(&member->board->mutex);
	SetLatch(&shm_mq_get_receiver(shm_mq_get_queue(member->queue))->procLatch);
}

/* Wait for the turn to commit, and add to the counts what others have committed since the item began. */
static void
catch_up(Member *member)
{
	Run *run = member->run;
	int length = counts_packed_length(run);
	int64 *own = palloc(length * sizeof(int64));

	runs_lock_commits(run->record.run_id);
	member->standing = board_read(member->board, member->totals, member->at_commit, length);
	counts_pack(run, own);
	for (int i = 0; i < length; i++)
		member->at_commit[i] += own[i] - member->at_start[i];
	counts_unpack(run, member->at_commit);
}

static void
commit_item(void *arg)
{
	Member *member = arg;
	Run *run = member->run;
	Standing *standing = &member->standing;
	LOCKTAG tag = lock_tag(LOCK_ITERATION, MyProcPid);

	/* The run may wait for this lock, to show the deadlock detector that it waits for us. */
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	as_identity(&run->record.graph->identity, iterate_as_owner, member);
	catch_up(member);
	if (!limits_ratios_hold(run) || !limits_counts_hold(run))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the iteration would take the run past a limit on rejects"));

	renumber_after(run, standing->niterations, standing->last_reject);
	standing->niterations = run->niterations;
	standing->last_reject = run->rejects->last_id;
	if (run->first_failure && standing->first_failure[0] == '\0')
		strlcpy(
			standing->first_failure, run->first_failure,
			pg_mbcliplen(run->first_failure, (int) strlen(run->first_failure), sizeof(standing->first_failure) - 1) +
				1);

	state_settle(run);
	commits_store(run);
	after_commit(publish, member);
	transaction_commit();
}

/* Returns false if the member was cancelled. */
static bool
attempt_item(Member *member)
{
	Run *run = member->run;
	ErrorData *error;

	transaction_begin();
	start_afresh(member);
	error = transaction_guard(commit_item, member);
	if (error == NULL)
	{
		transaction_begin();
		debug_send(run, member->queue);
	}
	else
	{
		error = scope_unwind(run, member->iterator->flow, error);
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		{
			transaction_commit();
			return false;
		}
		ereport(LOG, errmsg("leaving an item of node \"%s\" to run %lld: %s", member->iterator->node.name,
							(long long) run->record.run_id, error->message));

		/* The run will most likely fail with this item, so no later one should start. */
		if (!member->iterator->plan->continues && !crew_error_is_conflict(error))
			withdraw_tickets(member->board);
	}
	transaction_commit();
	return true;
}

static void
serve(void *arg)
{
	Member *member = arg;
	Run *run = member->run;
	MemoryContext context = AllocSetContextCreate(run->context, "sluice iteration", ALLOCSET_DEFAULT_SIZES);

	as_identity(&run->record.graph->identity, open_iterator, member);
	transaction_commit();
	MemoryContextSwitchTo(context);
	while ((member->ticket = take_ticket(member)) != NULL)
	{
		if (!attempt_item(member))
		{
			*member->seat = SEAT_CANCELLED;
			return;
		}
		MemoryContextReset(context);
	}
	*member->seat = SEAT_FINISHED;
}

void
crew_serve(dsm_handle handle, int number, void (*connect)(Oid database))
{
	dsm_segment *segment = dsm_attach(handle);
	Member member = {0};
	RunRecord *record;
	Graph *graph;
	shm_mq *queue;
	Run *run;

	if (segment == NULL)
		return;
	member.toc = shm_toc_attach(CREW_MAGIC, dsm_segment_address(segment));
	member.board = shm_toc_lookup(member.toc, CREW_BOARD, false);
	member.totals = shm_toc_lookup(member.toc, CREW_TOTALS, false);
	member.seat = (Seat *) shm_toc_lookup(member.toc, CREW_SEATS, false) + number;
	connect(member.board->database);
	*member.seat = SEAT_AT_WORK;

	queue = (shm_mq *) ((char *) shm_toc_lookup(member.toc, CREW_QUEUES, false) + number * CREW_QUEUE_BYTES);
	shm_mq_set_sender(queue, MyProc);
	member.queue = shm_mq_attach(queue, segment, NULL);

	transaction_begin();
	record = runs_fetch(member.board->run_id);
	graph = graph_parse(record->graph->definition);
	transaction_commit();

	transaction_become(record->graph->identity.role);
	transaction_begin();
	run = member.run = run_open(&(RunRequest){.stored = record->graph,
											  .graph = graph,
											  .params = record->params,
											  .mode = record->mode,
											  .run_id = record->run_id},
								true);
	run->in_crew = true;
	run->rebuilding = member.board->rebuilding;
	run->locked = member.board->locked;
	member.reject_table = record->reject_table;
	member.at_start = palloc(counts_packed_length(run) * sizeof(int64));
	member.at_commit = palloc(counts_packed_length(run) * sizeof(int64));
	run_serve(run, serve, &member);
	run_close(run);
}
