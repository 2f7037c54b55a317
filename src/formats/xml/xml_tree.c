/*
 * xml_tree.c
 *	  One XML element with all that it holds: build it from events, write it out, and follow paths in it.
 *
 * A record's own bytes may depend on entities and namespaces that are declared elsewhere in its
 * file, so the text for its reject is written from the tree.
 */
#include "postgres.h"

#include <libxml/tree.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "formats/xml/xml_format.h"

/* A node takes far more room than "<a/>", so their number has a limit of its own. */
#define MIN_NODE_LIMIT ((Size) 1024 * 1024)

/* The namespaces that the text written so far has in force, innermost first. */
typedef struct NamespaceScope
{
	const XmlNode *node; /* whose prefix and uri are bound */
	const struct NamespaceScope *outer;
} NamespaceScope;

/* ---------------------------------------------------------------- building */

void
xml_tree_init(XmlTree *tree, Size max_size)
{
	*tree = (XmlTree){.capacity = 64, .open = -1, .max_size = max_size};
	tree->nodes = palloc(sizeof(XmlNode) * tree->capacity);
	initStringInfo(&tree->text);
}

static XmlNode *
add_node(XmlTree *tree, const XmlEvent *event, int start)
{
	if (tree->nnodes == tree->capacity)
		tree->nodes = repalloc_huge(tree->nodes, sizeof(XmlNode) * (tree->capacity *= 2));
	tree->nodes[tree->nnodes] = (XmlNode){event->kind, 1, start, event->length, event->name, event->prefix, event->uri};
	return &tree->nodes[tree->nnodes++];
}

/* Join the pieces of one text in one node.  While a text may still go on, its span is 0. */
static void
add_text(XmlTree *tree, const XmlEvent *event)
{
	XmlNode *last = &tree->nodes[tree->nnodes - 1];

	if (last->span == 0)
		last->length += event->length;
	else
		add_node(tree, event, tree->text.len)->span = 0;
}

static void
end_element(XmlTree *tree)
{
	XmlNode *element = &tree->nodes[tree->open];

	element->span = tree->nnodes - tree->open;
	tree->open = element->start;
	if (element[element->span - 1].kind == XML_EVENT_TEXT)
		tree->size += strlen(element->name) + 2;
}

/* Add an event, or return false if the tree is too large.  If no element is open, this begins a new tree. */
bool
xml_tree_add(XmlTree *tree, const XmlEvent *event)
{
	if (tree->open < 0)
	{
		tree->nnodes = 0;
		tree->size = 0;
		tree->line = event->line;
		resetStringInfo(&tree->text);
	}
	else if (event->kind != XML_EVENT_TEXT && tree->nodes[tree->nnodes - 1].span == 0)
		tree->nodes[tree->nnodes - 1].span = 1;

	switch (event->kind)
	{
		case XML_EVENT_START:
			add_node(tree, event, tree->open);
			tree->open = tree->nnodes - 1;
			tree->size += strlen(event->name) + 3;
			break;
		case XML_EVENT_NAMESPACE:
			break;
		case XML_EVENT_ATTRIBUTE:
			add_node(tree, event, tree->text.len);
			tree->size += strlen(event->name) + 4;
			break;
		case XML_EVENT_TEXT:
			add_text(tree, event);
			break;
		case XML_EVENT_END:
			end_element(tree);
			break;
	}

	tree->size += event->length;
	if (tree->size > tree->max_size || (Size) tree->nnodes > Max(MIN_NODE_LIMIT, tree->max_size / sizeof(XmlNode)))
		return false;
	if (event->length > 0)
		appendBinaryStringInfo(&tree->text, event->text, event->length);
	return true;
}

/* ----------------------------------------------------------------- writing */

static const char *
escape_of(char c, bool in_attribute)
{
	switch (c)
	{
		case '&':
			return "&amp;";
		case '<':
			return "&lt;";
		case '>':
			return "&gt;";
		case '\r':
			return "&#13;";
		case '"':
			return in_attribute ? "&quot;" : NULL;
		case '\n':
			return in_attribute ? "&#10;" : NULL;
		case '\t':
			return in_attribute ? "&#9;" : NULL;
		default:
			return NULL;
	}
}

static void
write_text(StringInfo out, FieldText text, bool in_attribute)
{
	int done = 0;

	for (int i = 0; i < text.length; i++)
	{
		const char *escape = escape_of(text.data[i], in_attribute);

		if (escape == NULL)
			continue;
		appendBinaryStringInfo(out, text.data + done, i - done);
		appendStringInfoString(out, escape);
		done = i + 1;
	}
	appendBinaryStringInfo(out, text.data + done, text.length - done);
}

static void
write_value(StringInfo out, FieldText value)
{
	appendStringInfoString(out, "=\"");
	write_text(out, value, true);
	appendStringInfoCharMacro(out, '"');
}

static void
write_name(StringInfo out, char before, const XmlNode *node)
{
	appendStringInfoCharMacro(out, before);
	if (node->prefix != NULL)
	{
		appendStringInfoString(out, node->prefix);
		appendStringInfoCharMacro(out, ':');
	}
	appendStringInfoString(out, node->name);
}

/* Declare the node's namespace unless it is in force.  The parser keeps one copy of each name. */
static const NamespaceScope *
declare_namespace(StringInfo out, const XmlNode *node, const NamespaceScope *scope)
{
	const NamespaceScope *binding = scope;
	const char *uri = node->uri != NULL ? node->uri : "";
	NamespaceScope *inner;

	while (binding != NULL && binding->node->prefix != node->prefix)
		binding = binding->outer;
	if (node->uri == (binding != NULL ? binding->node->uri : NULL) ||
		(node->prefix != NULL && strcmp(node->prefix, "xml") == 0))
		return scope;

	appendStringInfoString(out, " xmlns");
	if (node->prefix != NULL)
		appendStringInfo(out, ":%s", node->prefix);
	write_value(out, field_of_string(uri));
	inner = palloc(sizeof(NamespaceScope));
	*inner = (NamespaceScope){node, scope};
	return inner;
}

static void
write_element(const XmlTree *tree, const XmlNode *element, const NamespaceScope *scope, StringInfo out)
{
	const XmlNode *end = element + element->span;
	const XmlNode *child = element + 1;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	write_name(out, '<', element);
	scope = declare_namespace(out, element, scope);
	for (; child < end && child->kind == XML_EVENT_ATTRIBUTE; child++)
	{
		if (child->prefix != NULL)
			scope = declare_namespace(out, child, scope);
		write_name(out, ' ', child);
		write_value(out, xml_node_text(tree, child));
	}
	if (child == end)
	{
		appendStringInfoString(out, "/>");
		return;
	}

	appendStringInfoCharMacro(out, '>');
	for (; child < end; child += child->span)
	{
		if (child->kind == XML_EVENT_TEXT)
			write_text(out, xml_node_text(tree, child), false);
		else
			write_element(tree, child, scope, out);
	}
	appendStringInfoCharMacro(out, '<');
	write_name(out, '/', element);
	appendStringInfoCharMacro(out, '>');
}

/* Append an element as XML that can be parsed by itself, in UTF-8. */
void
xml_tree_write(const XmlTree *tree, const XmlNode *element, StringInfo out)
{
	write_element(tree, element, NULL, out);
}

/* ----------------------------------------------------------- parsing paths */

static bool
skip(const char **next, const char *expected)
{
	if (strncmp(*next, expected, strlen(expected)) != 0)
		return false;
	*next += strlen(expected);
	return true;
}

static const char *
take_until(const char **next, const char *stops)
{
	const char *text = pnstrdup(*next, strcspn(*next, stops));

	*next += strlen(text);
	return text;
}

static bool
parse_name(const char **next, XmlName *name)
{
	name->local = take_until(next, ":/[]=");
	if (skip(next, ":"))
	{
		name->prefix = name->local;
		name->local = take_until(next, "/[]=");
	}
	return xmlValidateNCName((const xmlChar *) name->local, 0) == 0;
}

/* Parse what is between the brackets of phone[2] or phone[@type='home']. */
static bool
parse_predicate(const char **next, XmlStep *step)
{
	const char *quote;

	if (!skip(next, "@"))
	{
		const char *digits = take_until(next, "]");

		if (strlen(digits) > 9 || digits[strspn(digits, "0123456789")] != '\0')
			return false;
		step->position = (int) strtol(digits, NULL, 10);
		return step->position > 0;
	}
	if (!parse_name(next, &step->test) || !skip(next, "="))
		return false;
	quote = **next == '"' ? "\"" : "'";
	if (!skip(next, quote))
		return false;
	step->wanted = take_until(next, quote);
	return skip(next, quote);
}

static bool
parse_steps(const char *text, XmlPath *path)
{
	const char *next = pg_server_to_any(text, (int) strlen(text), PG_UTF8);
	XmlStep *step;

	path->steps = palloc0(sizeof(XmlStep) * Min(strlen(next) + 1, XML_MAX_NESTING + 1));
	do
	{
		step = &path->steps[path->nsteps++];
		step->kind = skip(&next, "@") ? XML_EVENT_ATTRIBUTE : XML_EVENT_START;
		if (path->nsteps > XML_MAX_NESTING || !parse_name(&next, &step->name))
			return false;
		if (step->kind == XML_EVENT_START && skip(&next, "[") && !(parse_predicate(&next, step) && skip(&next, "]")))
			return false;
	} while (step->kind == XML_EVENT_START && skip(&next, "/"));
	return *next == '\0';
}

/* Parse the option "record", or raise an error. */
XmlPath
xml_path_of_record(const char *text)
{
	const char *next = text;
	XmlPath path = {.absolute = !skip(&next, "//") && skip(&next, "/")};

	if (strpbrk(next, "@[") != NULL || !parse_steps(next, &path))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"record\" must name an XML element, not \"%s\"", text),
				errhint("Write it as \"order\", \"orders/order\" or \"/export/orders/order\"."));
	return path;
}

/* Parse an entry of the option "fields", or raise an error. */
XmlPath
xml_path_of_field(const FieldPath *field)
{
	const char *next = field->path;
	XmlPath path = {0};

	skip(&next, "./");
	if (strcmp(next, ".") != 0 && !parse_steps(next, &path))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"fields\" has an invalid path for column \"%s\": \"%s\"", field->column, field->path),
			errhint(
				"A path leads down from the record, such as \"address/city\", \"price/@currency\", \"phone[2]\" or \"phone[@type='home']\"."));
	return path;
}

/* --------------------------------------------------------- following paths */

static bool
passes_test(const XmlStep *step, const XmlTree *tree, const XmlNode *element)
{
	foreach_xml_child(child, element)
	{
		FieldText value;

		if (child->kind != XML_EVENT_ATTRIBUTE)
			break;
		value = xml_node_text(tree, child);
		if (xml_name_matches(step->test, child->prefix, child->name) &&
			fields_are_same(field_of_string(step->wanted), value))
			return true;
	}
	return false;
}

/* Call the walker for each node that the path leads to from an element. */
void
xml_path_walk(const XmlPath *path, const XmlTree *tree, const XmlNode *element, XmlWalker walker, void *arg)
{
	const XmlStep *step = path->steps;
	XmlPath rest;
	int position = 0;

	if (path->nsteps == 0)
	{
		walker(arg, element);
		return;
	}
	rest = (XmlPath){.nsteps = path->nsteps - 1, .steps = path->steps + 1};
	foreach_xml_child(child, element)
	{
		if (child->kind != step->kind || !xml_name_matches(step->name, child->prefix, child->name))
			continue;
		if (step->position > 0 ? ++position == step->position : step->wanted == NULL || passes_test(step, tree, child))
			xml_path_walk(&rest, tree, child, walker, arg);
	}
}
