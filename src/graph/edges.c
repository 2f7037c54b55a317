/*
 * edges.c
 *	  Connect the nodes of a graph as their "from" keys say, and find ports and edges by name.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"

#include "core/document.h"
#include "core/text.h"
#include "graph/graph.h"

const char *const edge_type_names[] = {"direct", "fast", "buffered", "phase", NULL};
static const char *const assignable_types[] = {"direct", "fast", "buffered", NULL};

static const SluiceOption edge_options[] = {
	{.name = "node", .type = SLUICE_OPTION_TEXT, .required = true},
	{.name = "port", .type = SLUICE_OPTION_TEXT},
	{.name = "as", .type = SLUICE_OPTION_TEXT},
	{.name = "type", .type = SLUICE_OPTION_CHOICE, .choices = assignable_types},
	{.name = "fast_propagate", .type = SLUICE_OPTION_BOOLEAN},
	{.name = "columns", .type = SLUICE_OPTION_SQL_LIST},
	{.name = "debug", .type = SLUICE_OPTION_JSON},
	{0},
};

static char *
numbered_port_name(const GraphNode *node, int port)
{
	int offset = port - node->noutputs;

	if (offset < 0)
		return pstrdup(node->op->ports ? node->op->ports[port] : "out");
	return psprintf("%s%d", offset % 2 == 0 ? "reject" : "error", offset / 2);
}

const char *
graph_port_name(const GraphNode *node, int port)
{
	if (port == graph_reject_port(node, graph_main_input(node)))
		return "reject";
	if (port == graph_error_port(node, graph_main_input(node)))
		return "error";
	return numbered_port_name(node, port);
}

static int
find_port(const GraphNode *node, const char *name)
{
	List *names = NIL;

	if (name == NULL)
	{
		if (node->noutputs == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("node \"%s\" is a consumer, and has no output", node->name),
					errhint("Name the node before it, or \"%s.reject\" for the records that it refuses.", node->name));
		return 0;
	}

	for (int port = 0; port < graph_port_count(node); port++)
	{
		if (strcmp(name, graph_port_name(node, port)) == 0 || strcmp(name, numbered_port_name(node, port)) == 0 ||
			(port < node->noutputs && strcmp(name, psprintf("%d", port)) == 0))
			return port;
		names = lappend(names, pstrdup(graph_port_name(node, port)));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("node \"%s\" has no port \"%s\"", node->name, name),
			errhint_nearest(name, names));
}

/* Find the node and port for "node" or "node.port", or raise an error. */
GraphNode *
graph_find_port(const Graph *graph, const char *reference, int *port)
{
	const char *dot = strchr(reference, '.');
	const char *name = dot ? pnstrdup(reference, dot - reference) : reference;
	GraphNode *node = graph_find_node(graph, name);

	if (node == NULL)
	{
		List *names = NIL;
		ListCell *cell;

		foreach(cell, graph->nodes)
			names = lappend(names, pstrdup(((GraphNode *) lfirst(cell))->name));
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("there is no node \"%s\"", name),
				errhint_nearest(name, names));
	}
	*port = find_port(node, dot ? dot + 1 : NULL);
	return node;
}

/* Return all the names that a user may give an edge. */
List *
graph_edge_names(const GraphEdge *edge)
{
	const char *from = edge->from->name;
	const char *consumer = strstr(edge->name, "->");
	List *starts = list_make3(pstrdup(from), psprintf("%s.%s", from, graph_port_name(edge->from, edge->port)),
							  psprintf("%s.%s", from, numbered_port_name(edge->from, edge->port)));
	List *names = NIL;
	ListCell *cell;

	if (edge->port < edge->from->noutputs)
		starts = lappend(starts, psprintf("%s.%d", from, edge->port));
	foreach(cell, starts)
		names = lappend(lappend(names, lfirst(cell)), psprintf("%s%s", (char *) lfirst(cell), consumer));
	return names;
}

void
graph_refuse_ambiguous_edge(const char *reference, List *names)
{
	ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS), errmsg("\"%s\" fits %d edges", reference, list_length(names)),
			errhint("Give a whole name, such as \"%s\" or \"%s\".", (char *) linitial(names), (char *) lsecond(names)));
}

static GraphEdge *
find_edge(const Graph *graph, const char *reference)
{
	GraphEdge *found = NULL;
	List *fitting = NIL;
	List *all = NIL;
	ListCell *cell;

	foreach(cell, graph->edges)
	{
		GraphEdge *edge = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (strcmp(reference, edge->name) == 0)
			return edge;
		all = lappend(all, unconstify(char *, edge->name));
		if (strncmp(reference, edge->from->name, strlen(edge->from->name)) == 0 &&
			text_position_in(reference, graph_edge_names(edge)) >= 0)
		{
			found = edge;
			fitting = lappend(fitting, llast(all));
		}
	}
	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("there is no edge \"%s\"", reference),
				errhint_nearest(reference, all));
	if (list_length(fitting) > 1)
		graph_refuse_ambiguous_edge(reference, fitting);
	return found;
}

/* Return the nearest edge whose "columns" a producer can take as its own, or NULL. */
const GraphEdge *
graph_declaring_edge(const GraphNode *producer)
{
	List *nodes = list_make1(unconstify(GraphNode *, producer));
	Bitmapset *seen = NULL;

	/* Breadth first: the list grows as it is read. */
	for (int i = 0; i < list_length(nodes); i++)
	{
		const GraphNode *node = list_nth(nodes, i);
		ListCell *cell;

		foreach(cell, node->outputs)
		{
			GraphEdge *edge = lfirst(cell);

			if (edge->port >= (node == producer ? 1 : node->noutputs))
				continue;
			if (edge->columns || edge->fixed_columns)
				return edge;
			if (edge->to->op->passes_columns && !bms_is_member(edge->to->id, seen))
			{
				seen = bms_add_member(seen, edge->to->id);
				nodes = lappend(nodes, edge->to);
			}
		}
	}
	return NULL;
}

/* ---------------------------------------------------------- debug settings */

static const SluiceOption debug_options[] = {
	{.name = "max_records", .type = SLUICE_OPTION_INTEGER},
	{.name = "last", .type = SLUICE_OPTION_BOOLEAN, .default_json = "true"},
	{.name = "sample", .type = SLUICE_OPTION_BOOLEAN},
	{.name = "where", .type = SLUICE_OPTION_SQL},
	{0},
};

typedef struct DebugRequest
{
	Graph *graph;
	Jsonb *settings;
	ErrorLocation location;
} DebugRequest;

/* Read the value of an edge's "debug". */
static DebugSettings *
debug_settings_parse(Jsonb *json, ErrorLocation *location)
{
	DebugSettings *settings = palloc0(sizeof(DebugSettings));
	Options *options;

	location->option = "debug";
	if (doc_type(json) == jbvBool)
	{
		settings->on = strcmp(doc_text(json), "true") == 0;
		json = doc_parse("{}");
	}
	else if (doc_type(json) == jbvObject)
		settings->on = true;
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("must be true, false or an object, not %s", doc_excerpt(json)),
				errhint("To keep the last 100 records, give {\"max_records\": 100}."));

	options_check_keys(json, options_names(debug_options));
	options = options_read(debug_options, json, &location->option);
	settings->max_records =
		options_get(options, "max_records")->given ? options_get(options, "max_records")->integer : NO_LIMIT;
	settings->last = options_get(options, "last")->boolean;
	settings->sample = options_get(options, "sample")->boolean;
	settings->where = options_get(options, "where")->text;
	return settings;
}

static void
request_for_edge(DebugRequest *request, GraphEdge *edge, Jsonb *json)
{
	request->location.edge = edge->name;
	if (edge->debug && edge->debug->requested)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("it is named twice"));
	edge->debug = debug_settings_parse(json, &request->location);
	edge->debug->requested = true;
	request->location = (ErrorLocation){.option = "debug"};
}

static void
read_request(void *arg)
{
	DebugRequest *request = arg;
	ListCell *cell;

	if (doc_type(request->settings) == jbvBool)
	{
		foreach(cell, request->graph->edges)
			request_for_edge(request, lfirst(cell), request->settings);
	}
	else if (doc_type(request->settings) == jbvObject)
	{
		foreach(cell, doc_keys(request->settings))
		{
			GraphEdge *edge = find_edge(request->graph, lfirst(cell));
			Jsonb *json = doc_field(request->settings, lfirst(cell));

			if (doc_type(json) != jbvNull)
				request_for_edge(request, edge, json);
		}
	}
	else if (doc_type(request->settings) != jbvNull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("must be true, false or an object of edges and their settings, not %s",
					   doc_excerpt(request->settings)));
}

/* Apply the argument "debug" of sluice.run(), which overrules the definition. */
void
debug_settings_request(Graph *graph, Jsonb *settings)
{
	DebugRequest request = {.graph = graph, .settings = settings, .location.option = "debug"};

	with_error_location(&request.location, read_request, &request);
}

/* Return the settings that hold for an edge, given the graph's switch and default. */
DebugSettings
debug_settings_of(const Graph *graph, const GraphEdge *edge)
{
	const SluiceValue *all = options_get(graph->options, "debug");
	const SluiceValue *max_records = options_get(graph->options, "debug_max_records");
	DebugSettings settings = {.on = all->boolean, .max_records = NO_LIMIT, .last = true};

	if (edge->debug)
		settings = *edge->debug;
	if (all->given && !all->boolean && !settings.requested)
		settings.on = false;
	if (settings.max_records == NO_LIMIT && max_records->given)
		settings.max_records = max_records->integer;
	return settings;
}

/* -------------------------------------------------------------- connecting */

/* Give a node its next input, which attach() will connect. */
static GraphEdge *
add_input(Graph *graph, GraphNode *to)
{
	GraphEdge *edge = palloc0(sizeof(GraphEdge));

	edge->id = list_length(graph->edges);
	edge->to = to;
	edge->input = list_length(to->inputs);
	graph->edges = lappend(graph->edges, edge);
	to->inputs = lappend(to->inputs, edge);
	return edge;
}

static void
attach(GraphEdge *edge, GraphNode *from, int port)
{
	edge->from = from;
	edge->port = port;
	edge->alias = from->name;
	edge->name = psprintf("%s.%s->%s", from->name, graph_port_name(from, port), edge->to->name);

	/* One port may feed a node twice. */
	for (int input = 0; input < edge->input; input++)
	{
		GraphEdge *other = list_nth(edge->to->inputs, input);

		if (other->from == from && other->port == port)
		{
			edge->name = psprintf("%s.%d", edge->name, edge->input);
			break;
		}
	}
	from->outputs = lappend(from->outputs, edge);
}

GraphEdge *
graph_add_edge(Graph *graph, GraphNode *from, int port, GraphNode *to)
{
	GraphEdge *edge = add_input(graph, to);

	attach(edge, from, port);
	return edge;
}

static void
parse_edge(Graph *graph, GraphEdge *edge, Jsonb *definition, ErrorLocation *location)
{
	Options *options;
	const char *reference;
	const char *key = location->option;
	Jsonb *node;
	GraphNode *from;
	int port;

	if (doc_type(definition) == jbvString)
		definition = doc_with(NULL, "node", definition);
	else if (doc_type(definition) != jbvObject)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("an edge is \"node\", \"node.port\" or an object, not %s", doc_excerpt(definition)));

	/* From here on an error can name the edge, if only by its ends. */
	node = doc_field(definition, "node");
	if (node && doc_type(node) == jbvString)
		location->edge = psprintf("%s->%s", text_excerpt(doc_text(node), strlen(doc_text(node))), edge->to->name);
	options_check_keys(definition, options_names(edge_options));
	options = options_read(edge_options, definition, &location->option);
	location->option = key;

	reference = options_get(options, "node")->text;
	if (options_get(options, "port")->given)
		reference = psprintf("%s.%s", reference, options_get(options, "port")->text);
	from = graph_find_port(graph, reference, &port);
	attach(edge, from, port);
	location->edge = edge->name;

	if (options_get(options, "as")->given)
		edge->alias = options_get(options, "as")->text;
	if (edge->alias[0] == '\0' || strlen(edge->alias) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("\"as\" must be a name of 1 to %d bytes", NAMEDATALEN - 1));

	if (options_get(options, "type")->given)
		edge->type = options_get(options, "type")->integer;
	else if (options_get(options, "fast_propagate")->boolean)
		edge->type = EDGE_FAST;
	edge->columns = options_get(options, "columns")->text;
	if (options_get(options, "debug")->given)
		edge->debug = debug_settings_parse(options_get(options, "debug")->json, location);
	location->edge = NULL;
}

static List *
edges_under(const GraphNode *node, const char *key, bool many)
{
	Jsonb *given = doc_field(node->definition, key);
	List *edges;

	if (given == NULL || doc_type(given) == jbvNull)
		return NIL;

	edges = doc_elements(given);
	if (edges == NIL || (list_length(edges) > 1 && !many))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" must give %s edge", key, many ? "at least one" : "exactly one"));
	if (list_length(edges) > GRAPH_MAX_INPUTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a node can have at most %d inputs", GRAPH_MAX_INPUTS));
	return edges;
}

/* The definitions of a node's edges, in port order. */
static List *
input_definitions(const Graph *graph, const GraphNode *node)
{
	const SluiceOperator *op = node->op;
	List *side = op->side_input ? edges_under(node, op->side_input, false) : NIL;
	List *from = edges_under(node, "from", op->many_inputs);

	if (op->side_input && side == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("option \"%s\" is required", op->side_input));

	if (from == NIL && graph_needs_input(op))
	{
		if (node->id == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("there is no node above it to read from"),
					errhint("Put a producer first, or name one in \"from\"."));
		from = list_make1(doc_string(((GraphNode *) list_nth(graph->nodes, node->id - 1))->name));
	}
	return list_concat(side, from);
}

void
graph_connect(Graph *graph, ErrorLocation *location)
{
	List *definitions = NIL;
	ListCell *cell;
	ListCell *definition;

	/* A node's ports depend on its inputs, so count all of those first. */
	foreach(cell, graph->nodes)
	{
		GraphNode *node = lfirst(cell);

		location->node = node->name;
		foreach(definition, input_definitions(graph, node))
		{
			add_input(graph, node);
			definitions = lappend(definitions, lfirst(definition));
		}
		if (list_length(definitions) > GRAPH_MAX_EDGES)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a graph can have at most %d edges", GRAPH_MAX_EDGES));
	}

	forboth(cell, graph->edges, definition, definitions)
	{
		GraphEdge *edge = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		location->node = edge->to->name;
		location->option = graph_is_side_input(edge->to, edge->input) ? edge->to->op->side_input : "from";
		parse_edge(graph, edge, lfirst(definition), location);
	}
	*location = (ErrorLocation){0};
}
