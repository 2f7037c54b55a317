/*
 * progress.c
 *	  The runs under way, as other sessions see and cancel them.
 *
 * Each process has a slot in a dynamic shared memory segment, which needs no
 * preloading.  The server's own progress slots would not do: they hold only
 * numbers, and every subtransaction's abort clears them.
 *
 * A slot shows the outermost run of its process.  A run that this one starts
 * from SQL is part of its work, and is cancelled with it.  The slots of
 * parallel workers show their current items, and are added to their leader's.
 */
#include "postgres.h"

#include <signal.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/backend_status.h"

#include "compat.h"
#include "executor/counts.h"
#include "executor/graph_exec.h"

#define SEGMENT_NAME "sluice progress"

typedef struct ProgressSlot
{
	LWLock lock;
	Oid database; /* InvalidOid while no run is under way */
	bool cancelled;
	bool in_parallel_worker;
	RunProgress progress;
} ProgressSlot;

static ProgressSlot *slots = NULL;
static ProgressSlot *my_slot = NULL;
static const Run *shown_run = NULL;

static void
initialize_slots(void *memory)
{
	ProgressSlot *fresh = memset(memory, 0, MaxBackends * sizeof(ProgressSlot));
	int tranche = LWLockNewTrancheId();

	for (int number = 0; number < MaxBackends; number++)
		LWLockInitialize(&fresh[number].lock, tranche);
}

static void
attach_slots(void)
{
	bool found;

	if (slots != NULL)
		return;
	slots = GetNamedDSMSegment(SEGMENT_NAME, MaxBackends * sizeof(ProgressSlot), initialize_slots, &found);
	LWLockRegisterTranche(slots->lock.tranche, SEGMENT_NAME);
}

/* ---------------------------------------------------- the running process */

static void
copy_name(char *field, const char *name)
{
	int length = name ? (int) strlen(name) : 0;

	if (length >= MAXPGPATH)
		length = pg_mbcliplen(name, length, MAXPGPATH - 1);
	strlcpy(field, name ? name : "", length + 1);
}

static void
raise_cancel(void)
{
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("canceling statement due to user request"));
}

/* Returns whether the run has been cancelled.  After this it no longer can be. */
static bool
release_slot(void)
{
	bool cancelled;

	LWLockAcquire(&my_slot->lock, LW_EXCLUSIVE);
	my_slot->database = InvalidOid;
	cancelled = my_slot->cancelled;
	LWLockRelease(&my_slot->lock);
	shown_run = NULL;
	return cancelled;
}

static void
release_at_exit(int code, Datum arg)
{
	release_slot();
}

/* Show a run, unless this process already shows one.  Call progress_end() afterwards, whatever the outcome. */
void
progress_begin(const Run *run)
{
	if (shown_run != NULL || run->checking)
		return;
	if (my_slot == NULL)
	{
		attach_slots();
		before_shmem_exit(release_at_exit, 0);
		my_slot = &slots[MyProc - ProcGlobal->allProcs];
	}

	LWLockAcquire(&my_slot->lock, LW_EXCLUSIVE);
	my_slot->database = MyDatabaseId;
	my_slot->cancelled = false;
	my_slot->in_parallel_worker = run->in_parallel_worker;
	my_slot->progress = (RunProgress){
		.run_id = run->record.run_id,
		.pid = MyProcPid,
		.owner = run->record.graph->identity.role,
		.started_at = run->record.started_at,
		.bytes_done = -1,
		.bytes_total = -1,
	};
	copy_name(my_slot->progress.graph, run->record.graph->name);
	LWLockRelease(&my_slot->lock);
	shown_run = run;

	/* For a run that is not in the background, pg_stat_activity already shows the caller's statement. */
	if (run->commits)
		pgstat_report_activity(STATE_RUNNING, psprintf("sluice run %lld of graph \"%s\"",
													   (long long) run->record.run_id, my_slot->progress.graph));
}

/*
 * Stop showing a run, and return whether it was cancelled.  If so, the signal has been sent, and it is
 * disposed of here so that it cannot hit what the process does next.
 */
bool
progress_end(const Run *run)
{
	sigset_t none;

	if (run != shown_run || !release_slot())
		return false;

	/* This call does not return before a pending signal is delivered. */
	sigemptyset(&none);
	sigprocmask(SIG_UNBLOCK, &none, NULL);
	QueryCancelPending = false;
	return true;
}

/* Call this when the run's work is done but can still be rolled back.  It raises a cancel that has just come. */
void
progress_complete(const Run *run)
{
	if (progress_end(run))
		raise_cancel();
}

void
progress_report_rows(const Run *run)
{
	int64 read = run->counts->ninjected;
	int64 written = 0;
	bool cancelled;

	if (run != shown_run)
		return;
	foreach_ptr(const GraphNode, node, run->graph->nodes)
	{
		if (node->op->kind == SLUICE_PRODUCER)
			read += run->counts->inputs[node->id]->in;
		else if (node->op->kind == SLUICE_CONSUMER)
			written += counts_passed(run->counts->inputs[node->id]);
	}

	LWLockAcquire(&my_slot->lock, LW_EXCLUSIVE);
	my_slot->progress.rows_read = read - run->counts->others.rows_read;
	my_slot->progress.rows_written = written - run->counts->others.rows_written;
	my_slot->progress.rows_rejected = run->counts->nrejects - run->counts->others.rows_rejected;
	cancelled = my_slot->cancelled;
	LWLockRelease(&my_slot->lock);

	/* A user's function may have caught the signal's error. */
	if (cancelled)
		raise_cancel();
}

void
progress_report_source(SluiceNode *node, const char *source, int64 bytes_done, int64 bytes_total)
{
	if (node_state(node)->estate->run != shown_run)
		return;
	LWLockAcquire(&my_slot->lock, LW_EXCLUSIVE);
	copy_name(my_slot->progress.source, source);
	my_slot->progress.bytes_done = bytes_done;
	my_slot->progress.bytes_total = bytes_total;
	LWLockRelease(&my_slot->lock);
}

/* --------------------------------------------------------- other sessions */

/* Add the counts of a run's parallel workers.  The source shown is that of one of them. */
static void
add_workers(RunProgress *run)
{
	for (ProgressSlot *slot = slots; slot < slots + MaxBackends; slot++)
	{
		const RunProgress *worker = &slot->progress;

		LWLockAcquire(&slot->lock, LW_SHARED);
		if (slot->database == MyDatabaseId && slot->in_parallel_worker && worker->run_id == run->run_id)
		{
			run->rows_read += worker->rows_read;
			run->rows_written += worker->rows_written;
			run->rows_rejected += worker->rows_rejected;
			run->bytes_done = worker->bytes_done;
			run->bytes_total = worker->bytes_total;
			strlcpy(run->source, worker->source, sizeof(run->source));
		}
		LWLockRelease(&slot->lock);
	}
}

/* Returns a RunProgress for each run in this database whose owner's privileges the current user has. */
List *
progress_list(void)
{
	List *runs = NIL;

	attach_slots();
	for (ProgressSlot *slot = slots; slot < slots + MaxBackends; slot++)
	{
		RunProgress copy;
		bool is_here;

		LWLockAcquire(&slot->lock, LW_SHARED);
		is_here = slot->database == MyDatabaseId && !slot->in_parallel_worker;
		if (is_here)
			copy = slot->progress;
		LWLockRelease(&slot->lock);

		if (!is_here || !has_privs_of_role(GetUserId(), copy.owner))
			continue;
		add_workers(&copy);
		runs = lappend(runs, memcpy(palloc(sizeof(copy)), &copy, sizeof(copy)));
	}
	return runs;
}

/* The signal is sent only once, and under the slot's lock, so that the run cannot end before it is sent. */
static bool
signal_run(int64 run_id)
{
	bool cancelled = false;

	for (ProgressSlot *slot = slots; !cancelled && slot < slots + MaxBackends; slot++)
	{
		LWLockAcquire(&slot->lock, LW_EXCLUSIVE);
		if (slot->database == MyDatabaseId && !slot->in_parallel_worker && slot->progress.run_id == run_id)
			cancelled = slot->cancelled = slot->cancelled || kill(slot->progress.pid, SIGINT) == 0;
		LWLockRelease(&slot->lock);
	}
	return cancelled;
}

/* Cancel a run that progress_list() shows.  Returns false if there is no such run. */
bool
progress_cancel(int64 run_id)
{
	foreach_ptr(const RunProgress, run, progress_list())
		if (run_id != 0 && run->run_id == run_id)
			return signal_run(run_id);
	return false;
}
