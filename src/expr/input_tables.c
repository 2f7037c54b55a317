/*
 * input_tables.c
 *	  A node's whole inputs, as named tuplestores.
 *
 * Each row ends with _source, _line and the kinds of its NULLs.  The parser is
 * told that those columns are dropped, which hides them from "*" and NATURAL
 * JOIN, and a hook finds the first two by name.  The executor is told the truth.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "core/batch.h"
#include "expr/input_tables.h"
#include "expr/analyze.h"

/* The hidden columns, in order. */
#define SOURCE 0
#define LINE 1
#define NULL_KINDS 2
#define NHIDDEN 3

static const char *const hidden_names[NHIDDEN] = {SOURCE_NAME, LINE_NAME, NULL_KINDS_NAME};
static const Oid hidden_types[NHIDDEN] = {TEXTOID, INT8OID, BYTEAOID};

typedef struct InputTable
{
	EphemeralNamedRelationData parsed;
	EphemeralNamedRelationData executed;
	int nvisible;
	bool is_read;
	bool needs[NHIDDEN];
	bool *lacks; /* for each visible column: is it absent from some record? */
	bool lacks_any;
} InputTable;

struct InputTables
{
	SluiceNode *node;
	QueryEnvironment *for_parser;
	QueryEnvironment *for_executor;
	int memory_users;
	List *levels; /* while walking: the enclosing queries, innermost first */
	InputTable inputs[FLEXIBLE_ARRAY_MEMBER];
};

static TupleDesc
with_hidden_columns(TupleDesc visible, bool dropped)
{
	TupleDesc columns = CreateTemplateTupleDesc(visible->natts + NHIDDEN);

	for (int column = 1; column <= visible->natts; column++)
		TupleDescCopyEntry(columns, (AttrNumber) column, visible, (AttrNumber) column);
	for (int hidden = 0; hidden < NHIDDEN; hidden++)
	{
		TupleDescInitEntry(columns, (AttrNumber) (visible->natts + hidden + 1), hidden_names[hidden],
						   hidden_types[hidden], -1, 0);
		TupleDescAttr(columns, visible->natts + hidden)->attisdropped = dropped;
	}
	return columns;
}

InputTables *
input_tables_create(SluiceNode *node)
{
	InputTables *tables = palloc0(offsetof(InputTables, inputs) + node->ninputs * sizeof(InputTable));

	tables->node = node;
	tables->for_parser = create_queryEnv();
	tables->for_executor = create_queryEnv();
	for (int input = 0; input < node->ninputs; input++)
	{
		InputTable *table = &tables->inputs[input];
		TupleDesc columns = node->inputs[input].columns;
		char *name = pstrdup(node->inputs[input].name);

		truncate_identifier(name, (int) strlen(name), false);
		if (get_ENR(tables->for_parser, name) != NULL)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS), errmsg("more than one input is named \"%s\"", name),
					errhint("Give each edge its own name with \"as\"."));

		table->nvisible = columns->natts;
		table->lacks = palloc0(columns->natts * sizeof(bool));
		table->parsed.md = (EphemeralNamedRelationMetadataData){.name = name, .enrtype = ENR_NAMED_TUPLESTORE};
		table->executed = table->parsed;
		table->parsed.md.tupdesc = with_hidden_columns(columns, true);
		table->executed.md.tupdesc = with_hidden_columns(columns, false);
		register_ENR(tables->for_parser, &table->parsed);
		register_ENR(tables->for_executor, &table->executed);
	}
	return tables;
}

/* Return the input that a range table entry names, or NULL. */
static InputTable *
table_of(const InputTables *tables, const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_NAMEDTUPLESTORE ? (InputTable *) get_ENR(tables->for_parser, entry->enrname) : NULL;
}

/* --------------------------------------------------------- hidden columns */

/* Find the input that a bare name means at one level: the only one, or else the main one. */
static ParseNamespaceItem *
default_item(const InputTables *tables, ParseState *level, ColumnRef *reference)
{
	List *all = NIL;
	List *mains = NIL;
	ListCell *cell;

	foreach(cell, level->p_namespace)
	{
		ParseNamespaceItem *item = lfirst(cell);
		const InputTable *table = table_of(tables, item->p_rte);

		if (table == NULL || (item->p_lateral_only && !(level->p_lateral_active && item->p_lateral_ok)))
			continue;
		all = lappend(all, item);
		if (table == &tables->inputs[0])
			mains = lappend(mains, item);
	}
	if (list_length(mains) == 1)
		return linitial(mains);
	if (list_length(all) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column reference \"%s\" is ambiguous", strVal(llast(reference->fields))),
				parser_errposition(level, reference->location));
	return all != NIL ? linitial(all) : NULL;
}

static ParseNamespaceItem *
referenced_item(ParseState *pstate, ColumnRef *reference, int *levels_up)
{
	if (list_length(reference->fields) == 2)
		return refnameNamespaceItem(pstate, NULL, strVal(linitial(reference->fields)), reference->location, levels_up);

	*levels_up = 0;
	for (ParseState *level = pstate; level != NULL; level = level->parentParseState, (*levels_up)++)
	{
		ParseNamespaceItem *item = default_item(pstate->p_ref_hook_state, level, reference);

		if (item != NULL)
			return item;
	}
	return NULL;
}

static Var *
make_column(const InputTable *table, int varno, int column, int levels_up)
{
	Form_pg_attribute attribute = TupleDescAttr(table->executed.md.tupdesc, column);

	return makeVar(varno, (AttrNumber) (column + 1), attribute->atttypid, attribute->atttypmod, attribute->attcollation,
				   levels_up);
}

static Node *
hidden_column(ParseState *pstate, ColumnRef *reference, int hidden)
{
	int levels_up;
	ParseNamespaceItem *item = referenced_item(pstate, reference, &levels_up);
	InputTable *table = item ? table_of(pstate->p_ref_hook_state, item->p_rte) : NULL;
	RangeTblEntry *entry;
	Var *var;

	if (table == NULL)
		return NULL;
	table->needs[hidden] = true;
	var = make_column(table, item->p_rtindex, table->nvisible + hidden, levels_up);
	var->location = reference->location;
	markNullableIfNeeded(pstate, var);

	/* Messages take a column's name from the alias, which "*" does not look at. */
	entry = item->p_rte;
	entry->alias = copyObject(entry->eref);
	for (int i = 0; i < NHIDDEN; i++)
		strVal(list_nth(entry->alias->colnames, table->nvisible + i)) = pstrdup(hidden_names[i]);
	return (Node *) var;
}

/* A name that means nothing else may be a hidden column. */
static Node *
resolve_hidden(ParseState *pstate, ColumnRef *reference, Node *found)
{
	if (found != NULL || list_length(reference->fields) > 2 || !IsA(llast(reference->fields), String))
		return NULL;
	for (int hidden = 0; hidden < NULL_KINDS; hidden++)
		if (strcmp(strVal(llast(reference->fields)), hidden_names[hidden]) == 0)
			return hidden_column(pstate, reference, hidden);
	return NULL;
}

static void
set_up_parser(ParseState *pstate, void *tables)
{
	pstate->p_post_columnref_hook = resolve_hidden;
	pstate->p_ref_hook_state = tables;
}

/* Make a whole row without its hidden columns, which is still NULL where an outer join finds none. */
static Node *
visible_row(const InputTable *table, const RangeTblEntry *entry, const Var *whole)
{
	RowExpr row = {.xpr.type = T_RowExpr, .row_typeid = RECORDOID, .row_format = COERCE_IMPLICIT_CAST, .location = -1};
	NullTest exists = {
		.xpr.type = T_NullTest, .arg = (Expr *) unconstify(Var *, whole), .nulltesttype = IS_NOT_NULL, .location = -1};
	CaseWhen when = {.xpr.type = T_CaseWhen, .expr = &exists.xpr, .result = &row.xpr, .location = -1};
	CaseExpr choice = {.xpr.type = T_CaseExpr, .casetype = RECORDOID, .args = list_make1(&when), .location = -1};

	choice.defresult = (Expr *) makeNullConst(RECORDOID, -1, InvalidOid);
	for (int column = 0; column < table->nvisible; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(table->executed.md.tupdesc, column);
		Var *var = copyObjectImpl(whole);

		var->varattno = var->varattnosyn = (AttrNumber) (column + 1);
		var->vartype = attribute->atttypid;
		var->vartypmod = attribute->atttypmod;
		var->varcollid = attribute->attcollation;
		row.args = lappend(row.args, var);
		row.colnames = lappend(row.colnames, list_nth(entry->eref->colnames, column));
	}
	return copyObjectImpl(&choice);
}

/* --------------------------------------------------------------- analysis */

/* Count one for each join, grouping and sort, and two for a window: its sort and its frame. */
static int
count_memory_users(const Query *query)
{
	int sources = 0;
	ListCell *cell;

	foreach(cell, query->rtable)
		sources += lfirst_node(RangeTblEntry, cell)->inFromCl || query->setOperations != NULL;
	return Max(sources - 1, 0) + list_length(query->cteList) + 2 * list_length(query->windowClause) +
		   (query->hasAggs || query->groupClause != NIL) + (query->distinctClause != NIL) + (query->sortClause != NIL) +
		   query->hasSubLinks;
}

/* Note what the query needs, and keep the hidden columns out of whole rows. */
static Node *
finish_query(Node *node, void *context)
{
	InputTables *tables = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;
		ListCell *cell;

		foreach(cell, query->rtable)
		{
			InputTable *table = table_of(tables, lfirst(cell));

			if (table != NULL)
				table->is_read = true;
		}
		tables->memory_users += count_memory_users(query);
		tables->levels = lcons(query, tables->levels);
		query = query_tree_mutator(query, finish_query, tables, 0);
		tables->levels = list_delete_first(tables->levels);
		return (Node *) query;
	}
	if (IsA(node, Var) && ((Var *) node)->varattno == InvalidAttrNumber)
	{
		const Var *var = (Var *) node;
		const RangeTblEntry *entry =
			rt_fetch(var->varno, list_nth_node(Query, tables->levels, var->varlevelsup)->rtable);
		const InputTable *table = table_of(tables, entry);

		if (table != NULL)
			return visible_row(table, entry, var);
	}
	return expression_tree_mutator(node, finish_query, context);
}

/* Analyze and rewrite a statement that may name the inputs, and note which of their columns it needs. */
Query *
input_tables_analyze(InputTables *tables, RawStmt *statement, const char *sql)
{
	List *queries = pg_analyze_and_rewrite_withcb(statement, sql, set_up_parser, tables, tables->for_parser);

	tables->memory_users = 0;
	return (Query *) finish_query(linitial(queries), tables);
}

/* Return an upper bound on how many nodes of that statement's plan will each take work_mem. */
int
input_tables_memory_users(const InputTables *tables)
{
	return Max(tables->memory_users, 1);
}

/* ---------------------------------------------------------------- records */

/* Together the tuplestores keep to the budget. Their files belong to the current resource owner. */
void
input_tables_begin(InputTables *tables, Size budget)
{
	int ninputs = tables->node->ninputs;

	for (int input = 0; input < ninputs; input++)
		tables->inputs[input].executed.reldata =
			tuplestore_begin_heap(false, false, (int) Max(budget / 1024 / ninputs, 1));
}

void
input_tables_end(InputTables *tables)
{
	for (int input = 0; input < tables->node->ninputs; input++)
		tuplestore_end(tables->inputs[input].executed.reldata);
}

/* Set a byte for each of a record's values to its NullKind. Returns false, and sets none, if it lacks no value. */
static bool
note_null_kinds(InputTable *table, const Datum *values, const bool *nulls, char *bytes)
{
	if (likely(null_kind_of_all(values, nulls, table->nvisible) == NULL_GIVEN))
		return false;
	for (int column = 0; column < table->nvisible; column++)
	{
		NullKind kind = null_kind(values[column], nulls[column]);

		bytes[column] = (char) kind;
		table->lacks[column] |= kind != NULL_GIVEN;
	}
	table->lacks_any = true;
	return true;
}

/* Keep a batch's records, or drop them if the statement does not read that input. */
void
input_tables_add(InputTables *tables, int input, const SluiceBatch *batch)
{
	InputTable *table = &tables->inputs[input];
	TupleDesc columns = table->executed.md.tupdesc;
	Datum *values = palloc0(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));
	Datum *hidden_values = values + table->nvisible;
	bool *hidden_nulls = nulls + table->nvisible;
	bytea *kinds = palloc(VARHDRSZ + table->nvisible);
	int32 named_source = 0;

	SET_VARSIZE(kinds, VARHDRSZ + table->nvisible);
	hidden_values[NULL_KINDS] = PointerGetDatum(kinds);
	if (!table->is_read)
	{
		sluice_drop(tables->node, input, batch_count_records(batch));
		return;
	}
	for (int row = 0; row < batch->nrows; row++)
	{
		const SluiceOrigin *origin = &batch->origins[row];

		if (origin->gap)
			continue;
		memcpy(values, sluice_row_values(batch, row), table->nvisible * sizeof(Datum));
		memcpy(nulls, sluice_row_nulls(batch, row), table->nvisible * sizeof(bool));

		hidden_nulls[SOURCE] = !table->needs[SOURCE] || origin->source == 0;
		if (!hidden_nulls[SOURCE] && origin->source != named_source)
		{
			hidden_values[SOURCE] = namespace_source_value(tables->node, origin->source);
			named_source = origin->source;
		}
		hidden_nulls[LINE] = !table->needs[LINE] || origin->line == 0;
		hidden_values[LINE] = Int64GetDatum(origin->line);
		hidden_nulls[NULL_KINDS] = !note_null_kinds(table, values, nulls, VARDATA(kinds));

		tuplestore_putvalues(table->executed.reldata, columns, values, nulls);
		table->parsed.md.enrtuples++;
	}
}

/* Has a record lacked a value in that column of an entry's table? A NULL entry, or column 0, stands for any. */
bool
input_tables_lack(const InputTables *tables, const RangeTblEntry *entry, AttrNumber column)
{
	for (const InputTable *table = tables->inputs; table < tables->inputs + tables->node->ninputs; table++)
	{
		if ((entry == NULL || table == table_of(tables, entry)) &&
			(column == 0 ? table->lacks_any : column <= table->nvisible && table->lacks[column - 1]))
			return true;
	}
	return false;
}

/* Make an expression for the NullKind of a Var of that entry. It is NULL in a record that lacks nothing. */
Expr *
input_tables_null_kind(const InputTables *tables, const RangeTblEntry *entry, const Var *column)
{
	const InputTable *table = (InputTable *) get_ENR(tables->for_parser, entry->enrname);
	Const *position =
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(column->varattno - 1), false, true);
	Var *kinds = copyObjectImpl(column);

	kinds->varattno = kinds->varattnosyn = (AttrNumber) (table->nvisible + NULL_KINDS + 1);
	kinds->varnosyn = kinds->varno;
	kinds->vartype = BYTEAOID;
	kinds->vartypmod = -1;
	kinds->varcollid = InvalidOid;
	return (Expr *) makeFuncExpr(F_GET_BYTE, INT4OID, list_make2(kinds, position), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

QueryEnvironment *
input_tables_environment(const InputTables *tables)
{
	return tables->for_executor;
}
