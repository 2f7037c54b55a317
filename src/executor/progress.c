/*
 * progress.c
 *	  The runs under way, as other sessions see and cancel them.
 *
 * Each process has a slot in a dynamic shared memory segment, which needs no
 * preloading.  The server's own progress slots would not do: they hold only
 * numbers, and every subtransaction's abort clears them.
 *
 * A slot shows the outermost run of its process.  A run that this one starts
 * from SQL is part of its work, and is cancelled with it.  The slots of a crew's
 * members show their current items, and are added to their run's.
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

typedef struct Slot
{
	LWLock lock;
	Oid database; /* InvalidOid while no run is under way */
	bool cancelled;
	bool in_parallel_worker;
	RunProgress progress;
} Slot;

static Slot *slots = NULL;
static Slot *my_slot = NULL;
static const Run *shown_run = NULL;

static void
initialize_slots(void *memory)
{
	Slot *fresh = memset(memory, 0, MaxBackends * sizeof(Slot));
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
	slots = GetNamedDSMSegment(SEGMENT_NAME, MaxBackends * sizeof(Slot), initialize_slots, &found);
	LWLockRegisterTranche(slots->lock.tranche, SEGMENT_NAME);
}

/* ---------------------------------------------------- the process at work */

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

/* Returns whether the run was cancelled; after this it cannot be. */
static bool
vacate_slot(void)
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
vacate_at_exit(int code, Datum arg)
{
	vacate_slot();
}

/* Pair it with progress_end(), whatever the outcome. */
void
progress_begin(const Run *run)
{
	if (shown_run != NULL || run->checking)
		return;
	if (my_slot == NULL)
	{
		attach_slots();
		before_shmem_exit(vacate_at_exit, 0);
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

	/* A session's run shows as its caller's statement. */
	if (run->commits)
		pgstat_report_activity(STATE_RUNNING, psprintf("sluice run %lld of graph \"%s\"",
													   (long long) run->record.run_id, my_slot->progress.graph));
}

/*
 * Returns whether the run was cancelled.  If so the signal has been sent, and is
 * disposed of here, so that it cannot hit what the process does next.
 */
bool
progress_end(const Run *run)
{
	sigset_t none;

	if (run != shown_run || !vacate_slot())
		return false;

	/* This call does not return before a pending signal is delivered. */
	sigemptyset(&none);
	sigprocmask(SIG_UNBLOCK, &none, NULL);
	QueryCancelPending = false;
	return true;
}

/* End a run whose work is done, but can still be undone by a cancel that has just come. */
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
	ListCell *cell;

	if (run != shown_run)
		return;
	foreach(cell, run->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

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

/* The source is that of one member. */
static void
add_members(RunProgress *run)
{
	for (Slot *slot = slots; slot < slots + MaxBackends; slot++)
	{
		const RunProgress *member = &slot->progress;

		LWLockAcquire(&slot->lock, LW_SHARED);
		if (slot->database == MyDatabaseId && slot->in_parallel_worker && member->run_id == run->run_id)
		{
			run->rows_read += member->rows_read;
			run->rows_written += member->rows_written;
			run->rows_rejected += member->rows_rejected;
			run->bytes_done = member->bytes_done;
			run->bytes_total = member->bytes_total;
			strlcpy(run->source, member->source, sizeof(run->source));
		}
		LWLockRelease(&slot->lock);
	}
}

List *
progress_list(void)
{
	List *runs = NIL;

	attach_slots();
	for (Slot *slot = slots; slot < slots + MaxBackends; slot++)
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
		add_members(&copy);
		runs = lappend(runs, memcpy(palloc(sizeof(copy)), &copy, sizeof(copy)));
	}
	return runs;
}

/* The signal goes out under the lock, so the run cannot end in between; and only once. */
static bool
signal_run(int64 run_id)
{
	bool cancelled = false;

	for (Slot *slot = slots; !cancelled && slot < slots + MaxBackends; slot++)
	{
		LWLockAcquire(&slot->lock, LW_EXCLUSIVE);
		if (slot->database == MyDatabaseId && !slot->in_parallel_worker && slot->progress.run_id == run_id)
			cancelled = slot->cancelled = slot->cancelled || kill(slot->progress.pid, SIGINT) == 0;
		LWLockRelease(&slot->lock);
	}
	return cancelled;
}

bool
progress_cancel(int64 run_id)
{
	ListCell *cell;

	foreach(cell, progress_list())
		if (run_id != 0 && ((RunProgress *) lfirst(cell))->run_id == run_id)
			return signal_run(run_id);
	return false;
}
