/*
 * xml_path.c
 *	  The paths of the options "record" and "fields": a small part of XPath.
 */
#include "postgres.h"

#include <libxml/tree.h>

#include "mb/pg_wchar.h"

#include "formats/xml_path.h"

/* ----------------------------------------------------------------- parsing */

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

/* ---------------------------------------------------------------- matching */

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

void
xml_path_visit(const XmlPath *path, const XmlTree *tree, const XmlNode *element, XmlVisitor visit, void *arg)
{
	const XmlStep *step = path->steps;
	XmlPath rest;
	int position = 0;

	if (path->nsteps == 0)
	{
		visit(arg, element);
		return;
	}
	rest = (XmlPath){.nsteps = path->nsteps - 1, .steps = path->steps + 1};
	foreach_xml_child(child, element)
	{
		if (child->kind != step->kind || !xml_name_matches(step->name, child->prefix, child->name))
			continue;
		if (step->position > 0 ? ++position == step->position : step->wanted == NULL || passes_test(step, tree, child))
			xml_path_visit(&rest, tree, child, visit, arg);
	}
}
