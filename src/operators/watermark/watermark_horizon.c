/*
 * watermark_horizon.c
 *	  Find the lowest value that a row which is yet to commit may have.
 *
 * For a column that the clock fills, that is the default's value at the start of the oldest open transaction, whether or
 * not that has written.  A date or timestamp column with no such default is taken to be set to now() by other means.  For
 * a sequence, it is a value that the sequence once had, provided that all who had drawn from it by then have ended.
 *
 * A second method assumes only that the column grows.  A transaction that begins after a snapshot then gives no row a
 * lower value than the highest in that snapshot.  So each run saves its highest value as "pending", with the transactions
 * that were open, and a later run that finds them all ended may move the floor up to that value.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "core/document.h"
#include "core/identity.h"
#include "core/text.h"
#include "operators/watermark/watermark_internal.h"

/* ------------------------------------------------------- a column's origin */

/* The query that a range table entry stands for, if it is a subquery or a WITH query of this level. */
static Query *
query_of_entry(const Query *query, const RangeTblEntry *entry)
{
	ListCell *cell;

	if (entry->rtekind != RTE_CTE || entry->ctelevelsup > 0)
		return entry->rtekind == RTE_SUBQUERY ? entry->subquery : NULL;
	foreach(cell, query->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, entry->ctename) == 0)
			return castNode(Query, cte->ctequery);
	}
	return NULL;
}

/* Follow a result column to its table. The query must have been rewritten, so that views have become subqueries. */
ColumnOrigin
origin_of_column(Query *query, AttrNumber column)
{
	TargetEntry *target = get_tle_by_resno(query->targetList, column);
	Var *var = target ? (Var *) strip_implicit_coercions((Node *) target->expr) : NULL;
	ColumnOrigin origin = {0};
	RangeTblEntry *entry;
	Query *inner;

	check_stack_depth();
	if (var == NULL || !IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0)
		return origin;
	entry = rt_fetch(var->varno, query->rtable);
	if (entry->rtekind == RTE_RELATION)
		origin = (ColumnOrigin){entry->relid, var->varattno, true};
	else if ((inner = query_of_entry(query, entry)) != NULL)
		origin = origin_of_column(inner, var->varattno);

	/* The target list of a set operation refers to its leftmost query. */
	origin.sole &= query->setOperations == NULL;
	return origin;
}

/* ---------------------------------------------------- sequences and clocks */

/* A session reads the clock a moment before it shows that it has begun. */
#define CLOCK_MARGIN USECS_PER_SEC

/* How long a sequence's users get to finish, which saves remembering rows. */
#define SEQUENCE_WAIT_MS 100

/* No inhabited place has an earlier local time. */
#define WESTERNMOST_ZONE "<-12>+12"

struct Horizon
{
	WatermarkType info;
	Oid sequence;
	bool cached;
	Node *clock; /* without a sequence: the default, or else now() */
	bool is_default;
	bool any_zone; /* the writers may be in any time zone */

	Mark reached;		/* by the sequence or the clock */
	TimestampTz when;	/* just after that */
	bool final;			/* no lower value can still commit */
	TimestampTz oldest; /* if not: the start of the oldest that may hold one */
};

static Node *
find_default(ColumnOrigin origin)
{
	Relation relation;
	Node *expression = NULL;

	if (!origin.sole)
		return NULL;
	relation = relation_open(origin.table, AccessShareLock);
	if (relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE)
		expression = build_column_default(relation, origin.column);
	relation_close(relation, NoLock);
	return expression;
}

static Oid
find_sequence(Node *expression)
{
	Node *bare = strip_implicit_coercions(expression);

	if (IsA(bare, NextValueExpr))
		return castNode(NextValueExpr, bare)->seqid;
	if (IsA(bare, FuncExpr) && castNode(FuncExpr, bare)->funcid == F_NEXTVAL)
	{
		Node *argument = linitial(castNode(FuncExpr, bare)->args);

		if (IsA(argument, Const))
			return DatumGetObjectId(castNode(Const, argument)->constvalue);
	}
	return InvalidOid;
}

static bool
reads_clock(Node *node)
{
	if (IsA(node, SQLValueFunction))
		return exprType(node) == TIMESTAMPTZOID || exprType(node) == TIMESTAMPOID || exprType(node) == DATEOID;
	if (IsA(node, FuncExpr))
	{
		Oid function = castNode(FuncExpr, node)->funcid;

		return function == F_NOW || function == F_TRANSACTION_TIMESTAMP || function == F_STATEMENT_TIMESTAMP ||
			   function == F_CLOCK_TIMESTAMP;
	}
	return false;
}

/* Replace each reading of the clock in an expression by the given time. */
static Node *
substitute_time(Node *node, void *time)
{
	if (node == NULL)
		return NULL;
	if (!reads_clock(node))
		return expression_tree_mutator(node, substitute_time, time);
	return coerce_to_target_type(NULL,
								 (Node *) makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
													TimestampTzGetDatum(*(TimestampTz *) time), false, FLOAT8PASSBYVAL),
								 TIMESTAMPTZOID, exprType(node), exprTypmod(node), COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

static Horizon *
sequence_horizon(const WatermarkType *info, Oid sequence)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	Horizon *horizon = palloc(sizeof(Horizon));

	if (!HeapTupleIsValid(tuple))
		return NULL;
	*horizon = (Horizon){.info = *info,
						 .sequence = sequence,
						 .cached = ((Form_pg_sequence) GETSTRUCT(tuple))->seqcache > 1,
						 .is_default = true};
	ReleaseSysCache(tuple);
	return horizon;
}

static bool
is_clock_default(const WatermarkType *info, Node *expression)
{
	TimestampTz any_time = 0;
	Node *stopped = substitute_time(expression, &any_time);

	return !equal(stopped, expression) && !contain_volatile_functions(stopped) &&
		   watermark_type_of(exprType(expression)).column_type == info->column_type;
}

/* "expression" is the column's default, or NULL for now(). */
static Horizon *
clock_horizon(const WatermarkType *info, Node *expression, bool any_zone)
{
	Horizon *horizon = palloc(sizeof(Horizon));

	*horizon = (Horizon){.info = *info, .clock = expression, .is_default = expression != NULL, .any_zone = any_zone};
	if (expression == NULL)
		horizon->clock = coerce_to_target_type(
			NULL, (Node *) makeFuncExpr(F_NOW, TIMESTAMPTZOID, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
			TIMESTAMPTZOID, info->type, -1, COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	return horizon;
}

/*
 * Make the horizon of a column of a local query, or return NULL unless a sequence or the clock may fill it.
 * "keyed" says that rows are told apart by a key. Without one, a changed row looks new for as long as it is
 * remembered, so a column with no default is not presumed to follow the clock.
 */
Horizon *
horizon_find(const WatermarkType *info, ColumnOrigin origin, bool keyed)
{
	Node *expression = find_default(origin);
	Oid sequence = expression ? find_sequence(expression) : InvalidOid;

	if (OidIsValid(sequence))
		return watermark_type_is_number(info) ? sequence_horizon(info, sequence) : NULL;
	if (expression != NULL && is_clock_default(info, expression))
		return clock_horizon(info, expression, keyed);
	return keyed && !watermark_type_is_number(info) ? clock_horizon(info, NULL, true) : NULL;
}

/* Does the column's default really read that sequence or clock? */
bool
horizon_is_default(const Horizon *horizon)
{
	return horizon->is_default;
}

/* Does the horizon hold whatever the writers' settings, so that the open transactions need not be tracked? */
bool
horizon_suffices(const Horizon *horizon)
{
	return OidIsValid(horizon->sequence) || (horizon->is_default && horizon->info.type == TIMESTAMPTZOID);
}

/*
 * Wait briefly for the transactions that have drawn from a sequence, and return whether they have all ended.
 * nextval() locks its sequence until the transaction has ended, prepared or not.
 */
static bool
users_finish(Oid sequence)
{
	LOCKTAG tag;
	int waited = 0;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, sequence);
	for (VirtualTransactionId *user = GetLockConflicts(&tag, ShareLock, NULL); VirtualTransactionIdIsValid(*user);
		 user++)
		while (!VirtualXactLock(*user, false))
		{
			if (waited++ == SEQUENCE_WAIT_MS)
				return false;
			CHECK_FOR_INTERRUPTS();
			pg_usleep(1000);
		}
	return true;
}

static void
observe_sequence(Horizon *horizon)
{
	int64 value;

	if (activity_sequence_value(horizon->sequence, &value))
		horizon->reached = (Mark){true, horizon->info.type == NUMERICOID ? NumericGetDatum(int64_to_numeric(value))
																		 : Int64GetDatum(value)};
	horizon->when = GetCurrentTimestamp();
	horizon->final = !horizon->cached && users_finish(horizon->sequence);

	/* A session keeps its cached values until it ends. */
	if (!horizon->final)
		horizon->oldest = horizon->cached ? activity_oldest_session() : activity_oldest_transaction();
}

static Mark
evaluate_clock(const Horizon *horizon, TimestampTz time)
{
	ExprState *expression = ExecInitExpr(expression_planner((Expr *) substitute_time(horizon->clock, &time)), NULL);
	bool isnull;
	Datum value = ExecEvalExpr(expression, CreateStandaloneExprContext(), &isnull);

	return mark_from_datum(&horizon->info, value, isnull);
}

/* Evaluate the default at "oldest", the start of the oldest transaction that may yet commit. */
static void
observe_clock(Horizon *horizon, TimestampTz oldest)
{
	horizon->when = GetCurrentTimestamp();
	horizon->final = true;
	if (TIMESTAMP_IS_NOBEGIN(oldest))
		return;

	/* This transaction too may go on to insert rows. */
	oldest = Min(oldest, GetCurrentTransactionStartTimestamp()) - CLOCK_MARGIN;
	horizon->reached = evaluate_clock(horizon, oldest);

	/* This also covers the hour that repeats when daylight saving time ends. */
	if (horizon->any_zone)
	{
		int nest_level = NewGUCNestLevel();

		identity_set("timezone", WESTERNMOST_ZONE);
		horizon->reached = mark_lower(&horizon->info, horizon->reached, evaluate_clock(horizon, oldest));
		AtEOXact_GUC(true, nest_level);
	}
}

/*
 * Make and observe the horizon of a keyed column on another server: the lowest value that its clock can give
 * from now on.
 */
Horizon *
horizon_of_remote(const WatermarkType *info)
{
	Horizon *horizon;

	if (watermark_type_is_number(info))
		return NULL;
	horizon = clock_horizon(info, NULL, true);
	observe_clock(horizon, GetCurrentTimestamp());
	return horizon;
}

/* Look at the other sessions. Call this before the run takes its snapshot. */
void
horizon_observe(Horizon *horizon)
{
	if (OidIsValid(horizon->sequence))
		observe_sequence(horizon);
	else
		observe_clock(horizon, activity_oldest_transaction());
}

/* A value that the sequence or the clock had reached, and when. */
typedef struct Observation
{
	Mark mark;
	TimestampTz when;
} Observation;

static Observation
load_observation(const WatermarkType *info, Jsonb *memory, const char *key)
{
	WatermarkType clock = watermark_type_of(TIMESTAMPTZOID);

	return (Observation){mark_load(info, memory, key),
						 DatumGetTimestampTz(mark_load(&clock, memory, psprintf("%s_at", key)).value)};
}

static Jsonb *
save_observation(const WatermarkType *info, Jsonb *memory, const char *key, Observation observation)
{
	WatermarkType clock = watermark_type_of(TIMESTAMPTZOID);

	memory = mark_save(info, memory, key, observation.mark);
	return mark_save(&clock, memory, psprintf("%s_at", key),
					 (Mark){observation.mark.set, TimestampTzGetDatum(observation.when)});
}

/*
 * Return the value below which the run's snapshot sees every row that will ever commit. "memory" is what the
 * previous run's call left there, or NULL.
 */
Mark
horizon_settle(const Horizon *horizon, Jsonb **memory)
{
	const WatermarkType *info = &horizon->info;
	Observation current = {horizon->reached, horizon->when};
	Observation earlier = load_observation(info, *memory, "settled");
	Observation pending = load_observation(info, *memory, "pending");
	Observation settled = earlier;

	if (horizon->final)
	{
		if (current.mark.set)
			settled = current;
		pending.mark = NO_MARK;
	}
	else if (!pending.mark.set)
		pending = current;
	else if (horizon->oldest > pending.when)
	{
		settled = (Observation){pending.mark, GetCurrentTimestamp()};
		pending = current;
	}
	*memory = save_observation(info, save_observation(info, NULL, "settled", settled), "pending", pending);

	/* A transaction's snapshot is older than what was observed, which only a later one can use. */
	if (IsolationUsesXactSnapshot())
		return earlier.when < GetCurrentTransactionStartTimestamp() ? earlier.mark : NO_MARK;
	return settled.mark;
}

/* ------------------------------------------------------- open transactions */

static Jsonb *
name_array(List *names)
{
	List *elements = NIL;
	ListCell *cell;

	text_sort(names);
	foreach(cell, names)
		elements = lappend(elements, doc_string(lfirst(cell)));
	return doc_array(elements);
}

/* Return the names in one of an entry's arrays that are also in the list. */
static List *
still_among(Jsonb *entry, const char *key, List *present)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, doc_elements(doc_field(entry, key)))
	{
		char *name = doc_text(lfirst(cell));

		if (text_position_in(name, present) >= 0)
			names = lappend(names, name);
	}
	return names;
}

static int
count_names(Jsonb *entry, const char *key)
{
	return list_length(doc_elements(doc_field(entry, key)));
}

static bool
same_field(Jsonb *a, Jsonb *b, const char *key)
{
	return strcmp(doc_text(doc_field(a, key)), doc_text(doc_field(b, key))) == 0;
}

/*
 * Add a pending value. Of two that wait for the same transactions only the higher matters, which keeps the array
 * short.
 */
static List *
append_entry(const WatermarkType *info, List *entries, Mark mark, List *running, List *prepared, const char *snapshot)
{
	Jsonb *entry = doc_with(NULL, "snapshot", doc_string(snapshot));

	entry = doc_with(doc_with(entry, "running", name_array(running)), "prepared", name_array(prepared));
	if (entries != NIL && same_field(llast(entries), entry, "running") && same_field(llast(entries), entry, "prepared"))
	{
		mark = mark_higher(info, mark, mark_load(info, llast(entries), "mark"));
		entries = list_delete_last(entries);
	}
	return lappend(entries, mark_save(info, entry, "mark", mark));
}

/*
 * Return the highest pending value below which the snapshot sees every row that will ever commit. "pending" is
 * an array that pending_add() made, or NULL. It is left with the values that must still wait.
 */
Mark
pending_settle(const WatermarkType *info, const OpenTransactions *open, Jsonb **pending)
{
	List *waiting = NIL;
	Mark settled = NO_MARK;
	ListCell *cell;

	if (*pending == NULL)
		return NO_MARK;
	foreach(cell, doc_elements(*pending))
	{
		Jsonb *entry = lfirst(cell);
		Mark mark = mark_load(info, entry, "mark");
		List *running = still_among(entry, "running", open->running);
		List *prepared = still_among(entry, "prepared", open->prepared);
		bool ended_before_snapshot;

		/* A transaction that no longer runs may have been prepared, which changes its name. */
		if (list_length(running) < count_names(entry, "running"))
			prepared = list_copy(open->prepared);

		/* Otherwise one may have committed since the snapshot, and only a later snapshot will show its rows. */
		ended_before_snapshot =
			open->none_ended || (count_names(entry, "running") + count_names(entry, "prepared") == 0 &&
								 strcmp(doc_text(doc_field(entry, "snapshot")), open->snapshot) != 0);
		if (running == NIL && prepared == NIL && ended_before_snapshot)
			settled = mark_higher(info, settled, mark);
		else
			waiting = append_entry(info, waiting, mark, running, prepared, open->snapshot);
	}
	*pending = doc_array(waiting);
	return settled;
}

/* Add a value that the snapshot has reached, to wait for the transactions that are open now. */
Jsonb *
pending_add(const WatermarkType *info, const OpenTransactions *open, Jsonb *pending, Mark mark)
{
	List *entries = pending ? doc_elements(pending) : NIL;

	if (mark.set)
		entries =
			append_entry(info, entries, mark, list_copy(open->running), list_copy(open->prepared), open->snapshot);
	return doc_array(entries);
}
