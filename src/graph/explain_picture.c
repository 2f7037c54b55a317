/*
 * explain_picture.c
 *	  A graph as a picture, in Mermaid's language or in Graphviz's.
 *
 * Shapes go by number.  A user's words appear only in labels, escaped.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "graph/explain.h"

/* A list of columns is broken into lines of at least this many bytes. */
#define LABEL_WIDTH 24

typedef enum Element
{
	BOX,
	NODE,
	EDGE,
	ITERATION, /* from an iterator to where its work starts */
} Element;

typedef struct Language
{
	const char *opening;
	const char *closing; /* or NULL */
	const char *box_closing;
	const char *line_break;
	void (*escape)(StringInfo label, const char *text);
	char *(*spell)(Element element, int id, int to, const char *label);
} Language;

typedef struct Picture
{
	const Explanation *explanation;
	const Language *language;
	List *lines;
	int nboxes;
} Picture;

/* ---------------------------------------------------------------- Mermaid */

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
mermaid_spell(Element element, int id, int to, const char *label)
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
	.spell = mermaid_spell,
};

/* -------------------------------------------------------------------- DOT */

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
dot_spell(Element element, int id, int to, const char *label)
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
	.spell = dot_spell,
};

/* ---------------------------------------------------------------- drawing */

static void
add_line(Picture *picture, int depth, const char *text)
{
	CHECK_FOR_INTERRUPTS();
	picture->lines = lappend(picture->lines, psprintf("%*s%s", 2 * depth, "", text));
}

static void
draw(Picture *picture, int depth, Element element, int id, int to, List *label_lines)
{
	const Language *language = picture->language;
	StringInfoData label;
	ListCell *cell;

	initStringInfo(&label);
	foreach(cell, label_lines)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&label, language->line_break);
		language->escape(&label, explain_printable(lfirst(cell)));
	}
	add_line(picture, depth, language->spell(element, id, to, label.data));
}

static void
draw_node(Picture *picture, int depth, const GraphNode *node)
{
	char *title =
		strcmp(node->name, node->op->name) == 0 ? pstrdup(node->name) : psprintf("%s (%s)", node->name, node->op->name);

	draw(picture, depth, NODE, node->id, 0, lcons(title, explain_node_counts(picture->explanation, node)));
}

/* A phase gets a box only if it has a neighbour. */
static void
draw_phases(Picture *picture, int depth, List *phases)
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
			draw(picture, depth, BOX, picture->nboxes++, 0,
				 list_make1(psprintf("phase %d", ((GraphNode *) linitial(nodes))->phase)));
		foreach(cell, nodes)
		{
			const GraphNode *node = lfirst(cell);
			List *inner = explain_phases(picture->explanation->graph, node);

			draw_node(picture, inside, node);
			if (inner == NIL)
				continue;
			draw(picture, inside, BOX, picture->nboxes++, 0, list_make1(psprintf("for each item of %s", node->name)));
			draw_phases(picture, inside + 1, inner);
			add_line(picture, inside, picture->language->box_closing);
		}
		if (boxed)
			add_line(picture, depth, picture->language->box_closing);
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
draw_edge(Picture *picture, const GraphEdge *edge)
{
	const char *columns = picture->explanation->columns[edge->id];
	List *label = list_make1(psprintf("%s (%s)", graph_port_name(edge->from, edge->port), edge_type_names[edge->type]));

	label = list_concat(label, explain_edge_counts(picture->explanation, edge));
	if (columns)
		label = list_concat(label, wrap_columns(columns));
	draw(picture, 1, EDGE, edge->from->id, edge->to->id, label);
}

static List *
draw_graph(const Explanation *explanation, const Language *language)
{
	Picture picture = {.explanation = explanation, .language = language};
	ListCell *cell;
	ListCell *output;

	add_line(&picture, 0, language->opening);
	draw_phases(&picture, 1, explain_phases(explanation->graph, NULL));
	foreach(cell, explanation->graph->nodes)
	{
		const GraphNode *node = lfirst(cell);

		if (node->iterator && graph_is_source(node))
			draw(&picture, 1, ITERATION, node->iterator->id, node->id, NIL);
		foreach(output, node->outputs)
			draw_edge(&picture, lfirst(output));
	}
	if (language->closing)
		add_line(&picture, 0, language->closing);
	return picture.lines;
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
