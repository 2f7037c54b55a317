/*
 * faulty.c
 *	  Operators that make the mistake that their option "fault" names.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "sluice/operator.h"

static const SluiceError bad_record = {.sqlerrcode = ERRCODE_DATA_EXCEPTION, .message = "bad record"};

static const SluiceOption options[] = {
	{.name = "fault", .type = SLUICE_OPTION_TEXT, .default_json = "\"none\""},
	{.name = "path", .type = SLUICE_OPTION_PATH, .description = "files whose text it emits"},
	{0},
};

static bool
has(SluiceNode *node, const char *fault)
{
	return strcmp(sluice_option(node, "fault")->text, fault) == 0;
}

static void
emit_text(SluiceNode *node, int port, const char *text, const SluiceOrigin *origin)
{
	sluice_emit(node, port, (Datum[]){text ? CStringGetTextDatum(text) : 0}, (bool[]){false}, origin);
}

static void
resolve(SluiceNode *node)
{
	TupleDesc columns = sluice_parse_columns(
		node, has(node, "twin columns") || has(node, "short arrays") ? "word text, twin text" : "word text");

	if (has(node, "twin columns"))
		namestrcpy(&TupleDescAttr(columns, 1)->attname, "word");
	if (has(node, "pseudo-type"))
		TupleDescInitEntry(columns, 1, "word", INTERNALOID, -1, 0);
	if (has(node, "untyped column"))
		TupleDescAttr(columns, 0)->atttypid = InvalidOid;
	if (has(node, "empty columns"))
		columns = CreateTemplateTupleDesc(0);
	if (has(node, "emit in resolve"))
		emit_text(node, 0, "early", NULL);
	if (has(node, "unknown option"))
		sluice_option(node, "colour");
	if (!has(node, "no columns"))
		node->outputs[0].columns = columns;
}

static void
emit_files(SluiceNode *node)
{
	ListCell *cell;

	foreach(cell, sluice_list_files(node, sluice_option(node, "path")))
	{
		SluiceFile *file = sluice_file_open(node, lfirst(cell), true);
		char *text = sluice_alloc(node, 100);

		sluice_file_read(node, file, text, 99);
		sluice_file_close(node, file);
		emit_text(node, 0, text, NULL);
	}
}

/* Each row's memory is overwritten as soon as it has been emitted. */
static void
emit_tuples(SluiceNode *node, const char *definition)
{
	TupleDesc columns = sluice_parse_columns(node, definition);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(columns, &TTSOpsHeapTuple);

	for (int i = 1; i <= 2; i++)
	{
		HeapTuple tuple =
			heap_form_tuple(columns, (Datum[]){CStringGetTextDatum(psprintf("row %d", i)), 0}, (bool[]){false, true});

		sluice_emit_slot(node, 0, has(node, "empty slot") ? slot : ExecStoreHeapTuple(tuple, slot, false), NULL);
		memset(tuple->t_data, 0, tuple->t_len);
	}
}

static SluiceProgress
produce(SluiceNode *node)
{
	if (has(node, "fail"))
		return sluice_fail(node, "tape %d is torn", 7);
	if (has(node, "fail silently"))
		return SLUICE_FAILED;
	if (has(node, "stray blame"))
	{
		node->current_origin.source = 9;
		return SLUICE_FAILED;
	}
	if (has(node, "reject"))
		sluice_reject_raw(node, NULL, "raw", 3, &bad_record);
	if (has(node, "reject without reason"))
		sluice_reject_raw(node, NULL, "raw", 3, &(SluiceError){0});
	if (has(node, "describe unknown source"))
		sluice_describe_source(node, 0, sluice_option(node, "fault")->json);
	if (has(node, "no callback"))
		sluice_finish_later(node, NULL, NULL);
	if (has(node, "state"))
		sluice_set_state(node, sluice_option(node, "fault")->json);
	if (has(node, "short arrays"))
		sluice_emit(node, 0, (Datum[]){CStringGetTextDatum("one")}, (bool[]){false}, NULL);
	if (has(node, "slot") || has(node, "empty slot") || has(node, "slot width") || has(node, "slot type"))
	{
		emit_tuples(node, has(node, "slot width") ? "a text, b text" : (has(node, "slot type") ? "a bytea" : "a text"));
		return SLUICE_END_OF_DATA;
	}
	if (has(node, "lacks"))
	{
		SluiceOrigin origin = {.source = sluice_add_source(node, "wordless", list_make1(pstrdup("word")))->id};

		sluice_emit(node, 0, (Datum[]){0}, (bool[]){true}, &origin);
		return SLUICE_END_OF_DATA;
	}
	if (has(node, "attributes"))
	{
		emit_text(node, 0, sluice_get_attribute(node, "day"), NULL);
		sluice_put_attribute(node, "day", "tuesday");
		emit_text(node, 0, sluice_get_attribute(node, "day"), NULL);
		sluice_put_attribute(node, "day", NULL);
		emit_text(node, 0, sluice_get_attribute(node, "day"), NULL);
		emit_text(node, 0, sluice_get_attribute(node, "night") ? "set" : "unset", NULL);
	}
	else if (sluice_option(node, "path")->given || has(node, "no path"))
		emit_files(node);
	else
	{
		sluice_report_progress(node, NULL, -1, -1);
		emit_text(node, has(node, "port"), has(node, "no value") ? NULL : "12",
				  &(SluiceOrigin){.source = has(node, "source")});
		emit_text(node, 0, "twelve", NULL);
	}
	return has(node, "progress") ? (SluiceProgress) 9 : SLUICE_END_OF_DATA;
}

typedef struct Attempt
{
	SluiceNode *node;
	const SluiceBatch *batch;
} Attempt;

static void
read_integer(void *arg, int row)
{
	Attempt *attempt = arg;

	if (has(attempt->node, "emit in try"))
		sluice_emit_rows(attempt->node, 0, attempt->batch, row, 1);
	pg_strtoint32(TextDatumGetCString(sluice_row_values(attempt->batch, row)[0]));
}

/* Passes the words that are integers. */
static int
process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	SluiceError **errors = palloc(batch->nrows * sizeof(SluiceError *));
	SluiceBatch passed = *batch;

	if (has(node, "own nulls"))
	{
		SluiceOrigin origin = batch->origins[0];

		sluice_emit(node, 0, (Datum[]){0}, (bool[]){true}, &origin);
		return 1;
	}
	passed.ncolumns += has(node, "batch width");
	if (has(node, "batch range"))
		sluice_emit_rows(node, 0, batch, 1, batch->nrows);
	if (has(node, "drop input"))
		sluice_drop(node, 1, 1);
	if (has(node, "drop count"))
		sluice_drop(node, 0, -1);
	if (has(node, "raw reject"))
		sluice_reject_raw(node, NULL, "raw", 3, &bad_record);

	sluice_try_rows(node, read_integer, &(Attempt){node, batch}, batch->nrows, false, errors);
	for (int row = 0; row < batch->nrows; row++)
	{
		if (errors[row])
			sluice_reject(node, has(node, "reject input"), batch, has(node, "reject row") ? -1 : row, errors[row]);
		else
			sluice_emit_rows(node, 0, &passed, row, 1);
	}
	return has(node, "take none") ? 0 : batch->nrows + has(node, "take too many");
}

static void
end(SluiceNode *node, SluiceOutcome outcome)
{
	if (has(node, "emit in end"))
		emit_text(node, 0, "late", NULL);
}

static const SluiceOperator producer = {
	.version = SLUICE_OPERATOR_VERSION,
	.kind = SLUICE_PRODUCER,
	.options = options,
	.resolve = resolve,
	.produce = produce,
	.end = end,
};

static const SluiceOperator transform = {
	.version = SLUICE_OPERATOR_VERSION,
	.kind = SLUICE_TRANSFORM,
	.options = options,
	.resolve = resolve,
	.process = process,
};

static int
want_absent_input(SluiceNode *node)
{
	return node->ninputs;
}

static const SluiceOperator lockstep = {
	.version = SLUICE_OPERATOR_VERSION,
	.kind = SLUICE_CONSUMER,
	.intake = SLUICE_INTAKE_LOCKSTEP,
	.wanted_input = want_absent_input,
	.process = process,
};

SLUICE_OPERATOR_HANDLER(faulty_lockstep, lockstep);
SLUICE_OPERATOR_HANDLER(faulty_producer, producer);
SLUICE_OPERATOR_HANDLER(faulty_transform, transform);

/* ----------------------------------------------------------- declarations */

static SluiceOperator declared;
static SluiceOption declared_options[3];

SLUICE_OPERATOR_HANDLER(faulty_declared, declared);

PG_FUNCTION_INFO_V1(faulty_declare);

/* Make the handler faulty_declared() give the producer, with this mistake. */
Datum
faulty_declare(PG_FUNCTION_ARGS)
{
	static const char *const no_names[] = {NULL};
	static const char *const twins[] = {"out", "out", NULL};
	static const char *const reserved[] = {"out", "reject0", NULL};
	char *fault = text_to_cstring(PG_GETARG_TEXT_PP(0));
	SluiceOption *option = &declared_options[1];

	declared = producer;
	declared.options = memcpy(declared_options, options, sizeof(options));

#define MISTAKE(name, change) ((void) (strcmp(fault, name) == 0 && ((change), true)))
	MISTAKE("no version", declared.version = 0);
	MISTAKE("later version", declared.version = 1000);
	MISTAKE("kind", declared.kind = (SluiceKind) 9);
	MISTAKE("no produce", declared.produce = NULL);
	MISTAKE("no process", declared.kind = SLUICE_CONSUMER);
	MISTAKE("no resolve", declared.resolve = NULL);
	MISTAKE("no wanted_input", declared.intake = SLUICE_INTAKE_LOCKSTEP);
	MISTAKE("side input", declared.side_input = "lookup");
	MISTAKE("no ports", declared.ports = no_names);
	MISTAKE("twin ports", declared.ports = twins);
	MISTAKE("reserved port", declared.ports = reserved);
	MISTAKE("no options", declared.options = NULL);
	MISTAKE("option type", option->type = (SluiceOptionType) 99);
	MISTAKE("no choices", option->type = SLUICE_OPTION_CHOICE);
	MISTAKE("twin options", option->name = "fault");
	MISTAKE("reserved option", option->name = "phase");
	MISTAKE("default syntax", option->default_json = "unquoted");
	MISTAKE("default type", declared_options[0].type = SLUICE_OPTION_INTEGER);
	PG_RETURN_VOID();
}

/*
 * Libraries that were compiled with other versions of operator.h: that of sluice 0.1.0, and a later one.
 * Their handlers must not be called, since nothing is known of what they return.
 */
extern PGDLLEXPORT const void *sluice_layout_faulty_old(void);
extern PGDLLEXPORT int sluice_version_faulty_new(void);

const void *
sluice_layout_faulty_old(void)
{
	elog(ERROR, "the layout of an old library was read");
}

int
sluice_version_faulty_new(void)
{
	return SLUICE_OPERATOR_VERSION + 1;
}

PG_FUNCTION_INFO_V1(faulty_old);
PG_FUNCTION_INFO_V1(faulty_new);

Datum
faulty_old(PG_FUNCTION_ARGS)
{
	elog(ERROR, "the handler of another version was called");
}

Datum
faulty_new(PG_FUNCTION_ARGS)
{
	return faulty_old(fcinfo);
}
