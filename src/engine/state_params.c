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

#include "parser/parser.h"
#include "parser/parse_target.h"
#include "utils/builtins.h"

#include "core/document.h"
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
			(option->type == SLUICE_OPTION_TABLE || (option->type == SLUICE_OPTION_PATH && node->op->kind != SLUICE_CONSUMER)))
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
				found |= downstream ? spread_mark(traits, node->iterator, node) : spread_mark(traits, node, node->iterator);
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

/* The columns of a node's select list that are made from any of these words. */
static List *
columns_made_from(const GraphNode *node, List *words)
{
	char *sql = psprintf("SELECT %s", option_sql(node, "select"));
	List *columns = NIL;
	List *targets;

	if (!mentions_any(sql, words))
		return NIL;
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
	return mentions_any(option_sql(node, "where"), words) || mentions_any(option_sql(node, "on"), words);
}

/*
 * Does the node only add the parameter to its records, as a column by which no
 * later node chooses among them?  Such a label may change with every run.
 */
static bool
is_label(const Graph *graph, const GraphNode *node, const char *name)
{
	List *literal = list_make1(quote_literal_cstr(name));
	List **labels; /* by node: the columns that it passes the value on in */
	ListCell *cell;

	if (node->op->kind != SLUICE_TRANSFORM || option_sql(node, "select")[0] == '\0' || has_condition_on(node, literal))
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
	if (doc_field(run->graph->params, name) != NULL && doc_field(state->params, name) == NULL && !is_label(run->graph, instance->plan, name))
	{
		state->params = state_params_values(run, lappend(doc_keys(state->params), pstrdup(name)));
		state->params_grew = true;
	}
	traits->params_seen = lappend(traits->params_seen, pstrdup(name));
	MemoryContextSwitchTo(caller);
}
