/*
 * reject_store.c
 *	  When and where a run's rejects are stored.
 *
 * sluice's own table cannot refuse them, so it can take them after the run.  A
 * user's table can refuse, which must fail the run, so it takes them inside the
 * run, and afterwards if the run is undone.  It is created before the run, so
 * that it is not undone too.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/reject_table.h"
#include "engine/engine.h"
#include "graph/params.h"

static void
open_table(void *arg)
{
	Run *run = arg;
	const char *option;
	Options *options =
		options_fill_in(run->graph->options, params_with_run_id(run->record.params, run->record.lineage.first_run),
						run->checking, &option);

	if (options)
		run->record.reject_table = reject_table_open(&run->record.graph->identity,
													 options_get(options, "reject_table")->table, !run->checking);
}

static void
insert_rejects(void *arg)
{
	Run *run = arg;

	reject_table_insert(&run->record.graph->identity, run->record.reject_table, run->rejects->spool);
}

static ErrorData *
attempt_on_table(GuardedWork work, Run *run)
{
	ErrorData *error = guard_all(work, run);

	if (error && error->sqlerrcode != ERRCODE_QUERY_CANCELED)
	{
		error->message = psprintf("option \"reject_table\": %s", error->message);

		/* The statement is sluice's, and would mean nothing to the user. */
		error->context = error->internalquery = NULL;
		error->internalpos = 0;
	}
	return error;
}

ErrorData *
reject_store_open(Run *run)
{
	bool is_recorded = run->record.run_id != 0;

	if (!options_get(run->graph->options, "reject_table")->given || !(is_recorded || run->checking))
		return NULL;
	return attempt_on_table(open_table, run);
}

/*
 * If nothing of a failure is to be kept, rejects can share the fate of the run's
 * subtransaction, and need not wait for its end in a temporary file.
 */
void
reject_store_begin(Run *run)
{
	if (run->raises && !run->record.dry_run && !OidIsValid(run->record.reject_table))
		run->rejects->store_within = GetCurrentSubTransactionId();
}

/* When the writes so far are about to stand. */
void
reject_store_within_run(Run *run)
{
	ErrorData *error;

	if (!OidIsValid(run->record.reject_table) || run->nrejects == 0)
		return;
	error = attempt_on_table(insert_rejects, run);
	if (error)
	{
		/* Better in sluice's own table than nowhere. */
		run->record.reject_table = InvalidOid;
		ReThrowError(error);
	}
}

/* After the run's subtransaction. */
void
reject_store_after_run(Run *run, bool undone)
{
	ErrorData *error = NULL;

	if (OidIsValid(run->record.reject_table) && undone && run->nrejects > 0)
		error = attempt_on_table(insert_rejects, run);
	if (error)
	{
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		ereport(WARNING, errmsg_internal("%s", error->message),
				errdetail("The rejects are in sluice.rejects instead."));
		run->record.reject_table = InvalidOid;
	}
	if (!OidIsValid(run->record.reject_table))
		spool_copy(run->rejects->spool);
}
