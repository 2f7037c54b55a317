/*
 * read_remote_watermark.c
 *	  A watermark whose condition the far side applies.
 *
 * Rows are judged by their text, before they are converted.  So a rejected row
 * counts as taken like any other, and the next run does not reject it again.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/columns.h"
#include "core/text.h"
#include "operators/read_remote.h"
#include "operators/watermark.h"
#include "values/converter.h"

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
