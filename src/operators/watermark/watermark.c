/*
 * watermark.c
 *	  Tell the rows of a source that are new from those that earlier runs took.
 *
 * This file keeps the state between runs: the floor, and the rows that have been delivered from there up.  It knows
 * nothing of where the rows come from.  See the README.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "utils/builtins.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "operators/watermark/watermark_internal.h"

/* A row with the highest value, by which watermark_restart.c recognizes the table. */
typedef struct TopRow
{
	Mark value;
	int64 hash;
	int64 rows; /* with that value */
} TopRow;

struct Watermark
{
	SluiceNode *node;
	WatermarkSource source;
	WatermarkType info;
	bool looks_back;
	List *identity; /* positions of columns */

	/* What the previous run left. */
	Mark floor;
	RowSet *delivered;
	List *delivered_identity; /* by which it told rows apart */
	bool has_counted;
	CountedRows counted; /* its rows are counted down as they are read again */
	TopRow old_top;
	Jsonb *old_table;

	Mark bound;
	bool has_horizon;
	Mark horizon;
	Mark ceiling; /* the horizon of the sequence or the clock alone */
	Jsonb *horizon_memory;
	Jsonb *pending;

	TopRow top;
	int top_position; /* in the current batch, until its hash is known; or -1 */
	int64 old_top_rows;
	bool old_top_found;
	int64 unknown_rows;		/* admitted, although they lie among those that the last run remembered */
	int64 unknown_top_rows; /* of those, the ones with its highest value */
	RowSet *ties;			/* the rows at the highest value, while that is below the horizon */
	RowSet *unsettled;		/* those from the horizon up, and those with no finite value */
};

/* Check the options, and return the name that "watermark" gives, or NULL. */
const char *
watermark_column(SluiceNode *node)
{
	const char *column = sluice_option(node, "watermark")->text;

	if (column == NULL && sluice_option(node, "lookback")->given)
	{
		node->current_option = "lookback";
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("lookback needs a watermark"));
	}
	return column;
}

/* Check that a column of this type can be a watermark, with the node's lookback. */
WatermarkType
watermark_check_type(SluiceNode *node, Oid type)
{
	const char *lookback = sluice_option(node, "lookback")->text;
	WatermarkType info;

	node->current_option = "watermark";
	info = watermark_type_of(type);
	node->current_option = "lookback";
	if (lookback != NULL)
		parse_lookback(&info, lookback);
	node->current_option = NULL;
	return info;
}

static void
refuse_state(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the saved watermark no longer fits its source"), errdetail_internal("%s", reason),
			errhint("Run the graph with mode => 'full'."));
}

static char *
describe_column(const Watermark *watermark)
{
	return psprintf("%s %s", quote_identifier(sluice_option(watermark->node, "watermark")->text),
					format_type_be(watermark->info.type));
}

/* Raise an error if "detail", the sign of a restart, is not NULL. */
static void
refuse_restart(const Watermark *watermark, const char *detail)
{
	if (detail != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("watermark column \"%s\" has started again from a lower value",
					   sluice_option(watermark->node, "watermark")->text),
				errdetail_internal("%s", detail), errhint("Run the graph with mode => 'full'."));
}

static int64
load_integer(Jsonb *object, const char *key)
{
	Jsonb *field = object ? doc_field(object, key) : NULL;

	return field ? pg_strtoint64(doc_text(field)) : 0;
}

/* Save an integer as a string, because a client's JSON parser may round a number of 64 bits. */
static Jsonb *
save_integer(Jsonb *object, const char *key, int64 value)
{
	return doc_with(object, key, doc_string(psprintf(INT64_FORMAT, value)));
}

static List *
positions_of(const Watermark *watermark, List *names)
{
	List *positions = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		int column = columns_find(watermark->source.columns, lfirst(cell));

		if (column < 0)
			refuse_state(psprintf("It tells rows apart by the column \"%s\", which is gone.", (char *) lfirst(cell)));
		positions = lappend_int(positions, column);
	}
	return positions;
}

/*
 * Load the rows that the last run remembered. They go on being told apart by the same columns, although the
 * source may have gained some, unless a subset of those columns will now do.
 */
static void
load_rows(Watermark *watermark, Jsonb *state)
{
	WatermarkSource *source = &watermark->source;
	Jsonb *identity = doc_field(state, "identity");
	Jsonb *seen = doc_field(state, "seen");
	Jsonb *counted = doc_field(state, "forgotten");
	List *names = NIL;
	ListCell *cell;

	if (seen == NULL)
		refuse_state("It was saved with a lookback, so it does not remember which rows were read last.");
	source->serial = identity == NULL;
	if (identity != NULL)
		foreach(cell, doc_elements(identity))
			names = lappend(names, doc_text(lfirst(cell)));
	watermark->delivered_identity = positions_of(watermark, names);
	if (list_difference_int(positions_of(watermark, source->identity), watermark->delivered_identity) != NIL)
	{
		source->identity = names;
		source->keyed = false;
	}
	watermark->delivered = row_set_load(source->serial, doc_text(seen));
	watermark->counted = (CountedRows){load_integer(counted, "cut"), load_integer(counted, "rows")};
	watermark->has_counted = counted != NULL;
}

static void
load_state(Watermark *watermark, Jsonb *state)
{
	const char *column = doc_text(doc_field(state, "column"));
	Jsonb *top = doc_field(state, "top");

	if (strcmp(column, describe_column(watermark)) != 0)
		refuse_state(psprintf("Its column was %s, and is now %s.", column, describe_column(watermark)));
	watermark->floor = mark_load(&watermark->info, state, "floor");
	watermark->horizon_memory = doc_field(state, "horizon");
	watermark->pending = doc_field(state, "pending");
	watermark->old_top =
		(TopRow){mark_load(&watermark->info, top, "value"), load_integer(top, "hash"), load_integer(top, "rows")};
	watermark->old_table = doc_field(state, "table");
	if (!watermark->looks_back)
		load_rows(watermark, state);
}

/* Fail if the column's sequence has gone back. */
static void
check_sequence(const Watermark *watermark)
{
	const WatermarkType *info = &watermark->info;
	Mark reached = watermark->looks_back || !watermark->old_top.value.set ? watermark->bound : watermark->old_top.value;
	Jsonb *saved = watermark->old_table;

	/* With no facts about the table, the horizon still tells a value that its sequence once had. */
	if (saved == NULL && watermark->source.horizon != NULL && horizon_suffices(watermark->source.horizon))
		saved = mark_save(info, NULL, "position", watermark->floor);
	if (saved != NULL && watermark->source.table != NULL)
		refuse_restart(watermark, restart_of_sequence(watermark->source.table, saved, info, reached));
}

/* Might a transaction that the snapshot does not see commit a row below the highest that it does see? */
static bool
others_may_commit(const OpenTransactions *open)
{
	return open != NULL && (open->running != NIL || open->prepared != NIL || !open->none_ended);
}

/* Take the lower of the two horizons that watermark_horizon.c offers, but none below the floor. */
static void
find_horizon(Watermark *watermark)
{
	const WatermarkType *info = &watermark->info;
	const WatermarkSource *source = &watermark->source;

	if (source->horizon != NULL)
	{
		watermark->horizon = watermark->ceiling = horizon_settle(source->horizon, &watermark->horizon_memory);
		watermark->has_horizon = true;
	}
	if (others_may_commit(source->open))
	{
		Mark settled = pending_settle(info, source->open, &watermark->pending);

		watermark->horizon = watermark->has_horizon ? mark_lower(info, watermark->horizon, settled) : settled;
		watermark->has_horizon = true;
	}
	watermark->horizon = mark_higher(info, watermark->horizon, watermark->floor);
}

/* Load the state of this source. Call it with the snapshot in which the rows will be read. */
Watermark *
watermark_begin(SluiceNode *node, const WatermarkSource *source)
{
	Watermark *watermark = palloc0(sizeof(Watermark));
	const WatermarkType *info = &watermark->info;
	const char *lookback = sluice_option(node, "lookback")->text;
	Jsonb *states = sluice_get_state(node);
	Jsonb *state = states ? doc_field(states, source->name) : NULL;

	watermark->node = node;
	watermark->source = *source;
	watermark->info = watermark_type_of(TupleDescAttr(source->columns, source->column)->atttypid);
	watermark->looks_back = lookback != NULL;
	watermark->top_position = -1;
	if (state != NULL)
		load_state(watermark, state);
	watermark->identity = positions_of(watermark, watermark->source.identity);
	watermark->bound =
		lookback ? mark_subtract(info, watermark->floor, parse_lookback(info, lookback)) : watermark->floor;
	check_sequence(watermark);
	find_horizon(watermark);
	watermark->ties = row_set_create(watermark->source.serial);
	watermark->unsettled = row_set_create(watermark->source.serial);
	return watermark;
}

Mark
watermark_bound(const Watermark *watermark)
{
	return watermark->bound;
}

static uint64
hash_column(const Watermark *watermark, int column, const Datum *values, const bool *nulls, uint64 seed)
{
	return watermark_hash(TupleDescAttr(watermark->source.columns, column)->atttypid, values[column], nulls[column],
						  seed);
}

/* Return the number by which a row is remembered. These are stored, so the hash must never change. */
static int64
row_key(const Watermark *watermark, List *identity, Mark mark, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;
	ListCell *cell;

	if (watermark->source.serial)
		return DatumGetInt64(mark.value);
	if (mark.set && watermark->info.type != NUMERICOID)
		hash = watermark->info.type == DATEOID ? DatumGetInt32(mark.value) : DatumGetInt64(mark.value);
	else
		hash = hash_column(watermark, watermark->source.column, values, nulls, 0);
	hash = hash_bytes_extended((unsigned char *) &hash, sizeof(hash), 0);
	foreach(cell, identity)
		hash = hash_column(watermark, lfirst_int(cell), values, nulls, hash);
	return (int64) hash;
}

/* Might a row with this value still commit? */
static bool
is_unsettled(const Watermark *watermark, Mark mark)
{
	return watermark->has_horizon && mark_compare(&watermark->info, mark, watermark->horizon) >= 0;
}

static void
raise_top(Watermark *watermark, Mark mark, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(watermark->node->context);

	if (watermark->top.value.set && watermark->info.type == NUMERICOID)
		pfree(DatumGetPointer(watermark->top.value.value));
	watermark->top = (TopRow){.value = mark_copy(&watermark->info, mark)};
	watermark->top_position = row;
	row_set_clear(watermark->ties);
	MemoryContextSwitchTo(caller);
}

static int64
hash_row(const Watermark *watermark, int row)
{
	return (int64) watermark->source.hash_row(watermark->source.arg, row);
}

/* Did an earlier run deliver the row?  "key" is the one that this run remembers it by. */
static bool
was_delivered(Watermark *watermark, Mark mark, int64 key, const Datum *values, const bool *nulls)
{
	if (watermark->delivered == NULL)
		return false;
	if (watermark->has_counted && mark.set && mark_rank(&watermark->info, mark) < watermark->counted.cut)
	{
		if (--watermark->counted.rows < 0)
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a row has arrived among more than the %d rows that a watermark can remember", ROW_SET_LIMIT),
				errdetail(
					"The last run could only count the rows with the lowest values. There are now more of them, and sluice cannot tell which are new."),
				errhint(
					"Run the graph with mode => 'full'. To prevent this, end long transactions, choose a column with fewer ties, or give \"lookback\"."));
		return true;
	}
	if (!equal(watermark->identity, watermark->delivered_identity))
		key = row_key(watermark, watermark->delivered_identity, mark, values, nulls);
	return row_set_take(watermark->delivered, key);
}

/* Return whether a row is to be delivered. "row" is its position in the batch, for hash_row(). */
bool
watermark_admits(Watermark *watermark, int row, const Datum *values, const bool *nulls)
{
	const WatermarkType *info = &watermark->info;
	int column = watermark->source.column;
	Mark mark = mark_from_datum(info, values[column], nulls[column]);
	int order = mark_compare(info, mark, watermark->top.value);
	int64 key;

	if (order > 0)
		raise_top(watermark, mark, row);
	if (order >= 0)
		watermark->top.rows++;
	if (mark.set && mark_compare(info, mark, watermark->old_top.value) == 0)
	{
		watermark->old_top_rows++;
		watermark->old_top_found = watermark->old_top_found || hash_row(watermark, row) == watermark->old_top.hash;
	}
	if (watermark->looks_back)
		return true;

	key = row_key(watermark, watermark->identity, mark, values, nulls);
	if (!mark.set || is_unsettled(watermark, mark))
		row_set_add(watermark->unsettled, key, mark.set ? mark_rank(info, mark) : ROW_SET_UNRANKED);
	else if (order >= 0)
		row_set_add(watermark->ties, key, ROW_SET_UNRANKED);
	if (was_delivered(watermark, mark, key, values, nulls))
		return false;
	if (!mark.set || mark_compare(info, mark, watermark->old_top.value) <= 0)
		watermark->unknown_rows++;
	if (mark.set && mark_compare(info, mark, watermark->old_top.value) == 0)
		watermark->unknown_top_rows++;
	return true;
}

/*
 * Call this while hash_row() can still reach the batch. In an ascending source every row is the highest for a
 * moment, so only the last such row of a batch is hashed.
 */
void
watermark_end_batch(Watermark *watermark)
{
	if (watermark->top_position >= 0)
		watermark->top.hash = hash_row(watermark, watermark->top_position);
	watermark->top_position = -1;
}

static void
refuse_changed_row(const char *detail, const char *remedy)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("a row has changed since it was appended, and cannot be told from a new one"),
		errdetail_internal("%s", detail),
		errhint("Write with \"mode\": \"upsert\" or \"skip\", or %s and make a full run with \"on_full\": \"replace\".",
				remedy));
}

/*
 * A change to a column that tells rows apart looks as if one row had gone and another
 * had come with its value.  Unless that can be what happened, the run has doubled it.
 */
static void
check_updates(const Watermark *watermark, const RestartEvidence *evidence)
{
	const WatermarkSource *source = &watermark->source;

	if (source->serial || !watermark->node->increments.feeds_append || watermark->unknown_rows == 0 ||
		watermark->delivered == NULL || !row_set_has_untaken(watermark->delivered))
		return;
	if (source->is_key && watermark->unknown_top_rows > Max(0, watermark->old_top_rows - watermark->old_top.rows))
		refuse_changed_row(
			"The query now gives other values for the row that had the highest watermark in the last run.",
			"join and compute in later nodes");
	if (!source->keyed &&
		(source->table == NULL || watermark->old_table == NULL ||
		 !source_table_inserted(source->table, watermark->old_table, evidence, watermark->unknown_rows)))
		refuse_changed_row("The source has no key, and the row's watermark has not risen.",
						   "give the source a primary key");
}

/* Fail if the rows that were read show a restart of the column, or an update that would be appended twice. */
static void
check_rows(const Watermark *watermark)
{
	RestartEvidence evidence = {
		.info = &watermark->info,
		.bound = watermark->bound,
		.looks_back = watermark->looks_back,
		.top = watermark->old_top.value,
		.highest = watermark->top.value,
	};

	if (watermark->old_top_found)
		evidence.top_status = watermark->old_top_rows > watermark->old_top.rows ? TOP_ROW_TIED : TOP_ROW_KEPT;
	else
		evidence.top_status = watermark->old_top_rows > 0 ? TOP_ROW_REPLACED : TOP_ROW_GONE;
	if (watermark->source.table != NULL && watermark->old_table != NULL)
		refuse_restart(watermark, restart_of_rows(watermark->source.table, watermark->old_table, &evidence));
	check_updates(watermark, &evidence);
}

/* Save what the next run needs to notice a restart. */
static Jsonb *
save_table(const Watermark *watermark, Jsonb *state)
{
	const WatermarkType *info = &watermark->info;
	const TopRow *top =
		mark_compare(info, watermark->top.value, watermark->old_top.value) >= 0 ? &watermark->top : &watermark->old_top;

	if (watermark->source.table == NULL)
		return state;
	if (top->value.set)
		state = doc_with(state, "top",
						 save_integer(save_integer(mark_save(info, NULL, "value", top->value), "hash", top->hash),
									  "rows", top->rows));
	return doc_with(state, "table",
					source_table_save(watermark->source.table, watermark->old_table, watermark->top.value.set));
}

static Jsonb *
save_rows(Watermark *watermark, Jsonb *state)
{
	List *names = NIL;
	const char *seen;
	CountedRows counted;
	ListCell *cell;

	row_set_add_all(watermark->unsettled, watermark->ties);
	seen = row_set_save(watermark->unsettled);
	if (seen == NULL)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a watermark cannot remember more than %d rows", ROW_SET_LIMIT),
			errdetail("To deliver each row once, it must remember all rows that have the highest value or NULL."),
			errhint("Choose a column with fewer ties, or give \"lookback\" and write with \"upsert\" or \"skip\"."));
	state = doc_with(state, "seen", doc_string(seen));
	counted = row_set_counted(watermark->unsettled);
	if (counted.rows > 0)
		state =
			doc_with(state, "forgotten", save_integer(save_integer(NULL, "cut", counted.cut), "rows", counted.rows));
	if (watermark->source.serial)
		return state;
	foreach(cell, watermark->source.identity)
		names = lappend(names, doc_string(lfirst(cell)));
	return doc_with(state, "identity", doc_array(names));
}

/* Call this after the last row. It raises an error if the column turns out to have started again. */
void
watermark_save(Watermark *watermark)
{
	SluiceNode *node = watermark->node;
	const WatermarkSource *source = &watermark->source;
	const WatermarkType *info = &watermark->info;
	Mark highest = mark_higher(info, watermark->top.value, watermark->old_top.value);
	Mark floor = highest;
	Jsonb *state;

	check_rows(watermark);
	if (!node->saves_state)
		return;

	/* Below the horizon of a default no more ties can come, so too many need not be remembered. */
	if (is_unsettled(watermark, highest) ||
		(source->horizon != NULL && horizon_is_default(source->horizon) && row_set_overflowed(watermark->ties)))
	{
		floor = watermark->horizon;
		row_set_clear(watermark->ties);
	}

	state = doc_with(NULL, "column", doc_string(describe_column(watermark)));
	state = mark_save(info, state, "floor", mark_higher(info, floor, watermark->floor));
	if (watermark->horizon_memory != NULL)
		state = doc_with(state, "horizon", watermark->horizon_memory);

	/* A transaction that is open now may be in a zone whose clock is behind the highest value. */
	if (others_may_commit(source->open))
		state = doc_with(state, "pending",
						 pending_add(info, source->open, watermark->pending,
									 source->horizon ? mark_lower(info, highest, watermark->ceiling) : highest));
	state = save_table(watermark, state);
	if (!watermark->looks_back)
		state = save_rows(watermark, state);
	sluice_set_state(node, doc_with(sluice_get_state(node), source->name, state));
}
