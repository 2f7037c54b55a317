/*
 * explain.c
 *	  The formats of sluice.explain(): indented text, and pictures in Mermaid's language and in
 *	  Graphviz's.
 *
 * Each format is a list of lines, as C strings.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "graph/explain.h"

typedef struct Output
{
	const Explanation *explanation;
	const struct Language *language; /* NULL for text */
	List *lines;
	int nboxes;
} Output;

/* Explain a run from what it recorded alone, since its tables and files may be gone. */
Explanation *
explain_run(const RunRecord *run)
{
	const Graph *graph = graph_parse(run->graph->definition);
	Explanation *explanation = palloc(sizeof(Explanation));
	ListCell *cell;

	*explanation = (Explanation){
		.name = run->graph->name,
		.graph = graph,
		.columns = palloc(list_length(graph->edges) * sizeof(char *)),
		.run = run,
		.inputs = palloc(list_length(graph->nodes) * sizeof(InputCounts *)),
		.edges = palloc(list_length(graph->edges) * sizeof(EdgeCounts *)),
	};
	foreach(cell, graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		explanation->inputs[node->id] = stats_fetch_inputs(run->run_id, node->name, graph_counted_inputs(node));
	}
	foreach(cell, graph->edges)
	{
		const GraphEdge *edge = lfirst(cell);
		EdgeCounts *counts = stats_fetch_edge(run->run_id, edge->name);

		explanation->edges[edge->id] = counts;
		explanation->columns[edge->id] = counts ? counts->columns : NULL;
	}
	return explanation;
}

static int
compare_phases(const ListCell *left, const ListCell *right)
{
	const GraphNode *a = lfirst(left);
	const GraphNode *b = lfirst(right);

	return a->phase != b->phase ? a->phase - b->phase : a->id - b->id;
}

/* Return the nodes directly under an iterator, or under none, as a list of nodes for each phase. */
static List *
nodes_by_phase(const Graph *graph, const GraphNode *iterator)
{
	List *nodes = graph_members(graph, iterator);
	List *phases = NIL;
	const GraphNode *previous = NULL;
	ListCell *cell;

	list_sort(nodes, compare_phases);

	foreach(cell, nodes)
	{
		GraphNode *node = lfirst(cell);

		if (previous == NULL || node->phase != previous->phase)
			phases = lappend(phases, NIL);
		llast(phases) = lappend(llast(phases), node);
		previous = node;
	}
	return phases;
}

/* What the run counted, as lists of lines. */
static List *
node_counts(const Explanation *explanation, const GraphNode *node)
{
	int ninputs = graph_counted_inputs(node);
	List *lines = NIL;

	if (explanation->run == NULL)
		return NIL;
	if (explanation->inputs[node->id] == NULL)
		return list_make1(pstrdup("not run"));

	for (int input = 0; input < ninputs; input++)
	{
		const InputCounts *counts = &explanation->inputs[node->id][input];

		lines = lappend(
			lines,
			psprintf("%lld in%s, %lld passed, %lld dropped, %lld rejected, %.3f ms", (long long) counts->in,
					 ninputs > 1 ? psprintf(" from %s", ((GraphEdge *) list_nth(node->inputs, input))->alias) : "",
					 (long long) counts_passed(counts), (long long) counts->dropped, (long long) counts->rejected,
					 (double) counts->nanoseconds / 1e6));
	}
	return lines;
}

static List *
edge_counts(const Explanation *explanation, const GraphEdge *edge)
{
	const EdgeCounts *counts = explanation->run ? explanation->edges[edge->id] : NULL;

	if (counts == NULL)
		return NIL;
	return list_make1(
		psprintf("%lld %s%s", (long long) counts->rows, counts->rows == 1 ? "row" : "rows",
				 counts->spilled_bytes > 0 ? psprintf(", %lld bytes spilled", (long long) counts->spilled_bytes) : ""));
}

/* The text on one line, with its control characters spelled out. */
static char *
printable(const char *text)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *next = text; *next; next++)
	{
		if (*next == '\n')
			appendStringInfoString(&result, "\\n");
		else if ((unsigned char) *next < ' ' || *next == '\x7f')
			appendStringInfo(&result, "\\x%02x", *next);
		else
			appendStringInfoChar(&result, *next);
	}
	return result.data;
}

static void
add_line(Output *output, int depth, const char *text)
{
	CHECK_FOR_INTERRUPTS();
	output->lines = lappend(output->lines, psprintf("%*s%s", 2 * depth, "", printable(text)));
}

/* -------------------------------------------------------------------- text */

static void
add_lines(Output *output, int depth, const char *label, List *texts)
{
	ListCell *cell;

	foreach(cell, texts)
		add_line(output, depth, psprintf("%s: %s", label, (char *) lfirst(cell)));
}

static void
add_order(Output *output, int depth, const char *label, List *nodes, bool backward)
{
	int count = list_length(nodes);
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "%s:", label);
	for (int i = 0; i < count; i++)
		appendStringInfo(&line, "%s %s", i > 0 ? "," : "",
						 ((GraphNode *) list_nth(nodes, backward ? count - 1 - i : i))->name);
	add_line(output, depth, line.data);
}

static void
add_node(Output *output, int depth, const GraphNode *node)
{
	const Explanation *explanation = output->explanation;
	ListCell *cell;

	add_line(output, depth, psprintf("node %s (%s)", node->name, node->op->name));
	add_lines(output, depth + 1, "counts", node_counts(explanation, node));
	foreach(cell, node->outputs)
	{
		const GraphEdge *edge = lfirst(cell);
		const char *columns = explanation->columns[edge->id];

		add_line(output, depth + 1, psprintf("edge %s (%s)", edge->name, edge_type_names[edge->type]));
		add_line(output, depth + 2, psprintf("columns: %s", columns ? columns : "(not known)"));
		add_lines(output, depth + 2, "counts", edge_counts(explanation, edge));
	}
}

static void
add_phases(Output *output, int depth, List *phases)
{
	ListCell *phase;
	ListCell *cell;

	check_stack_depth();
	foreach(phase, phases)
	{
		List *nodes = lfirst(phase);

		add_line(output, depth, psprintf("phase %d", ((GraphNode *) linitial(nodes))->phase));
		add_order(output, depth + 1, "begin", nodes, true);
		add_order(output, depth + 1, "main", nodes, false);
		add_order(output, depth + 1, "end", nodes, false);
		foreach(cell, nodes)
			add_node(output, depth + 1, lfirst(cell));
		foreach(cell, nodes)
		{
			const GraphNode *node = lfirst(cell);
			List *inner = nodes_by_phase(output->explanation->graph, node);

			if (inner == NIL)
				continue;
			add_line(output, depth + 1,
					 psprintf("for each item of %s%s", node->name, node->continues ? " (on error continue)" : ""));
			add_phases(output, depth + 2, inner);
		}
	}
}

static char *
describe_run(const RunRecord *run)
{
	char *line = psprintf("run %lld: %s%s", (long long) run->run_id, run->status, run->dry_run ? " (dry run)" : "");

	/* It may be under way, or have never left the queue. */
	if (run->started_at == 0 || run->finished_at == 0)
		return line;
	return psprintf("%s, %.3f ms", line, (double) (run->finished_at - run->started_at) / 1000);
}

/* Show the nodes in the order in which they run. */
List *
explain_as_text(const Explanation *explanation)
{
	const RunRecord *run = explanation->run;
	Output output = {.explanation = explanation};

	if (explanation->name)
		add_line(&output, 0, psprintf("graph %s", explanation->name));
	if (run)
		add_line(&output, 0, describe_run(run));
	add_lines(&output, 0, "before", explanation->graph->before);
	add_phases(&output, 0, nodes_by_phase(explanation->graph, NULL));
	add_lines(&output, 0, "after", explanation->graph->after);
	return output.lines;
}

/* ---------------------------------------------------------------- pictures */

/* A list of columns is broken into lines of at least this many bytes. */
#define LABEL_WIDTH 24

typedef enum Element
{
	BOX,
	NODE,
	EDGE,
	ITERATION, /* from an iterator to where its work starts */
} Element;

/* Elements are identified by number.  A user's words appear only in labels, which are escaped. */
typedef struct Language
{
	const char *opening;
	const char *closing; /* or NULL */
	const char *box_closing;
	const char *line_break;
	void (*escape)(StringInfo label, const char *text);
	char *(*format)(Element element, int id, int to, const char *label);
} Language;

static bool
is_word_byte(char byte)
{
	return IS_HIGHBIT_SET(byte) || isalnum((unsigned char) byte);
}

/* A label may be read as HTML, Markdown, an icon or a formula, so little punctuation is safe. */
static void
mermaid_escape(StringInfo label, const char *text)
{
	for (const char *next = text; *next; next++)
	{
		bool inside_word = next > text && is_word_byte(next[-1]) && is_word_byte(next[1]);

		if (is_word_byte(*next) || strchr(" ,(", *next) || (inside_word && strchr("_.", *next)) ||
			(*next == ')' && strchr(text, '(')))
			appendStringInfoChar(label, *next);
		else
			appendStringInfo(label, "#%d;", *next);
	}
}

static char *
mermaid_format(Element element, int id, int to, const char *label)
{
	switch (element)
	{
		case BOX:
			return psprintf("subgraph b%d [\"%s\"]", id, label);
		case NODE:
			return psprintf("n%d[\"%s\"]", id, label);
		case EDGE:
			return psprintf("n%d -->|\"%s\"| n%d", id, label, to);
		case ITERATION:
			return psprintf("n%d -.-> n%d", id, to);
	}
	pg_unreachable();
}

static const Language mermaid = {
	.opening = "flowchart TD",
	.box_closing = "end",
	.line_break = "<br>",
	.escape = mermaid_escape,
	.format = mermaid_format,
};

static void
dot_escape(StringInfo label, const char *text)
{
	for (const char *next = text; *next; next++)
	{
		if (*next == '"' || *next == '\\')
			appendStringInfoChar(label, '\\');
		appendStringInfoChar(label, *next);

		/* Graphviz reads HTML's entities in any label. */
		if (*next == '&')
			appendStringInfoString(label, "amp;");
	}
}

static char *
dot_format(Element element, int id, int to, const char *label)
{
	switch (element)
	{
		case BOX:
			return psprintf("subgraph cluster_%d { label=\"%s\";", id, label);
		case NODE:
			return psprintf("n%d [shape=box, label=\"%s\"];", id, label);
		case EDGE:
			return psprintf("n%d -> n%d [label=\"%s\"];", id, to, label);
		case ITERATION:
			return psprintf("n%d -> n%d [style=dashed];", id, to);
	}
	pg_unreachable();
}

static const Language dot = {
	.opening = "digraph {",
	.closing = "}",
	.box_closing = "}",
	.line_break = "\\n",
	.escape = dot_escape,
	.format = dot_format,
};

static void
draw(Output *output, int depth, Element element, int id, int to, List *label_lines)
{
	const Language *language = output->language;
	StringInfoData label;
	ListCell *cell;

	initStringInfo(&label);
	foreach(cell, label_lines)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&label, language->line_break);
		language->escape(&label, printable(lfirst(cell)));
	}
	add_line(output, depth, language->format(element, id, to, label.data));
}

static void
draw_node(Output *output, int depth, const GraphNode *node)
{
	char *title =
		strcmp(node->name, node->op->name) == 0 ? pstrdup(node->name) : psprintf("%s (%s)", node->name, node->op->name);

	draw(output, depth, NODE, node->id, 0, lcons(title, node_counts(output->explanation, node)));
}

/* A phase gets a box only if it has a neighbour. */
static void
draw_phases(Output *output, int depth, List *phases)
{
	bool boxed = list_length(phases) > 1;
	int inside = depth + boxed;
	ListCell *phase;
	ListCell *cell;

	check_stack_depth();
	foreach(phase, phases)
	{
		List *nodes = lfirst(phase);

		if (boxed)
			draw(output, depth, BOX, output->nboxes++, 0,
				 list_make1(psprintf("phase %d", ((GraphNode *) linitial(nodes))->phase)));
		foreach(cell, nodes)
		{
			const GraphNode *node = lfirst(cell);
			List *inner = nodes_by_phase(output->explanation->graph, node);

			draw_node(output, inside, node);
			if (inner == NIL)
				continue;
			draw(output, inside, BOX, output->nboxes++, 0, list_make1(psprintf("for each item of %s", node->name)));
			draw_phases(output, inside + 1, inner);
			add_line(output, inside, output->language->box_closing);
		}
		if (boxed)
			add_line(output, depth, output->language->box_closing);
	}
}

static List *
wrap_columns(const char *columns)
{
	List *lines = NIL;
	const char *comma;

	while (strnlen(columns, LABEL_WIDTH) == LABEL_WIDTH && (comma = strstr(columns + LABEL_WIDTH, ", ")) != NULL)
	{
		lines = lappend(lines, pnstrdup(columns, comma + 1 - columns));
		columns = comma + 2;
	}
	return lappend(lines, pstrdup(columns));
}

static void
draw_edge(Output *output, const GraphEdge *edge)
{
	const char *columns = output->explanation->columns[edge->id];
	List *label = list_make1(psprintf("%s (%s)", graph_port_name(edge->from, edge->port), edge_type_names[edge->type]));

	label = list_concat(label, edge_counts(output->explanation, edge));
	if (columns)
		label = list_concat(label, wrap_columns(columns));
	draw(output, 1, EDGE, edge->from->id, edge->to->id, label);
}

static List *
draw_graph(const Explanation *explanation, const Language *language)
{
	Output output = {.explanation = explanation, .language = language};
	ListCell *cell;
	ListCell *edge;

	add_line(&output, 0, language->opening);
	draw_phases(&output, 1, nodes_by_phase(explanation->graph, NULL));
	foreach(cell, explanation->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (node->iterator && graph_is_source(node))
			draw(&output, 1, ITERATION, node->iterator->id, node->id, NIL);
		foreach(edge, node->outputs)
			draw_edge(&output, lfirst(edge));
	}
	if (language->closing)
		add_line(&output, 0, language->closing);
	return output.lines;
}

List *
explain_as_mermaid(const Explanation *explanation)
{
	return draw_graph(explanation, &mermaid);
}

List *
explain_as_dot(const Explanation *explanation)
{
	return draw_graph(explanation, &dot);
}
