/*
 * explain_text.c
 *	  A graph as an indented outline, in the order in which it runs.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "graph/explain.h"

typedef struct Outline
{
	const Explanation *explanation;
	List *lines;
} Outline;

static void
add_line(Outline *outline, int depth, const char *text)
{
	CHECK_FOR_INTERRUPTS();
	outline->lines = lappend(outline->lines, psprintf("%*s%s", 2 * depth, "", explain_printable(text)));
}

static void
add_lines(Outline *outline, int depth, const char *label, List *texts)
{
	ListCell *cell;

	foreach(cell, texts)
		add_line(outline, depth, psprintf("%s: %s", label, (char *) lfirst(cell)));
}

static void
add_order(Outline *outline, int depth, const char *label, List *nodes, bool backward)
{
	int count = list_length(nodes);
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "%s:", label);
	for (int i = 0; i < count; i++)
		appendStringInfo(&line, "%s %s", i > 0 ? "," : "",
						 ((GraphNode *) list_nth(nodes, backward ? count - 1 - i : i))->name);
	add_line(outline, depth, line.data);
}

static void
add_node(Outline *outline, int depth, const GraphNode *node)
{
	const Explanation *explanation = outline->explanation;
	ListCell *cell;

	add_line(outline, depth, psprintf("node %s (%s)", node->name, node->op->name));
	add_lines(outline, depth + 1, "counts", explain_node_counts(explanation, node));
	foreach(cell, node->outputs)
	{
		const GraphEdge *edge = lfirst(cell);
		const char *columns = explanation->columns[edge->id];

		add_line(outline, depth + 1, psprintf("edge %s (%s)", edge->name, edge_type_names[edge->type]));
		add_line(outline, depth + 2, psprintf("columns: %s", columns ? columns : "(not known)"));
		add_lines(outline, depth + 2, "counts", explain_edge_counts(explanation, edge));
	}
}

static void
add_phases(Outline *outline, int depth, List *phases)
{
	ListCell *phase;
	ListCell *cell;

	check_stack_depth();
	foreach(phase, phases)
	{
		List *nodes = lfirst(phase);

		add_line(outline, depth, psprintf("phase %d", ((GraphNode *) linitial(nodes))->phase));
		add_order(outline, depth + 1, "begin", nodes, true);
		add_order(outline, depth + 1, "main", nodes, false);
		add_order(outline, depth + 1, "end", nodes, false);
		foreach(cell, nodes)
			add_node(outline, depth + 1, lfirst(cell));
		foreach(cell, nodes)
		{
			const GraphNode *node = lfirst(cell);
			List *inner = explain_phases(outline->explanation->graph, node);

			if (inner == NIL)
				continue;
			add_line(outline, depth + 1,
					 psprintf("for each item of %s%s", node->name, node->continues ? " (on error continue)" : ""));
			add_phases(outline, depth + 2, inner);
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

List *
explain_as_text(const Explanation *explanation)
{
	const RunRecord *run = explanation->run;
	Outline outline = {.explanation = explanation};

	if (explanation->name)
		add_line(&outline, 0, psprintf("graph %s", explanation->name));
	if (run)
		add_line(&outline, 0, describe_run(run));
	add_lines(&outline, 0, "before", explanation->graph->before);
	add_phases(&outline, 0, explain_phases(explanation->graph, NULL));
	add_lines(&outline, 0, "after", explanation->graph->after);
	return outline.lines;
}
