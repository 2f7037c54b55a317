/*
 * parallel_worker.c
 *	  A worker that does iterations for a run in another process.
 *
 * It has a Run of its own, whose counts start each item as the run's totals.
 * Members commit one at a time, under a lock of the run's.  There each
 * adds what the others have committed meanwhile, and only then numbers its
 * iterations and rejects.  What is stored thus reads as if one process had done
 * the iterations in the order of their commits.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/transaction.h"
#include "executor/capture/capture.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/reject.h"
#include "executor/state.h"
#include "executor/parallel/parallel_leader.h"

/* MERGED renumber.c: Give the iterations and rejects of a crew's member their final numbers.
 *
 * A replay finds an iteration's rejects, and the iterations inside it, as
 * ranges.  So a member counts both from 1 for each item, and takes the real
 * numbers in its turn to commit, when no other member's can come between. */

/* Rejects with consecutive ids.  Only another run's rejects end one. */
typedef struct Stretch
{
	int64 first; /* position, from 1 */
	int64 id;
} Stretch;

typedef struct Numbering
{
	Run *run;
	int64 last_iteration; /* both before this item */
	int64 last_reject;
	int64 nrejects;
	List *stretches;
} Numbering;

typedef int64 (*Renumber)(Numbering *numbering, int64 number);

typedef struct Rule
{
	const char *column; /* NULL ends a list */
	Renumber renumber;
} Rule;

typedef struct Rewrite
{
	Numbering *numbering;
	int ncolumns;
	Renumber *by_column; /* NULL for one that stays */
} Rewrite;

static int64
id_at(Numbering *numbering, int64 position)
{
	for (int i = list_length(numbering->stretches) - 1; i >= 0; i--)
	{
		const Stretch *stretch = list_nth(numbering->stretches, i);

		if (stretch->first <= position)
			return stretch->id + position - stretch->first;
	}
	return numbering->last_reject;
}

static int64
id_after_previous(Numbering *numbering, int64 position)
{
	return id_at(numbering, position - 1) + 1;
}

static int64
next_id(Numbering *numbering, int64 provisional)
{
	int64 id = nextval_internal(numbering->run->rejects->sequence, false);

	if (id != id_at(numbering, ++numbering->nrejects))
	{
		Stretch *stretch = palloc(sizeof(Stretch));

		*stretch = (Stretch){numbering->nrejects, id};
		numbering->stretches = lappend(numbering->stretches, stretch);
	}
	return id;
}

/* 0 stands for the run itself. */
static int64
shift_iteration(Numbering *numbering, int64 number)
{
	return number == 0 ? 0 : numbering->last_iteration + number;
}

static void
renumber_row(Datum *values, void *arg)
{
	const Rewrite *rewrite = arg;

	for (int column = 0; column < rewrite->ncolumns; column++)
		if (rewrite->by_column[column])
			values[column] =
				Int64GetDatum(rewrite->by_column[column](rewrite->numbering, DatumGetInt64(values[column])));
}

static void
renumber_spool(Numbering *numbering, Spool *spool, const Rule *rules)
{
	TupleDesc columns = spool_columns(spool);
	Rewrite rewrite = {numbering, columns->natts, palloc0(columns->natts * sizeof(Renumber))};

	for (const Rule *rule = rules; rule->column; rule++)
		if (columns_find(columns, rule->column) >= 0)
			rewrite.by_column[columns_find(columns, rule->column)] = rule->renumber;
	spool_rewrite(spool, renumber_row, &rewrite);
}

/* The arguments are the highest numbers that the run has committed. */
static void
renumber_after(Run *run, int64 last_iteration, int64 last_reject)
{
	static const Rule rules[] = {
		{"reject_id", next_id},
		{"iteration", shift_iteration},
		{"parent", shift_iteration},
		{"last_nested", shift_iteration},
		{"first_reject_id", id_after_previous},
		{"last_reject_id", id_at},
		{NULL},
	};
	Numbering numbering = {.run = run, .last_iteration = last_iteration, .last_reject = last_reject};
	ListCell *cell;

	/* Each process caches some ids, which may be lower than those that another has used. */
	ResetSequenceCaches();

	/* The rejects must get their ids before the iterations refer to them. */
	Assert(linitial(run->spools) == run->rejects->spool);
	foreach(cell, run->spools)
		renumber_spool(&numbering, lfirst(cell), rules);
	run->counts->niterations += last_iteration;
	run->rejects->last_id = id_at(&numbering, numbering.nrejects);
}

/* MERGED crew_member.c */

typedef struct Member
{
	Run *run;
	NodeState *iterator;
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

/* Once as the owner, since its options may name what only the owner can see. */
static void
open_iterator(void *arg)
{
	Member *member = arg;
	NodeCall call;
	NodeState *iterator =
		node_state(node_enter_alone(member->run, list_nth(member->run->graph->nodes, member->board->iterator), &call));

	if (iterator->op->item_done)
		iterator->op->resolve(&iterator->node);
	iterator->ports[0].columns = CreateTupleDescCopy(shm_toc_lookup(member->toc, CREW_COLUMNS, false));

	/* Its flow stays open, as the outer one of every iteration. */
	node_leave(iterator, &call);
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
	run->counts->niterations = run->rejects->last_id = 0;
	run->counts->first_failure = NULL;
	run->record.reject_table = member->reject_table;
	state_forget_deferred(run);
	commits_clear_spools(run);
	capture_reset(run);

	counts_total(run);
	run->counts->others = run->record;
	progress_report_rows(run);
}

static void
iterate_as_owner(void *arg)
{
	Member *member = arg;
	NodeState *iterator = member->iterator;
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

	commits_apply_settings();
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
	standing->niterations = run->counts->niterations;
	standing->last_reject = run->rejects->last_id;
	if (run->counts->first_failure && standing->first_failure[0] == '\0')
		strlcpy(standing->first_failure, run->counts->first_failure,
				pg_mbcliplen(run->counts->first_failure, (int) strlen(run->counts->first_failure),
							 sizeof(standing->first_failure) - 1) +
					1);

	state_write_deferred(run);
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
		capture_send(run, member->queue);
	}
	else
	{
		error = scope_unwind(run, member->iterator->estate, error);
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
	run->in_parallel_worker = true;
	run->state->rebuilding = member.board->rebuilding;
	run->state->locked = member.board->locked;
	member.reject_table = record->reject_table;
	member.at_start = palloc(counts_packed_length(run) * sizeof(int64));
	member.at_commit = palloc(counts_packed_length(run) * sizeof(int64));
	run_serve(run, serve, &member);
	run_close(run);
}
