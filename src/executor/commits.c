/*
 * commits.c
 *	  The transactions of a background run.
 *
 * A background run commits after each outer iteration, with all that has
 * happened so far.  It puts a commit off, if need be until its end, while there
 * is something that a later failure would have to undo; see commits_allowed().
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/memutils.h"

#include "catalog/schedules.h"
#include "compat.h"
#include "core/transaction.h"
#include "executor/capture/capture.h"
#include "executor/commits.h"
#include "executor/counts.h"
#include "executor/reject.h"
#include "executor/replay/replay.h"
#include "executor/state.h"

typedef struct CommitState
{
	IdentitySwitch identity; /* to the graph's owner */

	/* These are as of the last commit. */
	SavedCounts *counts; /* NULL until an iteration has been committed */
	Oid reject_table;
	MemoryContext context;	   /* holds the counts */
	const NodeState *iterator; /* whose iteration it was */
} CommitState;

/* ---------------------------------------------------------- when to commit */

/* Are records waiting for a later phase?  A commit could mark them as loaded before they are. */
static bool
has_records_between_phases(const GraphExecState *estate)
{
	foreach_ptr(const GraphEdge, edge, estate->run->graph->edges)
		if (edge->to->iterator == NULL && edge->from->phase <= estate->phase && edge->to->phase > estate->phase)
			return true;
	return false;
}

/* Has an iterator got its items from an incremental node?  A commit would mark all of them as loaded. */
static bool
has_items_already_taken(const GraphExecState *estate)
{
	foreach_ptr(const NodeState, nstate, estate->active)
		if (nstate->begun && nstate->node.ninputs > 0 && estate->run->state->incremental_sources[nstate->plan->id])
			return true;
	return false;
}

/*
 * May the run commit between two iterations of this iterator?
 *
 * It may not if it has "before" statements, which a failure must undo, or is replacing a table, which
 * nobody must see half full.  Nor may it while its share of rejects is too high, although later records
 * may yet bring that down.
 */
bool
commits_allowed(const NodeState *iterator)
{
	GraphExecState *estate = iterator->estate;
	Run *run = estate->run;

	return run->commits != NULL && estate->outer == NULL && run->graph->before == NIL &&
		   run->limits->forbidden == NULL && limits_ratios_hold(run) && !has_records_between_phases(estate) &&
		   !has_items_already_taken(estate);
}

/* -------------------------------------------------------------- committing */

void
commits_create(Run *run)
{
	run->commits = palloc0(sizeof(CommitState));
	run->commits->context = AllocSetContextCreate(run->context, "sluice commit", ALLOCSET_SMALL_SIZES);
}

static void
fire_deferred_triggers(void)
{
	AfterTriggerSetState(&(ConstraintsSetStmt){.type = T_ConstraintsSetStmt, .deferred = false});
}

/* Any run calls this each time that it starts to act as the graph's owner.  The settings last until it stops. */
void
commits_apply_settings(void)
{
	/* A synchronized scan starts mid-table, so a fuse would pair the wrong records. */
	identity_set("synchronize_seqscans", "off");
}

/* Commit the run's row, and then do its work as the graph's owner.  The last transaction is left open. */
void
commits_run(Run *run, GuardedWork work)
{
	run->record.status = "running";
	runs_store(&run->record);
	transaction_commit();
	transaction_begin();

	run->commits->identity = identity_enter(&run->record.graph->identity);
	work(run);
	fire_deferred_triggers();
	identity_leave(&run->commits->identity);
}

/* Call this as the last step of an iteration, so that what its commit would refuse fails the iteration instead. */
void
commits_prepare(const NodeState *iterator)
{
	Run *run = iterator->estate->run;

	/* A parallel worker checks the limits later, when it knows what the others have done. */
	if (run->in_parallel_worker)
	{
		if (iterator->estate->outer == NULL)
			fire_deferred_triggers();
		return;
	}

	/* Fail this iteration now, or one wrong file would hold up all the others, in this run and the next. */
	if (run->commits != NULL && iterator->estate->outer == NULL && iterator->plan->continues)
		limits_check_end(run);
	if (commits_allowed(iterator))
		fire_deferred_triggers();
}

/* Write the run's progress, rejects, counts and iterations in the transaction that is about to commit. */
void
commits_store(Run *run)
{
	RunRecord record;

	counts_total(run);
	record = run->record;
	record.committed_iteration = run->counts->niterations;
	record.committed_reject = run->rejects->last_id;
	runs_store_progress(&record);

	reject_store_within_run(run);
	reject_store_after_run(run, false);
	counts_store(run);
	replay_store(run);
}

/* Call this once a commit has succeeded.  The spools keep their rows until now, so that a failed commit loses none. */
void
commits_note(Run *run)
{
	CommitState *commits = run->commits;
	MemoryContext caller = MemoryContextSwitchTo(commits->context);

	run->record.committed_iteration = run->counts->niterations;
	run->record.committed_reject = run->rejects->last_id;
	MemoryContextReset(commits->context);
	commits->counts = counts_save(run);
	commits->reject_table = run->record.reject_table;
	MemoryContextSwitchTo(caller);
	commits_clear_spools(run);
}

void
commits_clear_spools(Run *run)
{
	foreach_ptr(Spool, spool, run->spools)
		spool_clear(spool);
	replay_forget_targets(run);
}

/* A consumer that does not say how it writes, such as a function, may append. */
static bool
may_append(Run *run, const GraphNode *plan)
{
	NodeCall call;
	SluiceNode *node;
	SluiceWriting writing;

	if (plan->op->target.writing == NULL)
		return true;
	node = node_enter_alone(run, plan, &call);
	writing = plan->op->target.writing(node);
	node_leave_alone(node, &call);
	return writing == SLUICE_APPENDS || writing == SLUICE_APPENDS_UNTIL_FULL;
}

/* Tell the scheduler which nodes would append the committed records a second time if the run were retried. */
static void
note_repeated_nodes(Run *run)
{
	const GraphNode **removing_sources = graph_sources_with(run->graph, OPTION_REMOVES);

	foreach_ptr(const GraphNode, node, run->graph->nodes)
	{
		bool gets_only_new = run->state->incremental_sources[node->id] != NULL || removing_sources[node->id] != NULL;

		if (node->op->kind == SLUICE_CONSUMER && !node->skipped && !gets_only_new && may_append(run, node))
			schedules_add_repeated_node(run->record.run_id, node->name);
	}
}

/* Commit if that is allowed.  Call this after each iteration, whether it has succeeded or been rolled back. */
void
commits_after_iteration(const NodeState *iterator)
{
	Run *run = iterator->estate->run;
	CommitState *commits = run->commits;

	if (run->in_parallel_worker || !commits_allowed(iterator))
		return;

	if (commits->iterator == NULL && run->record.schedule)
		note_repeated_nodes(run);

	/* The nodes outside the iterator do nothing while it runs, so what they have done is saved only once. */
	if (commits->iterator != iterator)
		replay_save(iterator->estate);
	commits->iterator = iterator;

	identity_leave(&commits->identity);
	commits_store(run);
	transaction_commit();
	commits_note(run);
	transaction_begin();
	commits->identity = identity_enter(&run->record.graph->identity);
	commits_apply_settings();
}

/* Commit, so that parallel workers see all that the run has done and wait for none of its locks. */
void
commits_before_workers(const NodeState *iterator)
{
	fire_deferred_triggers();
	commits_after_iteration(iterator);
}

/* After a failure, take the counts back to the last commit.  Returns false if nothing has been committed. */
bool
commits_rewind(Run *run)
{
	if (run->commits == NULL || run->commits->counts == NULL)
		return false;
	counts_undo(run, run->commits->counts);

	/* A replay must find the committed rejects, even if the reject table has refused later ones. */
	run->record.reject_table = run->commits->reject_table;
	return true;
}

/*
 * Has an error, such as a full disk, interrupted a write to what the run keeps through a rollback?  Then
 * the run can neither go on nor be stored.
 */
bool
commits_write_failed(const Run *run)
{
	foreach_ptr(Spool, spool, run->spools)
		if (spool_write_failed(spool))
			return true;
	return capture_write_failed(run);
}
