/*
 * watermark.c
 *	  Tell the rows of a source that are new from those that earlier runs took.
 *
 * A run saves a floor, below which no row can still appear: the highest value
 * that it read, or the horizon if that is lower.  It also saves which rows it
 * has seen at or above the floor, or with no place on the scale.  The next run
 * reads from the floor, and passes over those.  With a lookback no row is passed
 * over, so none is remembered.
 *
 * The horizon is the lowest value that a row which is yet to commit may have.
 * watermark_horizon.c derives one from a sequence or the clock, and
 * watermark_pending.c one from the open transactions; the lower counts.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "utils/builtins.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "operators/watermark/watermark.h"
#include "operators/watermark/watermark_values.h"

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
	Scale scale;
	bool looks_back;
	List *identity; /* positions of columns */

	/* What the previous run left. */
	Mark floor;
	Seen *delivered;
	List *delivered_identity; /* by which it told rows apart */
	bool has_forgotten;
	Forgotten forgotten; /* its rows are counted down as they are read again */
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
	Seen *ties;				/* the rows at the highest value, while that is below the horizon */
	Seen *unsettled;		/* those from the horizon up, and those with no place */
};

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

Scale
watermark_check_type(SluiceNode *node, Oid type)
{
	const char *lookback = sluice_option(node, "lookback")->text;
	Scale scale;

	node->current_option = "watermark";
	scale = scale_of(type);
	node->current_option = "lookback";
	if (lookback != NULL)
		scale_parse_margin(&scale, lookback);
	node->current_option = NULL;
	return scale;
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
					format_type_be(watermark->scale.type));
}

/* "sign" may be NULL. */
static void
refuse_restart(const Watermark *watermark, const char *sign)
{
	if (sign != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("watermark column \"%s\" has started again from a lower value",
					   sluice_option(watermark->node, "watermark")->text),
				errdetail_internal("%s", sign), errhint("Run the graph with mode => 'full'."));
}

static int64
load_integer(Jsonb *object, const char *key)
{
	Jsonb *field = object ? doc_field(object, key) : NULL;

	return field ? pg_strtoint64(doc_text(field)) : 0;
}

/* As a string, because a client's JSON parser may round a number of 64 bits. */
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

/* Rows go on being told apart as they were, though the source may gain columns; unless fewer of those will do. */
static void
load_rows(Watermark *watermark, Jsonb *state)
{
	WatermarkSource *source = &watermark->source;
	Jsonb *identity = doc_field(state, "identity");
	Jsonb *seen = doc_field(state, "seen");
	Jsonb *forgotten = doc_field(state, "forgotten");
	List *names = NIL;
	ListCell *cell;

	if (seen == NULL)
		refuse_state("It was saved with a lookback, and does not say which rows were read last.");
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
	watermark->delivered = seen_load(source->serial, doc_text(seen));
	watermark->forgotten = (Forgotten){load_integer(forgotten, "cut"), load_integer(forgotten, "rows")};
	watermark->has_forgotten = forgotten != NULL;
}

static void
load_state(Watermark *watermark, Jsonb *state)
{
	const char *column = doc_text(doc_field(state, "column"));
	Jsonb *top = doc_field(state, "top");

	if (strcmp(column, describe_column(watermark)) != 0)
		refuse_state(psprintf("Its column was %s, and is now %s.", column, describe_column(watermark)));
	watermark->floor = scale_load(&watermark->scale, state, "floor");
	watermark->horizon_memory = doc_field(state, "horizon");
	watermark->pending = doc_field(state, "pending");
	watermark->old_top =
		(TopRow){scale_load(&watermark->scale, top, "value"), load_integer(top, "hash"), load_integer(top, "rows")};
	watermark->old_table = doc_field(state, "table");
	if (!watermark->looks_back)
		load_rows(watermark, state);
}

static void
check_sequence(const Watermark *watermark)
{
	const Scale *scale = &watermark->scale;
	Mark reached = watermark->looks_back || !watermark->old_top.value.set ? watermark->bound : watermark->old_top.value;
	Jsonb *saved = watermark->old_table;

	/* With no facts about the table, the horizon still tells where its sequence once stood. */
	if (saved == NULL && watermark->source.horizon != NULL && horizon_suffices(watermark->source.horizon))
		saved = scale_save(scale, NULL, "position", watermark->floor);
	if (saved != NULL && watermark->source.table != NULL)
		refuse_restart(watermark, restart_of_sequence(watermark->source.table, saved, scale, reached));
}

static void
find_horizon(Watermark *watermark)
{
	const Scale *scale = &watermark->scale;
	const WatermarkSource *source = &watermark->source;

	if (source->horizon != NULL)
	{
		watermark->horizon = watermark->ceiling = horizon_settle(source->horizon, &watermark->horizon_memory);
		watermark->has_horizon = true;
	}
	if (source->open != NULL && !pending_is_quiet(source->open))
	{
		Mark settled = pending_settle(scale, source->open, &watermark->pending);

		watermark->horizon = watermark->has_horizon ? scale_lower(scale, watermark->horizon, settled) : settled;
		watermark->has_horizon = true;
	}
	watermark->horizon = scale_higher(scale, watermark->horizon, watermark->floor);
}

Watermark *
watermark_begin(SluiceNode *node, const WatermarkSource *source)
{
	Watermark *watermark = palloc0(sizeof(Watermark));
	const Scale *scale = &watermark->scale;
	const char *lookback = sluice_option(node, "lookback")->text;
	Jsonb *states = sluice_get_state(node);
	Jsonb *state = states ? doc_field(states, source->name) : NULL;

	watermark->node = node;
	watermark->source = *source;
	watermark->scale = scale_of(TupleDescAttr(source->columns, source->column)->atttypid);
	watermark->looks_back = lookback != NULL;
	watermark->top_position = -1;
	if (state != NULL)
		load_state(watermark, state);
	watermark->identity = positions_of(watermark, watermark->source.identity);
	watermark->bound =
		lookback ? scale_subtract(scale, watermark->floor, scale_parse_margin(scale, lookback)) : watermark->floor;
	check_sequence(watermark);
	find_horizon(watermark);
	watermark->ties = seen_create(watermark->source.serial);
	watermark->unsettled = seen_create(watermark->source.serial);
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

static int64
row_key(const Watermark *watermark, List *identity, Mark mark, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;
	ListCell *cell;

	if (watermark->source.serial)
		return DatumGetInt64(mark.value);
	if (mark.set && watermark->scale.type != NUMERICOID)
		hash = watermark->scale.type == DATEOID ? DatumGetInt32(mark.value) : DatumGetInt64(mark.value);
	else
		hash = hash_column(watermark, watermark->source.column, values, nulls, 0);
	hash = hash_bytes_extended((unsigned char *) &hash, sizeof(hash), 0);
	foreach(cell, identity)
		hash = hash_column(watermark, lfirst_int(cell), values, nulls, hash);
	return (int64) hash;
}

static bool
is_unsettled(const Watermark *watermark, Mark mark)
{
	return watermark->has_horizon && scale_compare(&watermark->scale, mark, watermark->horizon) >= 0;
}

static void
raise_top(Watermark *watermark, Mark mark, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(watermark->node->context);

	if (watermark->top.value.set && watermark->scale.type == NUMERICOID)
		pfree(DatumGetPointer(watermark->top.value.value));
	watermark->top = (TopRow){.value = scale_copy(&watermark->scale, mark)};
	watermark->top_position = row;
	seen_clear(watermark->ties);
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
	if (watermark->has_forgotten && mark.set && scale_rank(&watermark->scale, mark) < watermark->forgotten.cut)
	{
		if (--watermark->forgotten.rows < 0)
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a row has arrived among more than the %d rows that a watermark can remember", SEEN_LIMIT),
				errdetail("The last run could only count the lowest of its rows, and there are now more of them."),
				errhint(
					"Run the graph with mode => 'full'. To prevent this, end long transactions, choose a column with fewer ties, or give \"lookback\"."));
		return true;
	}
	if (!equal(watermark->identity, watermark->delivered_identity))
		key = row_key(watermark, watermark->delivered_identity, mark, values, nulls);
	return seen_take(watermark->delivered, key);
}

bool
watermark_admits(Watermark *watermark, int row, const Datum *values, const bool *nulls)
{
	const Scale *scale = &watermark->scale;
	int column = watermark->source.column;
	Mark mark = scale_place(scale, values[column], nulls[column]);
	int order = scale_compare(scale, mark, watermark->top.value);
	int64 key;

	if (order > 0)
		raise_top(watermark, mark, row);
	if (order >= 0)
		watermark->top.rows++;
	if (mark.set && scale_compare(scale, mark, watermark->old_top.value) == 0)
	{
		watermark->old_top_rows++;
		watermark->old_top_found = watermark->old_top_found || hash_row(watermark, row) == watermark->old_top.hash;
	}
	if (watermark->looks_back)
		return true;

	key = row_key(watermark, watermark->identity, mark, values, nulls);
	if (!mark.set || is_unsettled(watermark, mark))
		seen_add(watermark->unsettled, key, mark.set ? scale_rank(scale, mark) : SEEN_UNRANKED);
	else if (order >= 0)
		seen_add(watermark->ties, key, SEEN_UNRANKED);
	if (was_delivered(watermark, mark, key, values, nulls))
		return false;
	if (!mark.set || scale_compare(scale, mark, watermark->old_top.value) <= 0)
		watermark->unknown_rows++;
	if (mark.set && scale_compare(scale, mark, watermark->old_top.value) == 0)
		watermark->unknown_top_rows++;
	return true;
}

/* In an ascending source every row is the highest for a moment, so only the last of a batch is hashed. */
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

	if (source->serial || !watermark->node->feeds_append || watermark->unknown_rows == 0 ||
		watermark->delivered == NULL || !seen_has_untaken(watermark->delivered))
		return;
	if (source->is_key && watermark->unknown_top_rows > Max(0, watermark->old_top_rows - watermark->old_top.rows))
		refuse_changed_row("The query gives other values for the highest row of the last run.",
						   "join and compute in later nodes");
	if (!source->keyed &&
		(source->table == NULL || watermark->old_table == NULL ||
		 !source_table_inserted(source->table, watermark->old_table, evidence, watermark->unknown_rows)))
		refuse_changed_row("The source has no key, and the row's watermark has not risen.",
						   "give the source a primary key");
}

static void
check_rows(const Watermark *watermark)
{
	RestartEvidence evidence = {
		.scale = &watermark->scale,
		.bound = watermark->bound,
		.looks_back = watermark->looks_back,
		.top = watermark->old_top.value,
		.highest = watermark->top.value,
	};

	if (watermark->old_top_found)
		evidence.fate = watermark->old_top_rows > watermark->old_top.rows ? TOP_ROW_JOINED : TOP_ROW_KEPT;
	else
		evidence.fate = watermark->old_top_rows > 0 ? TOP_ROW_REPLACED : TOP_ROW_GONE;
	if (watermark->source.table != NULL && watermark->old_table != NULL)
		refuse_restart(watermark, restart_of_rows(watermark->source.table, watermark->old_table, &evidence));
	check_updates(watermark, &evidence);
}

/* Save what the next run needs to notice a restart. */
static Jsonb *
save_table(const Watermark *watermark, Jsonb *state)
{
	const Scale *scale = &watermark->scale;
	const TopRow *top = scale_compare(scale, watermark->top.value, watermark->old_top.value) >= 0 ? &watermark->top
																								  : &watermark->old_top;

	if (watermark->source.table == NULL)
		return state;
	if (top->value.set)
		state = doc_with(state, "top",
						 save_integer(save_integer(scale_save(scale, NULL, "value", top->value), "hash", top->hash),
									  "rows", top->rows));
	return doc_with(state, "table",
					source_table_save(watermark->source.table, watermark->old_table, watermark->top.value.set));
}

static Jsonb *
save_rows(Watermark *watermark, Jsonb *state)
{
	List *names = NIL;
	const char *seen;
	Forgotten forgotten;
	ListCell *cell;

	seen_add_all(watermark->unsettled, watermark->ties);
	seen = seen_save(watermark->unsettled);
	if (seen == NULL)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a watermark cannot remember more than %d rows", SEEN_LIMIT),
			errdetail("It remembers the rows that have the highest value or none."),
			errhint("Choose a column with fewer ties, or give \"lookback\" and write with \"upsert\" or \"skip\"."));
	state = doc_with(state, "seen", doc_string(seen));
	forgotten = seen_forgotten(watermark->unsettled);
	if (forgotten.rows > 0)
		state = doc_with(state, "forgotten",
						 save_integer(save_integer(NULL, "cut", forgotten.cut), "rows", forgotten.rows));
	if (watermark->source.serial)
		return state;
	foreach(cell, watermark->source.identity)
		names = lappend(names, doc_string(lfirst(cell)));
	return doc_with(state, "identity", doc_array(names));
}

void
watermark_save(Watermark *watermark)
{
	SluiceNode *node = watermark->node;
	const WatermarkSource *source = &watermark->source;
	const Scale *scale = &watermark->scale;
	Mark highest = scale_higher(scale, watermark->top.value, watermark->old_top.value);
	Mark floor = highest;
	Jsonb *state;

	check_rows(watermark);
	if (!node->saves_state)
		return;

	/* Below the horizon of a default no more ties can come, so too many need not be remembered. */
	if (is_unsettled(watermark, highest) ||
		(source->horizon != NULL && horizon_is_default(source->horizon) && seen_overflowed(watermark->ties)))
	{
		floor = watermark->horizon;
		seen_clear(watermark->ties);
	}

	state = doc_with(NULL, "column", doc_string(describe_column(watermark)));
	state = scale_save(scale, state, "floor", scale_higher(scale, floor, watermark->floor));
	if (watermark->horizon_memory != NULL)
		state = doc_with(state, "horizon", watermark->horizon_memory);

	/* A transaction that is open now may be in a zone whose clock is behind the highest value. */
	if (source->open != NULL && !pending_is_quiet(source->open))
		state = doc_with(state, "pending",
						 pending_add(scale, source->open, watermark->pending,
									 source->horizon ? scale_lower(scale, highest, watermark->ceiling) : highest));
	state = save_table(watermark, state);
	if (!watermark->looks_back)
		state = save_rows(watermark, state);
	sluice_set_state(node, doc_with(sluice_get_state(node), source->name, state));
}
