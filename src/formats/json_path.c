/*
 * json_path.c
 *	  Parse a path to a nested JSON value, and follow it.
 */
#include "postgres.h"

#include "formats/json_path.h"

/* Returns what follows the step, or NULL if there is no valid one. */
static const char *
parse_step(const char *p, bool first, JsonStep *step)
{
	Size length;

	*step = (JsonStep){.index = -1};
	if (*p == '[')
	{
		length = strspn(++p, "0123456789");
		step->index = strtoi64(p, NULL, 10);
		return length > 0 && p[length] == ']' ? p + length + 1 : NULL;
	}
	if (!first && *p++ != '.')
		return NULL;
	if (*p == '"')
	{
		length = strcspn(++p, "\"");
		step->name = pnstrdup(p, length);
		return p[length] == '"' ? p + length + 1 : NULL;
	}
	length = strcspn(p, ".[");
	step->name = pnstrdup(p, length);
	if (strspn(p, "0123456789") == length)
		step->index = strtoi64(p, NULL, 10);
	return length > 0 ? p + length : NULL;
}

List *
json_path_parse(const char *path, const char *option)
{
	const char *p = path + (path[0] == '$' && strchr(".[", path[1]) != NULL);
	List *steps = NIL;

	while (*p != '\0')
	{
		JsonStep *step = palloc(sizeof(JsonStep));

		p = parse_step(p, p == path, step);
		if (p == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid path \"%s\" in option \"%s\"", path, option),
					errhint("Write names with dots between them and positions in brackets, as in data.items[0].id."));
		steps = lappend(steps, step);
	}
	return steps;
}

bool
json_step_names(const JsonStep *step, FieldText name)
{
	FieldText text = {name.data + 1, name.length - 2};
	char *room = NULL;
	bool same = step->name != NULL;

	if (same && memchr(name.data, '\\', name.length) != NULL)
	{
		room = palloc(JSON_DECODED_ROOM(name.length));
		same = json_decode_string(name, room, &text) == NULL;
	}
	same = same && fields_are_same(field_of_string(step->name), text);
	if (room != NULL)
		pfree(room);
	return same;
}

/* Of members with the same name the last counts, as in jsonb. */
static FieldText
follow_step(const JsonStep *step, FieldText value)
{
	JsonScan scan = {.end = value.data + value.length};
	bool is_object = value.data[0] == '{';
	FieldText found = {0};
	const char *p;

	if (!is_object && value.data[0] != '[')
		return found;
	p = json_skip_space(&scan, value.data + 1);
	for (int64 index = 0; *p != '}' && *p != ']'; index++)
	{
		FieldText name;
		const char *start = is_object ? json_skip_name(&scan, p, &name) : p;

		p = json_skip_value(&scan, start, 0);
		if (p == NULL)
			elog(ERROR, "JSON value was not checked");
		if (is_object ? json_step_names(step, name) : index == step->index)
			found = (FieldText){start, (int) (p - start)};
		p = json_skip_space(&scan, p);
		if (*p == ',')
			p = json_skip_space(&scan, p + 1);
	}
	return found;
}

FieldText
json_path_follow(List *steps, FieldText value, int *nsteps)
{
	for (*nsteps = 0; *nsteps < list_length(steps); (*nsteps)++)
	{
		FieldText next = follow_step(list_nth(steps, *nsteps), value);

		if (next.data == NULL)
			break;
		value = next;
	}
	return value;
}
