/*
 * remote_watermark.c
 *	  A watermark whose condition the remote server applies.
 *
 * Rows are judged by their text, before they are converted.  So a rejected row counts as taken like any other, and the
 * next run does not reject it again.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "utils/builtins.h"

#include "core/columns.h"
#include "core/text.h"
#include "operators/remote/read_remote.h"
#include "operators/watermark/watermark.h"

struct RemoteWatermark
{
	Watermark *watermark;
	Converter *converter; /* for the column that grows */
	int nfields;
	List *identity;	  /* the fields that may tell rows apart */
	List *repeatable; /* those that are the same whenever their row is read */
	const FieldText *batch;
};

/* Return the positions of the primary key of the table that is read, or NIL. */
static List *
primary_key(const RemoteSelect *select, RemoteConnection *remote)
{
	List *names = select->table ? remote->server.driver->primary_key(remote, select) : NIL;
	List *key = NIL;
	ListCell *cell;

	foreach(cell, names)
		key = lappend_int(key, remote_select_find(select, lfirst(cell)));
	return key;
}

/* Return the positions of a key of the watermark column's table, if that column and the fields have all of it. */
static List *
key_in_result(const RemoteSelect *select, RemoteConnection *remote, int position)
{
	Oid table = select->columns[position].table;
	List *fetched = lappend_int(list_copy(select->fields), position);
	List *numbers = NIL;
	List *key;
	ListCell *cell;

	foreach(cell, fetched)
	{
		const RemoteColumn *column = &select->columns[lfirst_int(cell)];

		numbers = lappend_int(numbers, column->table == table ? column->number : InvalidAttrNumber);
	}
	key = source_table_key(remote, table, numbers);
	foreach(cell, key)
		lfirst_int(cell) = list_nth_int(fetched, lfirst_int(cell));
	return key;
}

/* Return the field that carries a column, and have the column fetched if it was not yet. */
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

	foreach(cell, select->stable_args)
		name = psprintf("%s %s", name, lfirst(cell) ? quote_literal_cstr(lfirst(cell)) : "NULL");
	return name;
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
 * Choose the columns that tell rows apart, and return whether a key is among them. The watermark gets the
 * growing value, and then a hash of each column that may serve: those of the table's primary key, or else all.
 */
static bool
choose_identity(RemoteWatermark *self, WatermarkSource *source, RemoteSelect *select, RemoteConnection *remote,
				int position)
{
	Oid table = select->columns[position].table;
	List *candidates = primary_key(select, remote);
	List *key = candidates != NIL ? candidates : key_in_result(select, remote, position);
	List *volatile_columns = candidates != NIL ? NIL : remote->server.driver->volatile_columns(remote, select);
	ListCell *cell;

	foreach(cell, select->fields)
		if (text_position_in(column_name(select->offered, lfirst_int(cell)), volatile_columns) < 0)
			self->repeatable = lappend_int(self->repeatable, foreach_current_index(cell));
	if (candidates == NIL)
		candidates = list_copy(select->fields);
	source->columns = CreateTemplateTupleDesc(1 + list_length(candidates));
	foreach(cell, candidates)
	{
		int candidate = lfirst_int(cell);
		char *column = pstrdup(column_name(select->offered, candidate));
		bool follows_from_key = key != NIL && select->columns[candidate].table == table;
		bool needed =
			list_member_int(key, candidate) || (!follows_from_key && text_position_in(column, volatile_columns) < 0);

		if (columns_find(select->offered, column) != candidate)
			column = psprintf("\"column %d\"", candidate + 1);
		TupleDescInitEntry(source->columns, (AttrNumber) (foreach_current_index(cell) + 2), column, INT8OID, -1, 0);
		if (needed)
			source->identity = lappend(source->identity, column);
		self->identity = lappend_int(self->identity, fetch_column(select, candidate));
	}
	source->is_key = list_length(key) == 1 && linitial_int(key) == position;
	return key != NIL;
}

/*
 * Add what the watermark needs to the select's fields, and set its bound. Returns NULL if the node has no
 * watermark.
 */
RemoteWatermark *
remote_watermark_begin(SluiceNode *node, RemoteSelect *select, RemoteConnection *remote)
{
	const RemoteDriver *driver = remote->server.driver;
	const char *name = watermark_column(node);
	WatermarkSource source = {.name = source_name(select), .hash_row = hash_row};
	RemoteWatermark *self;
	TupleDesc growing;
	WatermarkType info;
	int position;
	int field;

	if (name == NULL)
		return NULL;
	node->current_option = "watermark";
	position = remote_select_find(select, name);
	info = watermark_check_type(node, TupleDescAttr(select->offered, position)->atttypid);

	driver->trace_columns(remote, select, position);
	source.arg = self = palloc0(sizeof(RemoteWatermark));
	source.keyed = choose_identity(self, &source, select, remote, position);
	if (source.keyed)
		source.horizon = horizon_of_remote(&info);
	TupleDescInitEntry(source.columns, 1, "watermark: value", info.column_type, -1, 0);
	source.table = source_table_read(remote, select->columns[position].table, select->columns[position].number);
	if (node->saves_state)
		source.open = driver->open_transactions(remote, source.table != NULL && source_table_caches(source.table));
	field = fetch_column(select, position);
	self->nfields = list_length(select->fields);
	self->watermark = watermark_begin(node, &source);
	if (watermark_bound(self->watermark).set)
		select->bound = mark_text(&info, watermark_bound(self->watermark));
	select->bound_type = info.type;
	select->bound_column = position;

	growing = CreateTemplateTupleDesc(1);
	TupleDescCopyEntry(growing, 1, source.columns, 1);
	self->converter = remote_converter(growing, select->name, &field, self->nfields);
	return self;
}

/* Remove the rows that earlier runs took from the batch. */
void
remote_watermark_filter(RemoteWatermark *self, RemoteBatch *batch)
{
	FieldText *fields = batch->fields;
	int nrows = batch->nrows;
	Datum *growing_values = palloc(nrows * sizeof(Datum));
	bool *growing_nulls = palloc(nrows * sizeof(bool));
	SluiceError **errors = palloc0(nrows * sizeof(SluiceError *));
	Datum *values = palloc((1 + list_length(self->identity)) * sizeof(Datum));
	bool *nulls = palloc((1 + list_length(self->identity)) * sizeof(bool));
	bool *admitted = palloc(nrows * sizeof(bool));
	int kept = 0;

	self->batch = fields;
	converter_convert(self->converter, fields, nrows, growing_values, growing_nulls, errors);
	for (int row = 0; row < nrows; row++)
	{
		const FieldText *record = fields + (Size) row * self->nfields;
		ListCell *cell;

		if (errors[row] != NULL)
			ereport(ERROR, errcode(errors[row]->sqlerrcode),
					errmsg("could not read the watermark: %s", errors[row]->message));
		values[0] = growing_values[row];
		nulls[0] = growing_nulls[row];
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
	batch->nrows = kept;
}

void
remote_watermark_save(RemoteWatermark *self)
{
	watermark_save(self->watermark);
}
