/*
 * read_remote.c
 *	  The operator that produces the rows of a table or query on another server.
 *
 * Values travel as text and go through the same converters as a file's.  A row
 * that does not fit is rejected as a JSON object of those texts.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/guc.h"
#include "utils/json.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/identity.h"
#include "formats/utf8.h"
#include "operators/builtins.h"
#include "operators/read_remote.h"
#include "operators/watermark.h"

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
	RemoteSelect *select;
	Remote *remote; /* while it is borrowed */
	RemoteWatermark *watermark;
	bool streaming;
	SluiceOrigin origin; /* of the last record */

	/* One batch, as text and converted. */
	int nfields;
	StringInfoData text;
	FieldText *fields;
	SluiceError *errors[SLUICE_BATCH_ROWS];
	Converter *converter;
	SluiceBatch *batch;
} ReadRemote;

/* ------------------------------------------------------------------ set-up */

static void
connect_and_describe(SluiceNode *node, ReadRemote *self)
{
	self->remote = remote_pool_borrow(node);
	remote_select_describe(self->select, node, self->remote);
}

/* A check does not connect, and neither does a replay that is given the columns. */
static void
read_remote_resolve(SluiceNode *node)
{
	ReadRemote *self = node->state = palloc0(sizeof(ReadRemote));
	const char *definition = sluice_option(node, "columns")->text;

	self->select = remote_select_create(node);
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

	self->nfields = nfields;
	initStringInfo(&self->text);
	self->fields = palloc((Size) SLUICE_BATCH_ROWS * nfields * sizeof(FieldText));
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
	remote_select_columns(self->select, node->outputs[0].columns);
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
		remote_pool_discard(self->remote);
}

/* -------------------------------------------------------------------- rows */

/* Gather the text of a batch of rows, and return how many. */
static int
receive_rows(ReadRemote *self, bool *more)
{
	FieldText *field = self->fields;
	const PGresult *row = NULL;
	const char *next;
	int nrows = 0;

	resetStringInfo(&self->text);
	while (nrows < SLUICE_BATCH_ROWS && self->text.len < SLUICE_BATCH_BYTES &&
		   (row = remote_next_row(self->remote)) != NULL)
	{
		if (PQnfields(row) != self->nfields)
			elog(ERROR, "server \"%s\" sent %d columns instead of %d", self->remote->server, PQnfields(row),
				 self->nfields);
		for (int i = 0; i < self->nfields; i++, field++)
		{
			field->length = PQgetlength(row, 0, i);
			if (field->length > 0)
				appendBinaryStringInfoNT(&self->text, PQgetvalue(row, 0, i), field->length);
			else if (PQgetisnull(row, 0, i))
				field->length = -1;
		}
		nrows++;
	}
	*more = row != NULL;
	pg_verify_mbstr(self->remote->in_utf8 ? PG_UTF8 : GetDatabaseEncoding(), self->text.data, self->text.len, false);

	/* Only now has the text stopped moving. */
	next = self->text.data;
	for (FieldText *placed = self->fields; placed < field; placed++)
	{
		*placed = placed->length < 0 ? (FieldText){0} : (FieldText){next, placed->length};
		next += placed->length;
	}
	return nrows;
}

/* A copy of the fields in the database's encoding.  A row that has none gets an error. */
static FieldText *
transcode_rows(SluiceNode *node, ReadRemote *self, int nrows)
{
	TupleDesc columns = node->outputs[0].columns;
	FieldText *fields = palloc0((Size) nrows * self->nfields * sizeof(FieldText));

	for (int row = 0; row < nrows; row++)
	{
		for (int column = 0; column < columns->natts && self->errors[row] == NULL; column++)
		{
			Size at = (Size) row * self->nfields + column;
			bool exact = true;

			if (self->fields[at].data != NULL)
				fields[at] = utf8_to_database(self->fields[at], UNCONVERTED_JSON, &exact);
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

/* These settings, unlike the others, change how the far side's text is read. */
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

static void
reject_row(SluiceNode *node, ReadRemote *self, int row)
{
	TupleDesc columns = node->outputs[0].columns;
	StringInfo raw = makeStringInfo();

	for (int column = 0; column < columns->natts; column++)
	{
		FieldText field = self->fields[(Size) row * self->nfields + column];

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
	bool more;
	int nrows;

	if (!self->streaming)
	{
		sluice_report_progress(node, self->select->name, -1, -1);
		remote_stream(self->remote, remote_output_prepare(self->select, self->remote), self->select->args);
		self->streaming = true;
	}
	nrows = receive_rows(self, &more);
	if (self->watermark != NULL)
		nrows = remote_watermark_filter(self->watermark, self->fields, nrows);

	for (int row = 0; row < nrows; row++)
	{
		self->origin.record_no++;
		self->batch->origins[row] = self->origin;
		self->errors[row] = NULL;
	}
	convert_rows(self, self->remote->in_utf8 ? transcode_rows(node, self, nrows) : self->fields, nrows);
	deliver_rows(node, self);
	if (more)
		return SLUICE_MORE;

	remote_end_stream(self->remote);
	remote_pool_check_tables(self->remote);
	if (self->watermark != NULL)
		remote_watermark_save(self->watermark);
	remote_pool_return(node, self->remote);
	self->remote = NULL;
	return SLUICE_END_OF_DATA;
}

/* ------------------------------------------------------------------ replay */

typedef struct Mended
{
	SluiceNode *node;
	const SluiceRawRecord *records;
} Mended;

static void
split_record(void *arg, int row)
{
	const Mended *mended = arg;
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
		self->fields[(Size) row * self->nfields + column] = (FieldText){text, text ? (int) strlen(text) : 0};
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
	guard_rows(split_record, &(Mended){node, records}, count, false, self->errors);
	convert_rows(self, self->fields, count);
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
