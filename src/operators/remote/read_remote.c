/*
 * read_remote.c
 *	  The operator that produces the rows of a table or query on another server.
 *
 * Values travel as text and go through the same converters as a file's.  A row
 * that does not fit is rejected as a JSON object of those texts.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/json.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/identity.h"
#include "core/text.h"
#include "expr/analyze.h"
#include "operators/operator_support.h"
#include "operators/registry.h"
#include "operators/remote/read_remote.h"
#include "operators/watermark/watermark.h"
#include "streams/encoding.h"

static const SluiceOption read_remote_options[] = {
	{.name = "server", .type = SLUICE_OPTION_TABLE, .description = "the foreign server", .required = true},
	{.name = "query", .type = SLUICE_OPTION_SQL, .description = "one SELECT, to run there"},
	{.name = "table", .type = SLUICE_OPTION_TABLE, .description = "the table or view to read there"},
	{.name = "args", .type = SLUICE_OPTION_JSON, .description = "the values of the query's $1, $2 and so on"},
	{.name = "columns",
	 .type = SLUICE_OPTION_SQL_LIST,
	 .description = "the columns' names and types, if not as on the server"},
	REMOTE_TIMEOUT_OPTION,
	WATERMARK_OPTIONS,
	{NULL},
};

typedef struct ReadRemote
{
	RemoteServer *server;
	RemoteSelect *select;
	RemoteConnection *remote; /* while it is out of the run's pool */
	RemoteWatermark *watermark;
	bool streaming;
	SluiceOrigin origin; /* of the last record */

	/* One batch, as text and converted. */
	RemoteBatch text;
	SluiceError *errors[SLUICE_BATCH_ROWS];
	Converter *converter;
	SluiceBatch *batch;
} ReadRemote;

/* ------------------------------------------------------------ what to read */

/* Check the options "server" and "timeout", without connecting. */
RemoteServer *
option_server(SluiceNode *node)
{
	double seconds = option_seconds(node, "timeout");
	RemoteServer *server =
		remote_find_server(option_name(node, "server"), seconds > 0 ? seconds : get_float8_infinity());

	node->current_option = NULL;
	return server;
}

typedef struct ParamExpansion
{
	bool omits_run_id;
	bool has_null;
} ParamExpansion;

/* Get a parameter through sluice.param(), so that the executor notes that it affects data. */
static char *
param_value(const char *name, bool omits_run_id)
{
	Oid function = LookupFuncName(list_make2(makeString(pstrdup("sluice")), makeString(pstrdup("param"))), 1,
								  (Oid[]){TEXTOID}, false);

	if (omits_run_id && strcmp(name, "run_id") == 0)
		return pstrdup("");
	return param_call(function, CStringGetTextDatum(name));
}

static void
substitute_param(StringInfo result, char *name, void *arg)
{
	ParamExpansion *expansion = arg;
	const char *value = param_value(name, expansion->omits_run_id);

	if (value == NULL)
		expansion->has_null = true;
	else
		appendStringInfoString(result, value);
}

/* Fill the parameters into one of "args". As with ||, a parameter that is NULL makes the whole NULL. */
static char *
expand_params(const char *template, bool omits_run_id)
{
	ParamExpansion expansion = {.omits_run_id = omits_run_id};
	int start = 0;
	int end = 0;
	char *text;

	/* The spelling that SQL options use would otherwise pass for a string. */
	if (sscanf(template, "sluice.param('%n%*[^']')%n", &start, &end) == 0 && end > 0 && template[end] == '\0')
		return param_value(pnstrdup(template + start, end - start - strlen("')")), omits_run_id);

	text = template_expand(template, substitute_param, &expansion);
	return expansion.has_null ? NULL : text;
}

/* Return the texts of "args". With "omits_run_id", the run's id is filled in as an empty string. */
static List *
arguments(SluiceNode *node, bool omits_run_id)
{
	const SluiceValue *option = sluice_option(node, "args");
	List *args = NIL;
	ListCell *cell;

	if (!option->given)
		return NIL;
	node->current_option = "args";
	foreach(cell, doc_elements(option->json))
	{
		Jsonb *arg = lfirst(cell);

		if (doc_type(arg) == jbvString)
			args = lappend(args, expand_params(doc_text(arg), omits_run_id));
		else
			args = lappend(args, doc_type(arg) == jbvNull ? NULL : doc_text(arg));
	}
	return args;
}

static RemoteSelect *
create_select(SluiceNode *node, const RemoteServer *server)
{
	RemoteSelect *select = palloc0(sizeof(RemoteSelect));
	const RangeVar *table = sluice_option(node, "table")->table;
	const char *query = sluice_option(node, "query")->text;

	if ((table == NULL) == (query == NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one of the options \"query\" and \"table\" is required"));
	if (table != NULL)
		select->from = select->table = text_table_name(table);
	else
	{
		node->current_option = "query";
		select->from = server->driver->from_clause(query);
	}
	select->name = psprintf("%s:%s", server->name, table ? select->table : "query");
	select->args = arguments(node, false);
	select->stable_args = arguments(node, !node->declares_run_id);
	node->current_option = NULL;
	return select;
}

/* Return the position of a column, or raise an error unless exactly one has that name. */
int
remote_select_find(const RemoteSelect *select, const char *name)
{
	int position = columns_find(select->offered, name);

	if (position < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist in \"%s\"", name, select->name),
				errhint_nearest(name, columns_names(select->offered)));
	for (int other = position + 1; other < select->offered->natts; other++)
		if (strcmp(column_name(select->offered, other), name) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("column \"%s\" appears more than once", name),
					errhint("Give one of them another name with AS."));
	return position;
}

/*
 * Choose the field for each of the node's columns. They go by name, unless there are as many on both sides and
 * no name says otherwise.
 */
static void
choose_fields(RemoteSelect *select, TupleDesc columns)
{
	bool by_position = columns->natts == select->offered->natts;

	for (int i = 0; by_position && i < columns->natts; i++)
	{
		int position = columns_find(select->offered, column_name(columns, i));

		by_position = position < 0 || position == i;
	}
	for (int i = 0; i < columns->natts; i++)
		select->fields =
			lappend_int(select->fields, by_position ? i : remote_select_find(select, column_name(columns, i)));
}

/* ------------------------------------------------------------------ set-up */

/* Make a converter that guesses no style from the values.  The arguments are those of converter_begin(). */
Converter *
remote_converter(TupleDesc columns, const char *source, const int *field_of_column, int nfields)
{
	Converter *converter = converter_create(columns, &(ConverterOptions){.unstyled = true});

	converter_begin(converter, source, field_of_column, nfields, NUMBERS_NATIVE);
	return converter;
}

static void
connect_and_describe(SluiceNode *node, ReadRemote *self)
{
	self->remote = remote_borrow(node, self->server);
	self->server->driver->describe(self->remote, self->select, node->outputs[0].suggested);
}

/* A check does not connect, and neither does a replay that is given the columns. */
static void
read_remote_resolve(SluiceNode *node)
{
	ReadRemote *self = node->state = palloc0(sizeof(ReadRemote));
	const char *definition = sluice_option(node, "columns")->text;

	self->server = option_server(node);
	self->select = create_select(node, self->server);
	watermark_column(node);
	if (definition != NULL)
	{
		node->current_option = "columns";
		node->outputs[0].columns = columns_parse(definition);
	}
	else if (!node->checking)
	{
		connect_and_describe(node, self);
		node->outputs[0].columns = self->select->offered;
	}
}

static void
prepare_batch(SluiceNode *node, ReadRemote *self, int nfields)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	TupleDesc columns = node->outputs[0].columns;

	self->text.nfields = nfields;
	initStringInfo(&self->text.buffer);
	self->text.fields = palloc((Size) SLUICE_BATCH_ROWS * nfields * sizeof(FieldText));
	self->converter = remote_converter(columns, self->select->name, NULL, nfields);
	self->batch = batch_create(columns->natts, SLUICE_BATCH_ROWS);
	MemoryContextSwitchTo(caller);
}

static void
read_remote_begin(SluiceNode *node, SluiceMode mode)
{
	ReadRemote *self = node->state;

	if (self->remote == NULL)
		connect_and_describe(node, self);
	choose_fields(self->select, node->outputs[0].columns);
	self->watermark = remote_watermark_begin(node, self->select, self->remote);
	prepare_batch(node, self, list_length(self->select->fields));
	self->origin.source = sluice_add_source(node, self->select->name, NIL)->id;
	sluice_describe_source(node, self->origin.source, doc_parse("{}"));
}

static void
read_remote_end(SluiceNode *node, SluiceOutcome outcome)
{
	ReadRemote *self = node->state;

	if (self->remote != NULL)
		remote_discard(self->remote);
}

/* -------------------------------------------------------------------- rows */

/* Copy the batch's fields into the database's encoding. A row that cannot be converted gets an error. */
static FieldText *
transcode_rows(SluiceNode *node, ReadRemote *self, int nrows)
{
	TupleDesc columns = node->outputs[0].columns;
	FieldText *fields = palloc0((Size) nrows * self->text.nfields * sizeof(FieldText));

	for (int row = 0; row < nrows; row++)
	{
		for (int column = 0; column < columns->natts && self->errors[row] == NULL; column++)
		{
			Size at = (Size) row * self->text.nfields + column;
			bool exact = true;

			if (self->text.fields[at].data != NULL)
				fields[at] = utf8_to_database(self->text.fields[at], UNCONVERTED_JSON, &exact);
			if (!exact)
			{
				self->errors[row] = error_make(ERRCODE_UNTRANSLATABLE_CHARACTER,
											   "value has a character that the database's encoding lacks");
				self->errors[row]->column_name = column_name(columns, column);
			}
		}
	}
	return fields;
}

/* Convert the rows that have no error yet. Three settings would change how the far side's text is read. */
static void
convert_rows(ReadRemote *self, const FieldText *fields, int nrows)
{
	int nest_level = NewGUCNestLevel();

	identity_set("array_nulls", "on");
	identity_set("lc_monetary", "C");
	identity_set("xmloption", "content");
	converter_convert(self->converter, fields, nrows, self->batch->values, self->batch->nulls, self->errors);
	AtEOXact_GUC(true, nest_level);
	self->batch->nrows = nrows;
}

static void
append_json_value(StringInfo out, FieldText field, bool in_utf8)
{
	StringInfo string = makeStringInfo();
	FieldText json;

	escape_json(string, pnstrdup(field.data, field.length));
	json = (FieldText){string->data, string->len};
	if (in_utf8)
		json = utf8_to_database(json, UNCONVERTED_JSON, NULL);
	appendBinaryStringInfo(out, json.data, json.length);
}

/* Reject a row as a JSON object of its texts, which split_record() takes apart again. */
static void
reject_row(SluiceNode *node, ReadRemote *self, int row)
{
	TupleDesc columns = node->outputs[0].columns;
	StringInfo raw = makeStringInfo();

	for (int column = 0; column < columns->natts; column++)
	{
		FieldText field = self->text.fields[(Size) row * self->text.nfields + column];

		appendStringInfoString(raw, column == 0 ? "{" : ", ");
		escape_json(raw, column_name(columns, column));
		appendStringInfoString(raw, ": ");
		if (field.data == NULL)
			appendStringInfoString(raw, "null");
		else
			append_json_value(raw, field, self->remote->in_utf8);
	}
	appendStringInfoChar(raw, '}');
	sluice_reject_raw(node, &self->batch->origins[row], raw->data, raw->len, self->errors[row]);
}

/* Emit the good rows and reject the others, in their order. */
static void
deliver_rows(SluiceNode *node, ReadRemote *self)
{
	int first = 0;

	for (int row = 0; row <= self->batch->nrows; row++)
	{
		if (row < self->batch->nrows && self->errors[row] == NULL)
			continue;
		if (row > first)
			sluice_emit_rows(node, 0, self->batch, first, row - first);
		if (row < self->batch->nrows)
			reject_row(node, self, row);
		first = row + 1;
	}
}

static SluiceProgress
read_remote_produce(SluiceNode *node)
{
	ReadRemote *self = node->state;
	const RemoteDriver *driver = self->server->driver;
	bool more;
	int nrows;

	if (!self->streaming)
	{
		sluice_report_progress(node, self->select->name, -1, -1);
		driver->begin_scan(self->remote, self->select);
		self->streaming = true;
	}
	more = driver->fetch(self->remote, &self->text);
	if (self->watermark != NULL)
		remote_watermark_filter(self->watermark, &self->text);
	nrows = self->text.nrows;

	for (int row = 0; row < nrows; row++)
	{
		self->origin.record_no++;
		self->batch->origins[row] = self->origin;
		self->errors[row] = NULL;
	}
	convert_rows(self, self->remote->in_utf8 ? transcode_rows(node, self, nrows) : self->text.fields, nrows);
	deliver_rows(node, self);
	if (more)
		return SLUICE_MORE;

	driver->end_scan(self->remote);
	if (self->watermark != NULL)
		remote_watermark_save(self->watermark);
	remote_return(node, self->remote);
	self->remote = NULL;
	return SLUICE_END_OF_DATA;
}

/* ------------------------------------------------------------------ replay */

typedef struct MendedRecords
{
	SluiceNode *node;
	const SluiceRawRecord *records;
} MendedRecords;

/* Take a mended record apart into its row of fields. */
static void
split_record(void *arg, int row)
{
	const MendedRecords *mended = arg;
	ReadRemote *self = mended->node->state;
	TupleDesc columns = mended->node->outputs[0].columns;
	const SluiceRawRecord *record = &mended->records[row];
	Jsonb *object;

	pg_verifymbstr(record->text, (int) record->length, false);
	object = doc_parse(pnstrdup(record->text, record->length));
	if (doc_type(object) != jbvObject || list_length(doc_keys(object)) > columns->natts)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("record is not a JSON object with one key for each column"));
	for (int column = 0; column < columns->natts; column++)
	{
		Jsonb *value = doc_field(object, column_name(columns, column));
		const char *text;

		if (value == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("record has no key \"%s\"", column_name(columns, column)));
		text = doc_type(value) == jbvNull ? NULL : doc_text(value);
		self->text.fields[(Size) row * self->text.nfields + column] = (FieldText){text, text ? (int) strlen(text) : 0};
	}
}

static void
read_remote_reparse(SluiceNode *node, const char *source, Jsonb *description, const SluiceRawRecord *records, int count)
{
	ReadRemote *self = node->state;

	if (self->batch == NULL)
	{
		prepare_batch(node, self, node->outputs[0].columns->natts);
		self->origin.source = sluice_add_source(node, source, NIL)->id;
		sluice_describe_source(node, self->origin.source, description);
	}
	guard_rows(split_record, &(MendedRecords){node, records}, count, false, self->errors);
	convert_rows(self, self->text.fields, count);
	for (int row = 0; row < count; row++)
	{
		SluiceOrigin origin = {.source = self->origin.source, .record_no = records[row].record_no};

		if (self->errors[row] != NULL)
			sluice_reject_raw(node, &origin, records[row].text, records[row].length, self->errors[row]);
		else
			sluice_emit(node, 0, sluice_row_values(self->batch, row), sluice_row_nulls(self->batch, row), &origin);
	}
}

const SluiceOperator read_remote_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "read_remote",
	.description = "reads the rows of a table or query on another PostgreSQL server",
	.kind = SLUICE_PRODUCER,
	.options = read_remote_options,
	.resolve = read_remote_resolve,
	.begin = read_remote_begin,
	.produce = read_remote_produce,
	.reparse = read_remote_reparse,
	.end = read_remote_end,
};
