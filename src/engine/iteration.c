/*
 * iteration.c
 *	  An iteration's parameters, and the record of how it went.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/text.h"
#include "engine/engine.h"
#include "graph/params.h"

static Jsonb *
param_value(Oid type, Datum value)
{
	/* Its output function gives "t" and "f". */
	if (type == BOOLOID)
		return doc_string(DatumGetBool(value) ? "true" : "false");
	return doc_string(text_from_value(type, value));
}

/* Those of the iterator's flow, and the item's columns; all null without an item. */
Jsonb *
iteration_params(const Instance *iterator, const SluiceBatch *item)
{
	TupleDesc columns = iterator->ports[0].columns;
	Jsonb *params = iterator->flow->params;

	/* Each flow adds the run's id, which need not be stored with every iteration. */
	if (!iterator->node.declares_run_id)
		params = DatumGetJsonbP(
			DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(params), CStringGetTextDatum(RUN_ID_PARAM)));
	for (int column = 0; column < columns->natts; column++)
		params = doc_with(params, psprintf("%s.%s", iterator->node.name, column_name(columns, column)),
						  item == NULL || item->nulls[column]
							  ? doc_parse("null")
							  : param_value(TupleDescAttr(columns, column)->atttypid, item->values[column]));
	return params;
}

/* For an item, or for an iteration of the run that is replayed. */
Iteration *
iteration_open(Instance *iterator, const SluiceBatch *item, const SavedIteration *replayed)
{
	Run *run = iterator->flow->run;
	Iteration *iteration = palloc(sizeof(Iteration));

	counts_total(run);
	*iteration = (Iteration){
		.outer = run->iteration,
		.iterator = iterator,
		.item = item,
		.replayed = replayed,
		.before = run->record,
		.record =
			{
				.number = ++run->niterations,
				.parent = run->iteration ? run->iteration->record.number : 0,
				.node = iterator->plan->name,
				.params = replayed ? replayed->params : iteration_params(iterator, item),
				.first_reject = renumber_last_reject(run) + 1,
				.started_at = GetCurrentTimestamp(),
			},
	};
	run->iteration = iteration;
	return iteration;
}

/* Record the innermost iteration. */
void
iteration_close(Run *run)
{
	Iteration *iteration = run->iteration;
	SavedIteration *record = &iteration->record;

	counts_total(run);
	record->rows_read = run->record.rows_read - iteration->before.rows_read;
	record->rows_written = record->error ? 0 : run->record.rows_written - iteration->before.rows_written;
	record->rows_rejected = run->record.rows_rejected - iteration->before.rows_rejected;
	record->last_nested = run->niterations;
	record->last_reject = renumber_last_reject(run);
	if (run->record.run_id != 0)
		iterations_add(run->iterations, run->record.run_id, record);
	run->iteration = iteration->outer;
}

/* Record all the iterations inside "outer" as failed. */
void
iterations_fail(Run *run, const Flow *outer, const ErrorData *error)
{
	run->nfailed++;
	if (run->first_failure == NULL)
		run->first_failure = MemoryContextStrdup(run->context, text_from_bytes(error->message, strlen(error->message)));
	while (run->iteration && (outer == NULL || run->iteration->record.number != outer->iteration))
	{
		run->iteration->record.error = run_describe_failure(error);
		run->iteration->record.sqlerrcode = error->sqlerrcode;
		iteration_close(run);
	}
}

/* The innermost iteration's parameters include those of the others. */
void
iterations_blame(const Run *run, ErrorData *error)
{
	const SavedIteration *record;
	char *place;

	if (run->iteration == NULL)
		return;
	record = &run->iteration->record;
	place = psprintf("iteration %lld, of node \"%s\"", (long long) record->number, record->node);
	for (const Iteration *iteration = run->iteration; iteration; iteration = iteration->outer)
	{
		TupleDesc columns = iteration->iterator->ports[0].columns;
		char *name;

		if (columns == NULL || columns->natts == 0)
			continue;
		name = psprintf("%s.%s", iteration->record.node, column_name(columns, 0));
		if (doc_field(record->params, name))
			place = psprintf("%s, %s = %s", place, name, doc_excerpt(doc_field(record->params, name)));
	}
	error->context = error->context ? psprintf("%s\n%s", error->context, place) : place;
}
