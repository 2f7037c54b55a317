/*
 * update_checks.c
 *	  Tell, without writing it, whether a table would take a change to a row.
 *
 * The coalescing writer may omit only a record that is sure to succeed.  So everything that can
 * refuse an UPDATE is listed here, each with the columns that it reads: constraints, generated
 * columns and indexes, those of partitions included.  Most can be tested on the incoming values
 * alone, and a plain unique index by looking them up.  A check that needs other rows, or a column
 * that a record does not bring, is known to pass only while its columns stay as they are.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/proclang.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "core/guard.h"
#include "table/constraints/foreign_keys.h"
#include "table/constraints/update_checks.h"
#include "table/index/btree.h"
#include "table/match_key.h"
#include "table/write/heap_tuples.h"
#include "table/write/statement.h"

/* ------------------------------------------------------ timestamp triggers */

/*
 * Many tables have a trigger that only sets an "updated_at" to the current time.  It refuses no row
 * and leaves no trace of one that is overwritten, so it need not see them all.  The catalogs do not
 * say what a function does, so its source must match these patterns.  Any other function is taken
 * to do more.
 */

#define COMMENT_PATTERN "--[^\\n\\r]*"
#define BODY_PATTERN "(?i)^\\s*BEGIN\\s(.*);\\s*RETURN\\s+NEW\\s*;\\s*END[\\s;]*$"

#define NOW                                                                                                            \
	"(?:(?:pg_catalog\\.)?(?:now|(?:transaction|statement|clock)_timestamp)\\(\\)|(?:current_|local)timestamp(?:\\(\\d\\))?|current_date)"
#define NOW_IN_UTC "(?:" NOW "\\s+AT\\s+TIME\\s+ZONE\\s+'UTC'|timezone\\('UTC'(?:::text)?,\\s*" NOW "\\))"
#define ASSIGNMENT_PATTERN "(?i)^\\s*NEW\\.(\\w+|\"\\w+\")\\s*:?=\\s*(?:" NOW "|" NOW_IN_UTC ")\\s*$"

/* Return what the pattern's parentheses match, or NULL. */
static char *
match_group(const char *string, const char *pattern)
{
	LOCAL_FCINFO(call, 2);
	Datum result;

	InitFunctionCallInfoData(*call, NULL, 2, C_COLLATION_OID, NULL, NULL);
	call->args[0] = (NullableDatum){.value = CStringGetTextDatum(string)};
	call->args[1] = (NullableDatum){.value = CStringGetTextDatum(pattern)};
	result = textregexsubstr(call);
	return call->isnull ? NULL : TextDatumGetCString(result);
}

/* Return the names that a PL/pgSQL function assigns the time to, or NIL if it does anything else. */
static List *
assigned_names(Datum source)
{
	Datum code =
		OidFunctionCall4Coll(F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, C_COLLATION_OID, source,
							 CStringGetTextDatum(COMMENT_PATTERN), CStringGetTextDatum(" "), CStringGetTextDatum("g"));
	char *statements = match_group(TextDatumGetCString(code), BODY_PATTERN);
	List *names = NIL;

	while (statements != NULL)
	{
		char *name = match_group(strsep(&statements, ";"), ASSIGNMENT_PATTERN);
		List *parsed;

		if (name == NULL || !SplitIdentifierString(name, ',', &parsed))
			return NIL;
		names = list_concat(names, parsed);
	}
	return names;
}

static List *
names_set_by(const Trigger *trigger)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(trigger->tgfoid));
	List *names = NIL;
	Oid language;
	Datum source;
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", trigger->tgfoid);
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	source = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null);
	if (language == get_language_oid("plpgsql", true))
		names = assigned_names(source);
	else if (language == get_language_oid("c", true) && trigger->tgnargs == 1 &&
			 strcmp(TextDatumGetCString(source), "moddatetime") == 0)
		names = list_make1(trigger->tgargs[0]);
	ReleaseSysCache(tuple);
	return names;
}

/* Return the attribute numbers of the columns that a trigger sets to the time, or NIL if it may do more. */
static List *
timestamp_trigger_columns(Relation relation, const Trigger *trigger)
{
	List *columns = NIL;
	ListCell *cell;

	if (!TRIGGER_FOR_ROW(trigger->tgtype) || !TRIGGER_FOR_BEFORE(trigger->tgtype) || trigger->tgqual != NULL ||
		trigger->tgnattr > 0)
		return NIL;
	foreach(cell, names_set_by(trigger))
	{
		AttrNumber number = get_attnum(RelationGetRelid(relation), lfirst(cell));
		Oid type = get_atttype(RelationGetRelid(relation), number);

		if (type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != DATEOID)
			return NIL;
		columns = lappend_int(columns, number);
	}
	return columns;
}

/* ---------------------------------------------------------- unique indexes */

/*
 * A unique index cannot refuse a value that no other key has, in the table or among the records.
 * Nor does it matter to the other records when a row takes such a value or gives it up.
 */

typedef struct UniqueValues
{
	const Target *target;
	MatchKey *key;		/* the index's */
	RowQuery *find_any; /* finds the rows whose value is in the table */
	RowQuery *find_own; /* and those whose own key has it */
} UniqueValues;

static RowQuery *
create_finder(const Target *target, MatchKey *key)
{
	Target *keyed = palloc(sizeof(Target));

	*keyed = *target;
	keyed->key = key;
	return row_query_create(keyed, ROW_FIND);
}

/* A change to a value that a foreign key points at can be refused, or spread to other rows. */
static bool
is_referenced(Relation table, Relation index)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		if (table->trigdesc->triggers[i].tgconstrindid == RelationGetRelid(index))
			return true;
	}
	return false;
}

/* Prepare lookups in a unique index of the target itself.  Returns NULL if they could not prove a change good. */
static UniqueValues *
unique_values_create(const Target *target, Relation index)
{
	MatchKey *key = match_key_of_index(target, index);
	UniqueValues *values;

	if (key == NULL || key->nulls_match || !target->key->indexed || !index->rd_index->indimmediate ||
		is_referenced(target->relation, index))
		return NULL;
	for (int i = 0; i < key->nparts; i++)
	{
		int column = key->parts[i].column;

		if (!bms_is_member(column, target->supplied) || target_is_fixed_identity(target, column) ||
			!target_may_read_column(target, column))
			return NULL;
	}
	values = palloc(sizeof(UniqueValues));
	*values = (UniqueValues){target, key, create_finder(target, key),
							 create_finder(target, match_key_concat(key, target->key))};
	return values;
}

/*
 * Do the rows show every value that they would give the index?  An absent value of a one-column
 * index is harmless, as it stays what it was or becomes NULL, unless the column has a default.
 */
static bool
unique_values_are_given(const UniqueValues *values, const TableRows *rows)
{
	Form_pg_attribute first = target_attribute(values->target, values->key->parts[0].column);

	return !bms_overlap(values->key->columns, rows->absent_columns) ||
		   (values->key->nparts == 1 && build_column_default(values->target->relation, first->attnum) == NULL);
}

/* Given each row's previous one of the same kind, return each row's first one. */
static int *
first_rows(const int *previous, int nrows)
{
	int *first = palloc(nrows * sizeof(int));

	for (int row = 0; row < nrows; row++)
		first[row] = previous[row] < 0 ? row : first[previous[row]];
	return first;
}

/* Return, for each row, whether it was asked about and the query finds it. */
static bool *
find_rows(RowQuery *query, const TableRows *rows, const bool *asked)
{
	TableRows whole = *rows;
	bool *found = memcpy(palloc(rows->batch.nrows), asked, rows->batch.nrows);

	whole.absent_columns = NULL;
	row_query_execute(query, NULL, &whole, found);
	for (int row = 0; row < rows->batch.nrows; row++)
		found[row] = asked[row] && !found[row];
	return found;
}

/* Mark each row whose value another key has.  "previous" links the rows of each key. */
static void
unique_values_find_conflicts(UniqueValues *values, const TableRows *rows, const int *previous, bool *conflicting)
{
	int nrows = rows->batch.nrows;
	const int *key_of = first_rows(previous, nrows);
	const int *value_of = first_rows(match_key_find_repeats(values->key, rows), nrows);
	bool *is_shared = palloc0(nrows);
	bool *asked = palloc(nrows);
	const bool *is_stored;
	const bool *is_own;

	/* Each value is represented by its first row. */
	for (int row = 0; row < nrows; row++)
		is_shared[value_of[row]] |= key_of[row] != key_of[value_of[row]];
	for (int row = 0; row < nrows; row++)
		asked[row] = value_of[row] == row && !is_shared[row] && rows->errors[row] == NULL;
	is_stored = find_rows(values->find_any, rows, asked);
	is_own = find_rows(values->find_own, rows, is_stored);

	for (int row = 0; row < nrows; row++)
		conflicting[row] |= is_shared[value_of[row]] || (is_stored[value_of[row]] && !is_own[value_of[row]]);
}

/* ----------------------------------------------------------------- listing */

typedef enum UpdateCheckKind
{
	CHECK_CONDITION,   /* the expression must not be false */
	CHECK_GENERATED,   /* it must not raise an error */
	CHECK_INDEXED,	   /* it must not raise an error, or be too long for an index */
	CHECK_FOREIGN_KEY, /* foreign_keys_validate() tests it */
	CHECK_UNIQUE,	   /* it passes the values that no other key has */
	CHECK_UNTESTED,	   /* only the table can tell */
} UpdateCheckKind;

typedef struct UpdateCheck
{
	UpdateCheckKind kind;
	Node *expression;	  /* of the target's stored columns */
	Bitmapset *columns;	  /* those that it reads, apart from the key */
	ExprState *state;	  /* NULL for the last three kinds */
	UniqueValues *unique; /* for CHECK_UNIQUE */
	bool is_varlena;
	int longest; /* in bytes, for CHECK_INDEXED */
} UpdateCheck;

struct UpdateChecks
{
	const Target *target;
	List *all;
	List *testable;		   /* those to run on the current rows */
	Bitmapset *untestable; /* the columns that the others read, apart from unique indexes */
	Bitmapset *timestamps; /* the columns that triggers set to the time */
	bool are_complete;	   /* nothing else can refuse or observe an update */
	bool rows_are_independent;
	ForeignKeys *foreign_keys; /* or NULL */
	ExprContext *context;
	SluiceError *failure; /* marks a predicted failure, and is never reported */
};

static Node *
column_value(Relation relation, AttrNumber number)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), number - 1);

	return (Node *) makeVar(1, number, attribute->atttypid, attribute->atttypmod, attribute->attcollation, 0);
}

/* Replace each generated column with its expression. */
static Node *
expand_generated(Node *node, void *relation)
{
	if (node != NULL && IsA(node, Var))
	{
		AttrNumber number = castNode(Var, node)->varattno;

		if (number > 0 && TupleDescAttr(RelationGetDescr((Relation) relation), number - 1)->attgenerated)
			return build_column_default(relation, number);
	}
	return expression_tree_mutator(node, expand_generated, relation);
}

/* Rewrite an expression of the target or of one of its partitions in terms of the target's stored columns. */
static Node *
on_target_columns(const Target *target, Relation relation, Node *expression)
{
	expression = expand_generated(expression, relation);
	if (relation == target->relation)
		return expression;
	return linitial(map_partition_varattnos(list_make1(expression), 1, target->relation, relation));
}

/* Return the columns that an expression reads.  A system column or the whole row makes the checks incomplete. */
static Bitmapset *
columns_read(UpdateChecks *checks, Node *expression)
{
	Bitmapset *used = NULL;
	Bitmapset *columns = NULL;
	int member = -1;

	pull_varattnos(expression, 1, &used);
	while ((member = bms_next_member(used, member)) >= 0)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber - 1;

		if (column >= 0)
			columns = bms_add_member(columns, column);
		else
			checks->are_complete = false;
	}
	return columns;
}

/*
 * List a check, or return an equal one that is listed already, as partitions mostly repeat each
 * other's.  Returns NULL if the check reads no column that an update sets.
 */
static UpdateCheck *
add_check(UpdateChecks *checks, UpdateCheckKind kind, Relation relation, Node *written)
{
	const Target *target = checks->target;
	Node *expression = on_target_columns(target, relation, written);
	Bitmapset *columns = bms_difference(columns_read(checks, expression), target->key->columns);
	UpdateCheck *check;
	ListCell *cell;

	if (contain_volatile_functions(expression) || expression_has_effects(expression))
		checks->are_complete = false;

	/* A timestamp is not the record's value, and all that is known of it is that it is not NULL. */
	if (bms_overlap(columns, checks->timestamps) &&
		!(IsA(expression, NullTest) && castNode(NullTest, expression)->nulltesttype == IS_NOT_NULL &&
		  IsA(castNode(NullTest, expression)->arg, Var)))
		checks->are_complete = false;
	if (!bms_overlap(columns, target->supplied))
		return NULL;
	foreach(cell, checks->all)
	{
		check = lfirst(cell);
		if (check->kind == kind && kind != CHECK_UNIQUE &&
			(check->state != NULL ? equal(check->expression, expression) : bms_equal(check->columns, columns)))
			return check;
	}

	check = palloc(sizeof(UpdateCheck));
	*check =
		(UpdateCheck){.kind = kind, .expression = expression, .columns = columns, .longest = BTREE_SAFE_ENTRY_BYTES};
	if (kind < CHECK_FOREIGN_KEY)
	{
		check->state = text_casts_mark(ExecInitExpr(expression_planner((Expr *) expression), NULL));
		check->is_varlena = get_typlen(exprType(expression)) == -1;
	}
	checks->all = lappend(checks->all, check);
	return check;
}

static void
add_constraints(UpdateChecks *checks, Relation relation)
{
	TupleDesc descriptor = CreateTupleDescCopyConstr(RelationGetDescr(relation));

	for (int column = 0; column < descriptor->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, column);
		NullTest not_null = {.xpr.type = T_NullTest, .nulltesttype = IS_NOT_NULL};

		if (attribute->attisdropped)
			continue;
		not_null.arg = (Expr *) column_value(relation, attribute->attnum);
		if (attribute->attnotnull)
			add_check(checks, CHECK_CONDITION, relation, (Node *) &not_null);
		if (attribute->attgenerated)
			add_check(checks, CHECK_GENERATED, relation, (Node *) not_null.arg);
		else if (expression_has_effects(build_column_default(relation, attribute->attnum)))
			checks->rows_are_independent = false;
	}
	for (int i = 0; descriptor->constr != NULL && i < descriptor->constr->num_check; i++)
	{
		if (check_is_enforced(&descriptor->constr->check[i]))
			add_check(checks, CHECK_CONDITION, relation, stringToNode(descriptor->constr->check[i].ccbin));
	}
	if (relation->rd_rel->relispartition)
		add_check(checks, CHECK_UNTESTED, relation, (Node *) RelationGetPartitionQual(relation));
}

/*
 * Wrap a partial index's value in CASE WHEN predicate.  The check then reads the predicate's
 * columns too, as it must: a change to those can make the index compute a value that it has skipped
 * so far.
 */
static Node *
if_indexed(List *predicate, Node *value)
{
	CaseExpr *choice;
	CaseWhen *when;

	if (predicate == NIL)
		return value;
	when = makeNode(CaseWhen);
	when->expr = make_ands_explicit(predicate);
	when->result = (Expr *) value;
	choice = makeNode(CaseExpr);
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, exprTypmod(value), choice->casecollid);
	return (Node *) choice;
}

/* List the ways in which an index can refuse an update: an expression's error, a long entry or a conflict. */
static void
add_index(UpdateChecks *checks, Relation relation, Relation index)
{
	Form_pg_index form = index->rd_index;
	List *expressions = RelationGetIndexExpressions(index);
	List *predicate = RelationGetIndexPredicate(index);
	List *keys = NIL;
	int nexpressions = 0;
	UniqueValues *unique;
	UpdateCheck *conflict;

	for (int i = 0; i < form->indnatts; i++)
	{
		Node *value = form->indkey.values[i] != 0 ? column_value(relation, form->indkey.values[i])
												  : list_nth(expressions, nexpressions++);
		UpdateCheck *check = NULL;

		if (!IsA(value, Var) || get_typlen(exprType(value)) < 0)
			check = add_check(checks, CHECK_INDEXED, relation, if_indexed(predicate, value));
		if (check != NULL)
			check->longest = Min(check->longest, BTREE_SAFE_ENTRY_BYTES / form->indnatts);
		if (i < form->indnkeyatts)
			keys = lappend(keys, value);
	}
	if (predicate != NIL)
		add_check(checks, CHECK_GENERATED, relation, (Node *) make_ands_explicit(predicate));
	if (!form->indisunique && !form->indisexclusion)
		return;

	unique = relation == checks->target->relation ? unique_values_create(checks->target, index) : NULL;
	conflict = add_check(checks, unique != NULL ? CHECK_UNIQUE : CHECK_UNTESTED, relation,
						 (Node *) list_concat_copy(keys, predicate));
	if (conflict != NULL)
		conflict->unique = unique;
	if (form->indisexclusion || expressions != NIL ||
		!bms_equal(columns_read(checks, on_target_columns(checks->target, relation, (Node *) keys)),
				   checks->target->key->columns))
		checks->rows_are_independent = false;
}

static bool
is_inherited(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	result = OidIsValid(((Form_pg_constraint) GETSTRUCT(tuple))->conparentid);
	ReleaseSysCache(tuple);
	return result;
}

static void
add_foreign_keys(UpdateChecks *checks, Relation relation)
{
	bool is_target = relation == checks->target->relation;
	ListCell *cell;

	foreach(cell, (List *) copyObjectImpl(RelationGetFKeyList(relation)))
	{
		const ForeignKeyCacheInfo *key = lfirst(cell);
		bool is_testable = is_target && checks->foreign_keys != NULL;
		List *values = NIL;

		if (!is_target && is_inherited(key->conoid))
			continue;
		for (int i = 0; i < key->nkeys; i++)
		{
			values = lappend(values, column_value(relation, key->conkey[i]));
			is_testable &= !TupleDescAttr(RelationGetDescr(relation), key->conkey[i] - 1)->attgenerated;
		}
		add_check(checks, is_testable ? CHECK_FOREIGN_KEY : CHECK_UNTESTED, relation, (Node *) values);
	}
}

/* Note the columns that a trigger sets to the time.  Returns false if it may do more, or sets the key. */
static bool
add_timestamps(UpdateChecks *checks, Relation relation, const Trigger *trigger)
{
	List *numbers = timestamp_trigger_columns(relation, trigger);
	ListCell *cell;

	foreach(cell, numbers)
	{
		Node *value =
			on_target_columns(checks->target, relation, column_value(relation, (AttrNumber) lfirst_int(cell)));

		checks->timestamps = bms_add_members(checks->timestamps, columns_read(checks, value));
	}
	return numbers != NIL && !bms_overlap(checks->timestamps, checks->target->key->columns);
}

static void
add_triggers(UpdateChecks *checks, Relation relation)
{
	/* The internal triggers are those of foreign keys and deferrable constraints. */
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &relation->trigdesc->triggers[i];

		if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK)
			checks->rows_are_independent = false;
		if (trigger->tgisinternal || trigger->tgenabled == TRIGGER_DISABLED)
			continue;
		if (TRIGGER_FOR_UPDATE(trigger->tgtype) ||
			(TRIGGER_FOR_INSERT(trigger->tgtype) && target_inserts(checks->target)))
			checks->are_complete &= add_timestamps(checks, relation, trigger);
		if (TRIGGER_FOR_DELETE(trigger->tgtype))
			checks->rows_are_independent = false;
	}
}

static void
add_relation(UpdateChecks *checks, Relation relation)
{
	char relkind = relation->rd_rel->relkind;
	ListCell *cell;

	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		checks->are_complete = false;
	if (!checks->are_complete)
		return;

	add_constraints(checks, relation);
	add_foreign_keys(checks, relation);
	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		add_index(checks, relation, index);
		index_close(index, NoLock);
	}
}

/* List the target's checks.  Returns NULL if every change must be made, as when a trigger would see it. */
UpdateChecks *
update_checks_create(const Target *target)
{
	Relation relation = target->relation;
	List *family = find_all_inheritors(RelationGetRelid(relation), RowExclusiveLock, NULL);
	UpdateChecks *checks;
	ListCell *cell;

	if (relation->rd_rules != NULL || target->base->row_security || tuples_may_overflow_page(target->columns) ||
		(list_length(family) > 1 && relation->rd_rel->relkind != RELKIND_PARTITIONED_TABLE))
		return NULL;

	checks = palloc(sizeof(UpdateChecks));
	*checks = (UpdateChecks){.target = target, .are_complete = true, .rows_are_independent = true};

	/* A partition's trigger bears on the checks of all the tables above it. */
	foreach(cell, family)
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		add_triggers(checks, member);
		table_close(member, NoLock);
	}
	if (checks->are_complete && foreign_keys_can_validate(relation))
		checks->foreign_keys = foreign_keys_create(target);
	foreach(cell, family)
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		CHECK_FOR_INTERRUPTS();
		add_relation(checks, member);
		table_close(member, NoLock);
		if (!checks->are_complete)
			return NULL;
	}
	checks->context = target_make_context(target);
	checks->failure = error_make(ERRCODE_CHECK_VIOLATION, "the row may be refused");
	return checks;
}

/* Does a row that is inserted and deleted again make no difference to anything else? */
bool
update_checks_rows_are_independent(const UpdateChecks *checks)
{
	return checks->rows_are_independent;
}

/* ---------------------------------------------------------------- testing */

static bool
passes(const UpdateCheck *check, ExprContext *context)
{
	bool is_null;
	Datum value = ExecEvalExprSwitchContext(check->state, context, &is_null);

	if (is_null)
		return true;
	if (check->kind == CHECK_CONDITION)
		return DatumGetBool(value);
	return check->kind != CHECK_INDEXED || !check->is_varlena || toast_raw_datum_size(value) <= (Size) check->longest;
}

static SluiceError *
predict_row(void *arg, TableRows *rows, int row)
{
	const UpdateChecks *checks = arg;
	ListCell *cell;

	ResetExprContext(checks->context);
	rows_point_slot(checks->context->ecxt_scantuple, &rows->batch, row);
	foreach(cell, checks->testable)
	{
		const UpdateCheck *check = lfirst(cell);

		/* A row brings all the columns of such a check, or none. */
		if (!rows_value_is_absent(rows, row, bms_next_member(check->columns, -1)) && !passes(check, checks->context))
			return checks->failure;
	}
	return NULL;
}

/*
 * Give an error to each row whose values may be refused.  "always" holds the columns that all these
 * rows bring.  Returns the columns whose values only the table can check; a row without an error is
 * a good update if it leaves those as they are.
 */
Bitmapset *
update_checks_predict(UpdateChecks *checks, TableRows *rows, const Bitmapset *always)
{
	Bitmapset *untested = NULL;
	ListCell *cell;

	checks->testable = NIL;
	checks->untestable = NULL;
	foreach(cell, checks->all)
	{
		UpdateCheck *check = lfirst(cell);

		if (check->kind == CHECK_UNIQUE && unique_values_are_given(check->unique, rows))
			untested = bms_add_members(untested, check->columns);
		else if (check->kind >= CHECK_UNIQUE ||
				 (bms_membership(check->columns) == BMS_MULTIPLE && !bms_is_subset(check->columns, always)))
			checks->untestable = bms_add_members(checks->untestable, check->columns);
		else if (check->state != NULL)
			checks->testable = lappend(checks->testable, check);
	}
	if (checks->testable != NIL)
		rows_guard(rows, predict_row, checks, false);
	if (checks->foreign_keys != NULL)
		foreign_keys_validate(checks->foreign_keys, rows);
	return bms_add_members(untested, checks->untestable);
}

/*
 * Call this after update_checks_predict().  It returns those of the untested columns that only
 * unique indexes read.  A row may change them unless its new values or the old ones are
 * "conflicting", which this sets for each row whose values another key has.  "previous" links the
 * rows of each key.
 */
Bitmapset *
update_checks_find_conflicts(UpdateChecks *checks, const TableRows *rows, const int *previous, bool *conflicting)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, checks->all)
	{
		UpdateCheck *check = lfirst(cell);

		if (check->kind != CHECK_UNIQUE || bms_is_subset(check->columns, checks->untestable))
			continue;
		unique_values_find_conflicts(check->unique, rows, previous, conflicting);
		columns = bms_add_members(columns, check->columns);
	}
	return bms_del_members(columns, checks->untestable);
}
