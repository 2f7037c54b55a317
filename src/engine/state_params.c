/*
 * state_params.c
 *	  Which parameters affect data, so that a graph's state is kept by their values.
 *
 * One that is wrongly left out loses records, because one value's run takes
 * them from the others.  One that is wrongly counted loads everything again
 * for each new value.
 *
 * Paths and table names show their parameters.  A function or a view can hide
 * a call of sluice.param(), so those are noted as the nodes make them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "parser/parse_target.h"
#include "utils/builtins.h"

#include "core/document.h"
#include "core/text.h"
#include "engine/state.h"
#include "graph/params.h"

/* Of those among these names that the graph declares.  As text, 1 and "1" are one value. */
Jsonb *
state_params_values(const Run *run, List *names)
{
	Jsonb *values = doc_parse("{}");
	ListCell *cell;

	foreach(cell, names)
	{
		const char *name = lfirst(cell);
		const char *value;

		if (doc_field(run->graph->params, name) == NULL)
			continue;
		value = params_get(run->record.params, name);
		values = doc_with(values, name, value ? doc_string(value) : doc_parse("null"));
	}
	return values;
}

/* The name of an output file does not count, since each run's increment needs another. */
List *
state_params_in_templates(const GraphNode *node)
{
	List *names = NIL;

	for (int i = 0; node->options && node->options->table && node->options->table[i].name; i++)
	{
		const SluiceOption *option = &node->options->table[i];
		const SluiceValue *value = &node->options->values[i];

		if (value->json != NULL && !option->neutral &&
			(option->type == SLUICE_OPTION_TABLE ||
			 (option->type == SLUICE_OPTION_PATH && node->op->kind != SLUICE_CONSUMER)))
			names = list_concat(names, params_mentioned(value->text));
	}
	return names;
}

/* Returns true if that has marked another node. */
static bool
spread_mark(NodeTraits *traits, const GraphNode *from, const GraphNode *to)
{
	if (!traits[from->id].affects_state || traits[to->id].affects_state)
		return false;
	traits[to->id].affects_state = true;
	return true;
}

static void
spread_marks(const Graph *graph, NodeTraits *traits, bool downstream)
{
	bool found;

	/* An iterator may stand after its nodes. */
	do
	{
		found = false;
		for (int i = 0; i < list_length(graph->nodes); i++)
		{
			const GraphNode *node = list_nth(graph->nodes, downstream ? i : list_length(graph->nodes) - 1 - i);
			ListCell *cell;

			foreach(cell, node->inputs)
			{
				const GraphNode *input = ((const GraphEdge *) lfirst(cell))->from;

				found |= downstream ? spread_mark(traits, input, node) : spread_mark(traits, node, input);
			}
			if (node->iterator)
				found |=
					downstream ? spread_mark(traits, node->iterator, node) : spread_mark(traits, node, node->iterator);
		}
	} while (found);
}

/* The nodes that matter are those with state, those that get their records, and all that feed either. */
void
state_params_survey(Run *run)
{
	RunState *state = run->state;
	List *names = NIL;
	ListCell *cell;

	for (int id = 0; id < list_length(run->graph->nodes); id++)
		state->nodes[id].affects_state = state->nodes[id].has_state;
	spread_marks(run->graph, state->nodes, true);
	spread_marks(run->graph, state->nodes, false);
	foreach(cell, run->graph->nodes)
		if (state->nodes[foreach_current_index(cell)].affects_state)
			names = list_concat(names, state_params_in_templates(lfirst(cell)));
	state->params = state_params_values(run, names);
}

/* ------------------------------------------------------------------ labels */

/* The SQL that a node has for an option, or "". */
static const char *
option_sql(const GraphNode *node, const char *name)
{
	const SluiceValue *value;

	if (node->options == NULL || node->options->table == NULL || !options_include(node->options->table, name))
		return "";
	value = options_get(node->options, name);
	if (value->json == NULL)
		return "";
	return value->text ? value->text : doc_text(value->json);
}

static bool
is_word_char(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

static bool
mentions_any(const char *sql, List *words)
{
	ListCell *cell;

	foreach(cell, words)
	{
		const char *word = lfirst(cell);

		for (const char *at = strcasestr(sql, word); at != NULL; at = strcasestr(at + 1, word))
			if ((at == sql || !is_word_char(at[-1])) && !is_word_char(at[strlen(word)]))
				return true;
	}
	return false;
}

/* The query of a sql node, as parsed; or NULL. */
static SelectStmt *
query_of(const GraphNode *node)
{
	List *statements =
		node->op->kind == SLUICE_TRANSFORM ? raw_parser(option_sql(node, "query"), RAW_PARSE_DEFAULT) : NIL;
	Node *statement = statements ? linitial_node(RawStmt, statements)->stmt : NULL;

	return statement && IsA(statement, SelectStmt) ? (SelectStmt *) statement : NULL;
}

/* Does a parse tree have one of these words, as a column's name or a quoted literal? */
static bool
tree_mentions(Node *tree, void *words)
{
	if (tree == NULL)
		return false;
	if (IsA(tree, ColumnRef) && IsA(llast(((ColumnRef *) tree)->fields), String))
		return mentions_any(strVal(llast(((ColumnRef *) tree)->fields)), words);
	if (IsA(tree, A_Const) && IsA(&((A_Const *) tree)->val, String))
		return mentions_any(quote_literal_cstr(strVal(&((A_Const *) tree)->val)), words);
	return raw_expression_tree_walker(tree, tree_mentions, words);
}

/* The same, for its conditions alone. */
static bool
tree_chooses_by(Node *tree, void *words)
{
	if (tree == NULL)
		return false;
	if (IsA(tree, SelectStmt) && (tree_mentions(((SelectStmt *) tree)->whereClause, words) ||
								  tree_mentions(((SelectStmt *) tree)->havingClause, words)))
		return true;
	if (IsA(tree, JoinExpr) && tree_mentions(((JoinExpr *) tree)->quals, words))
		return true;
	if (IsA(tree, FuncCall) && tree_mentions(((FuncCall *) tree)->agg_filter, words))
		return true;
	if (IsA(tree, CaseExpr) && tree_mentions((Node *) ((CaseExpr *) tree)->arg, words))
		return true;
	if (IsA(tree, CaseExpr))
	{
		ListCell *cell;

		foreach(cell, ((CaseExpr *) tree)->args)
			if (tree_mentions((Node *) lfirst_node(CaseWhen, cell)->expr, words))
				return true;
	}
	return raw_expression_tree_walker(tree, tree_chooses_by, words);
}

/* Does a query have the literal in its outermost select list, and nowhere else? */
static bool
only_selects(const SelectStmt *query, List *literal)
{
	SelectStmt rest = *query;

	rest.targetList = rest.groupClause = NIL;
	return tree_mentions((Node *) query->targetList, literal) && !tree_mentions((Node *) &rest, literal);
}

/* The columns of a node's select list that are made from any of these words. */
static List *
columns_made_from(const GraphNode *node, List *words)
{
	char *sql = psprintf("SELECT %s", option_sql(node, "select"));
	List *columns = NIL;
	const SelectStmt *query = words != NIL ? query_of(node) : NULL;
	List *targets;
	ListCell *cell;

	foreach(cell, query ? query->targetList : NIL)
	{
		const ResTarget *target = lfirst(cell);

		if (tree_mentions(target->val, words))
			columns = lappend(columns, target->name ? target->name : FigureColname(target->val));
	}
	if (!mentions_any(sql, words))
		return columns;
	targets = castNode(SelectStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt)->targetList;
	for (int i = list_length(targets) - 1; i >= 0; i--)
	{
		const ResTarget *target = list_nth(targets, i);

		if (mentions_any(sql + target->location, words))
			columns = lappend(columns, target->name ? target->name : FigureColname(target->val));
		sql[target->location] = '\0';
	}
	return columns;
}

static bool
has_condition_on(const GraphNode *node, List *words)
{
	return mentions_any(option_sql(node, "where"), words) || mentions_any(option_sql(node, "on"), words) ||
		   tree_chooses_by((Node *) query_of(node), words);
}

/*
 * Does the node only add the parameter to its records, as a column by which no
 * later node chooses among them?  Such a label may change with every run.
 */
static bool
is_label(const Graph *graph, const GraphNode *node, const char *name)
{
	List *literal = list_make1(quote_literal_cstr(name));
	const SelectStmt *query = query_of(node);
	List **labels; /* by node: the columns that it passes the value on in */
	ListCell *cell;

	if (node->op->kind != SLUICE_TRANSFORM || has_condition_on(node, literal))
		return false;
	if (query ? !only_selects(query, literal) : option_sql(node, "select")[0] == '\0')
		return false;
	labels = palloc0(list_length(graph->nodes) * sizeof(List *));
	labels[node->id] = columns_made_from(node, literal);
	for_each_from(cell, graph->nodes, node->id + 1)
	{
		const GraphNode *later = lfirst(cell);
		List *arriving = NIL;
		ListCell *input;

		foreach(input, later->inputs)
			arriving = list_concat_unique_ptr(arriving, labels[((const GraphEdge *) lfirst(input))->from->id]);
		if (has_condition_on(later, arriving))
			return false;
		labels[later->id] = list_concat(arriving, columns_made_from(later, arriving));
	}
	return true;
}

/* Has another state delivered records whose parameters differ only in those that this node alone uses? */
static bool
other_value_has_delivered(const Run *run, const NodeTraits *traits)
{
	List *others = doc_keys(run->state->params);
	List *used_elsewhere = NIL;
	ListCell *cell;

	foreach(cell, run->graph->nodes)
	{
		const NodeTraits *other = &run->state->nodes[foreach_current_index(cell)];

		if (other->affects_state)
			used_elsewhere = list_concat(used_elsewhere, state_params_in_templates(lfirst(cell)));
		if (other != traits)
			used_elsewhere = list_concat(used_elsewhere, other->params_seen);
	}
	foreach(cell, others)
		if (text_position_in(lfirst(cell), traits->params_seen) >= 0 &&
			text_position_in(lfirst(cell), used_elsewhere) < 0)
			others = foreach_delete_current(others, cell);
	if (list_length(others) == (int) JB_ROOT_COUNT(run->state->params))
		return false;
	foreach(cell, state_fetch_baselines(run->record.graph->name, state_params_values(run, others)))
	{
		const Baseline *baseline = lfirst(cell);

		if (baseline->state_id != run->state->id && baseline->delivered)
			return true;
	}
	return false;
}

/*
 * Whether a function chooses records by a parameter or only labels them shows in
 * what it does.  If a new value starts from the beginning and no node drops a
 * record, then those that another value has delivered are being appended again.
 */
void
state_params_check_new_value(const Flow *flow)
{
	Run *run = flow->run;
	ListCell *cell;

	if (run->record.mode_reason == NULL || run->state->baseline != NULL || run->state->is_first)
		return;
	foreach(cell, flow->active)
	{
		const Instance *instance = lfirst(cell);

		for (int input = 0; instance->plan->outputs != NIL && input < list_length(instance->plan->inputs); input++)
			if (instance->counts[input].dropped > 0)
				return;
	}
	foreach(cell, flow->active)
	{
		const Instance *instance = lfirst(cell);
		const NodeTraits *traits = &run->state->nodes[instance->plan->id];

		if (!instance->op->keeps_state || instance->op->kind != SLUICE_TRANSFORM || !traits->feeds_append ||
			traits->params_seen == NIL || instance->counts->in == 0 || !other_value_has_delivered(run, traits))
			continue;
		run->blame.node = instance->plan->name;
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a new value of a parameter would append again what node \"%s\" has already delivered",
				   run->incremental_sources[instance->plan->id]->name),
			errdetail("The function reads the parameter, so each of its values has a state of its own."),
			errhint(
				"If the value is only a label, add it as a column in a \"map\", or use \"run_id\". If each value is to get all records, make its first run with mode => 'full'."));
	}
}

/*
 * The node that is at work has asked for a parameter, which it may do for every
 * record.  What a table's defaults and triggers ask for is a label.
 */
void
state_note_param(Run *run, const char *name)
{
	RunState *state = run->state;
	const Instance *instance = run->flow ? run->flow->current : NULL;
	NodeTraits *traits;
	MemoryContext caller;
	ListCell *cell;

	/* A node that is only asked a question before the run has no phase. */
	if (instance == NULL || !run->locked || run->flow->phase < 0 || instance->op->kind == SLUICE_CONSUMER)
		return;
	traits = &state->nodes[instance->plan->id];
	if (!traits->affects_state)
		return;
	foreach(cell, traits->params_seen)
		if (strcmp(lfirst(cell), name) == 0)
			return;
	if (doc_field(instance->flow->params, name) == NULL)
		return;

	caller = MemoryContextSwitchTo(run->context);
	if (doc_field(run->graph->params, name) != NULL && doc_field(state->params, name) == NULL &&
		!is_label(run->graph, instance->plan, name))
	{
		state->params = state_params_values(run, lappend(doc_keys(state->params), pstrdup(name)));
		state->params_grew = true;
	}
	traits->params_seen = lappend(traits->params_seen, pstrdup(name));
	MemoryContextSwitchTo(caller);
}
