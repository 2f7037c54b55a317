/*
 * read_remote.c
 *	  The operator that produces the rows of a table or query on another server.
 *
 * Values travel as text and go through the same converters as a file's.  A row
 * that does not fit is rejected as a JSON object of those texts.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "core/batch.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/identity.h"
#include "core/text.h"
#include "operators/registry.h"
#include "operators/remote/read_remote.h"
#include "operators/watermark/watermark.h"
#include "streams/encoding.h"
#include "values/converter.h"

/* MERGED read_remote.c */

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

/* MERGED read_remote_watermark.c: A watermark whose condition the far side applies.
 *
 * Rows are judged by their text, before they are converted.  So a rejected row
 * counts as taken like any other, and the next run does not reject it again. */

struct RemoteWatermark
{
	Watermark *watermark;
	Converter *converter; /* for the column that grows */
	int nfields;
	List *identity;	  /* the fields that may tell rows apart */
	List *repeatable; /* those that are the same whenever their row is read */
	const FieldText *batch;
};

/* For each column of the view $1, the column of that name which the view reads, if there is just one. */
#define COLUMNS_BEHIND_VIEW                                                                                                            \
	"SELECT own.attnum, pg_catalog.min(base.attrelid::pg_catalog.int8), pg_catalog.min(base.attnum) FROM pg_catalog.pg_attribute own " \
	"JOIN pg_catalog.pg_rewrite r ON ev_class = own.attrelid AND ev_type = '1' "                                                       \
	"JOIN pg_catalog.pg_class v ON v.oid = ev_class AND relkind = 'v' "                                                                \
	"JOIN pg_catalog.pg_depend ON classid = r.tableoid AND objid = r.oid AND refclassid = v.tableoid "                                 \
	"JOIN pg_catalog.pg_attribute base ON (base.attrelid, base.attnum, base.attname) = (refobjid, refobjsubid, own.attname) "          \
	"WHERE own.attrelid = $1 AND base.attrelid <> own.attrelid GROUP BY own.attnum HAVING pg_catalog.count(*) = 1"

/* The far side traces a column only as far as a view.  Follow those of this relation further, down to tables. */
static void
look_behind_view(RemoteSelect *select, Remote *remote, Oid view)
{
	const PGresult *result = remote_query(remote, COLUMNS_BEHIND_VIEW, list_make1(psprintf("%u", view)));
	List *reached = NIL;
	ListCell *cell;

	check_stack_depth();
	for (int row = 0; row < PQntuples(result); row++)
		for (RemoteColumn *column = select->columns; column < select->columns + select->offered->natts; column++)
			if (column->table == view && column->number == pg_strtoint32(PQgetvalue(result, row, 0)))
			{
				column->table = atooid(PQgetvalue(result, row, 1));
				column->number = pg_strtoint32(PQgetvalue(result, row, 2));
				reached = list_append_unique_oid(reached, column->table);
			}
	foreach(cell, reached)
		look_behind_view(select, remote, lfirst_oid(cell));
}

/* The positions of the table's primary key, if the user may read it. */
static List *
primary_key(const RemoteSelect *select, Remote *remote)
{
	const PGresult *result;
	List *key = NIL;

	if (select->table == NULL)
		return NIL;
	result = remote_query(remote,
						  "SELECT attname FROM pg_catalog.pg_constraint "
						  "JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) "
						  "WHERE contype = 'p' AND conrelid = $1::pg_catalog.regclass "
						  "AND pg_catalog.has_table_privilege(conrelid, 'SELECT') ORDER BY attnum",
						  list_make1(select->table));
	for (int row = 0; row < PQntuples(result); row++)
		key = lappend_int(key, remote_select_find(select, PQgetvalue(result, row, 0)));
	return key;
}

/* The same for any key of the watermark column's table, if the result and that column have all of it. */
static List *
key_in_result(const RemoteSelect *select, Remote *remote, int position)
{
	Oid table = select->columns[position].table;
	List *fetched = lappend_int(list_copy(select->fields), position);
	ListCell *key;

	foreach(key, source_table_keys(remote, table))
	{
		List *positions = NIL;
		ListCell *number;
		ListCell *cell;

		foreach(number, (List *) lfirst(key))
			foreach(cell, fetched)
			{
				const RemoteColumn *column = &select->columns[lfirst_int(cell)];

				if (column->table == table && column->number == lfirst_int(number))
				{
					positions = lappend_int(positions, lfirst_int(cell));
					break;
				}
			}
		if (list_length(positions) == list_length(lfirst(key)))
			return positions;
	}
	return NIL;
}

/* The field that carries a column, which is fetched if it was not yet. */
static int
fetch_column(RemoteSelect *select, int position)
{
	ListCell *cell;

	foreach(cell, select->fields)
		if (lfirst_int(cell) == position)
			return foreach_current_index(cell);
	select->fields = lappend_int(select->fields, position);
	return list_length(select->fields) - 1;
}

/* Each table, and each set of arguments, has a watermark of its own. */
static char *
source_name(const RemoteSelect *select)
{
	char *name = pstrdup(select->name);
	ListCell *cell;

	foreach(cell, select->lasting_args)
		name = psprintf("%s %s", name, lfirst(cell) ? quote_literal_cstr(lfirst(cell)) : "NULL");
	return name;
}

static void
push_bound(RemoteSelect *select, int position, const Scale *scale, Mark bound)
{
	const char *column = remote_select_alias(position);
	const char *type = format_type_be(scale->type);

	if (!bound.set)
		return;
	select->args = lappend(select->args, scale_text(scale, bound));
	select->where =
		psprintf("%s OPERATOR(pg_catalog.>=) $%d::%s OR %s IS NULL", column, list_length(select->args), type, column);
	if (scale->type != INT8OID)
		select->where = psprintf("%s OR %s OPERATOR(pg_catalog.=) '-infinity'::%s", select->where, column,
								 scale->type == NUMERICOID ? "pg_catalog.float8" : type);
}

static uint64
hash_text(FieldText text, uint64 seed)
{
	return text.data ? hash_bytes_extended((const unsigned char *) text.data, text.length, seed) : seed;
}

static uint64
hash_row(void *arg, int row)
{
	const RemoteWatermark *self = arg;
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, self->repeatable)
		hash = hash_text(self->batch[(Size) row * self->nfields + lfirst_int(cell)], hash + 1);
	return hash;
}

/*
 * The watermark sees the value, then a hash for each column that may tell rows apart:
 * those of the table's primary key, or else all.  Of these it uses the ones that are
 * needed.  Returns whether a key is among them.
 */
static bool
choose_identity(RemoteWatermark *self, WatermarkSource *source, RemoteSelect *select, Remote *remote, int position)
{
	Oid table = select->columns[position].table;
	List *candidates = primary_key(select, remote);
	List *key = candidates != NIL ? candidates : key_in_result(select, remote, position);
	List *changing = candidates != NIL ? NIL : remote_changing_columns(select, remote);
	ListCell *cell;

	foreach(cell, select->fields)
		if (text_position_in(column_name(select->offered, lfirst_int(cell)), changing) < 0)
			self->repeatable = lappend_int(self->repeatable, foreach_current_index(cell));
	if (candidates == NIL)
		candidates = list_copy(select->fields);
	source->columns = CreateTemplateTupleDesc(1 + list_length(candidates));
	foreach(cell, candidates)
	{
		int candidate = lfirst_int(cell);
		char *column = pstrdup(column_name(select->offered, candidate));
		bool follows_from_key = key != NIL && select->columns[candidate].table == table;
		bool needed = list_member_int(key, candidate) || (!follows_from_key && text_position_in(column, changing) < 0);

		if (columns_find(select->offered, column) != candidate)
			column = remote_select_alias(candidate);
		TupleDescInitEntry(source->columns, (AttrNumber) (foreach_current_index(cell) + 2), column, INT8OID, -1, 0);
		if (needed)
			source->identity = lappend(source->identity, column);
		self->identity = lappend_int(self->identity, fetch_column(select, candidate));
	}
	source->is_key = list_length(key) == 1 && linitial_int(key) == position;
	return key != NIL;
}

RemoteWatermark *
remote_watermark_begin(SluiceNode *node, RemoteSelect *select, Remote *remote)
{
	const char *name = watermark_column(node);
	WatermarkSource source = {.name = source_name(select), .hash_row = hash_row};
	RemoteWatermark *self;
	TupleDesc growing;
	Scale scale;
	int position;
	int field;

	if (name == NULL)
		return NULL;
	node->current_option = "watermark";
	position = remote_select_find(select, name);
	scale = watermark_check_type(node, TupleDescAttr(select->offered, position)->atttypid);

	look_behind_view(select, remote, select->columns[position].table);
	source.arg = self = palloc0(sizeof(RemoteWatermark));
	source.keyed = choose_identity(self, &source, select, remote, position);
	if (source.keyed)
		source.horizon = horizon_of_remote(&scale);
	TupleDescInitEntry(source.columns, 1, "watermark: value", scale.column_type, -1, 0);
	source.table = source_table_read(remote, select->columns[position].table, select->columns[position].number);
	if (node->saves_state)
		source.open =
			remote_pool_open_transactions(node, remote, source.table != NULL && source_table_caches(source.table));
	field = fetch_column(select, position);
	self->nfields = list_length(select->fields);
	self->watermark = watermark_begin(node, &source);
	push_bound(select, position, &scale, watermark_bound(self->watermark));

	growing = CreateTemplateTupleDesc(1);
	TupleDescCopyEntry(growing, 1, source.columns, 1);
	self->converter = remote_converter(growing, select->name, &field, self->nfields);
	return self;
}

int
remote_watermark_filter(RemoteWatermark *self, FieldText *fields, int nrows)
{
	Datum *marks = palloc(nrows * sizeof(Datum));
	bool *unmarked = palloc(nrows * sizeof(bool));
	SluiceError **errors = palloc0(nrows * sizeof(SluiceError *));
	Datum *values = palloc((1 + list_length(self->identity)) * sizeof(Datum));
	bool *nulls = palloc((1 + list_length(self->identity)) * sizeof(bool));
	bool *admitted = palloc(nrows * sizeof(bool));
	int kept = 0;

	self->batch = fields;
	converter_convert(self->converter, fields, nrows, marks, unmarked, errors);
	for (int row = 0; row < nrows; row++)
	{
		const FieldText *record = fields + (Size) row * self->nfields;
		ListCell *cell;

		if (errors[row] != NULL)
			ereport(ERROR, errcode(errors[row]->sqlerrcode),
					errmsg("could not read the watermark: %s", errors[row]->message));
		values[0] = marks[row];
		nulls[0] = unmarked[row];
		foreach(cell, self->identity)
		{
			FieldText text = record[lfirst_int(cell)];
			int column = foreach_current_index(cell) + 1;

			nulls[column] = text.data == NULL;
			values[column] = UInt64GetDatum(hash_text(text, 0));
		}
		admitted[row] = watermark_admits(self->watermark, row, values, nulls);
	}
	watermark_end_batch(self->watermark);
	for (int row = 0; row < nrows; row++)
		if (admitted[row])
			memmove(fields + (Size) kept++ * self->nfields, fields + (Size) row * self->nfields,
					self->nfields * sizeof(FieldText));
	return kept;
}

void
remote_watermark_save(RemoteWatermark *self)
{
	watermark_save(self->watermark);
}
