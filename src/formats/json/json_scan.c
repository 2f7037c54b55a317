/*
 * json_scan.c
 *	  The parts of the JSON scanner that are not inline: errors, escapes, nested values and paths to them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "core/guard.h"
#include "core/text.h"
#include "formats/json/json_scan.h"

#define HEX_DIGITS 4
#define UNICODE_ESCAPE_LENGTH (2 + HEX_DIGITS)
#define FAULT_EXCERPT 20

static const char escape_letters[] = "\"\\/bfnrt";
static const char escape_meanings[] = "\"\\/\b\f\n\r\t";

typedef struct JsonDecoding
{
	FieldText string;
	char *out;
	SluiceError *error;
} JsonDecoding;

/* Note a syntax error, and return NULL for the caller to pass on. */
const char *
json_fault(JsonScan *scan, const char *at, const char *expected)
{
	scan->fault = at;
	scan->expected = expected;
	return NULL;
}

char *
json_fault_message(const JsonScan *scan)
{
	const char *at = scan->fault;
	Size length = 0;

	if (scan->expected == NULL)
		return psprintf("objects and arrays are nested more than %d levels deep", JSON_MAX_DEPTH);
	if (at >= scan->end)
		return psprintf("expected %s, but the text ends", scan->expected);
	if ((unsigned char) *at < ' ')
		return psprintf("expected %s, but found byte 0x%02x", scan->expected, *at);

	while (at + length < scan->end && (unsigned char) at[length] >= ' ' && length < FAULT_EXCERPT)
		length++;
	return psprintf("expected %s, but found \"%s\"", scan->expected, text_excerpt(at, length));
}

/* Return the number that four hexadecimal digits spell, or -1. */
static int
read_hex(const char *p)
{
	int code = 0;

	for (int i = 0; i < HEX_DIGITS; i++)
	{
		char letter = (char) (p[i] | 0x20);

		if (is_digit(p[i]))
			code = code * 16 + p[i] - '0';
		else if (letter >= 'a' && letter <= 'f')
			code = code * 16 + letter - 'a' + 10;
		else
			return -1;
	}
	return code;
}

/* Skip the rest of a string, from its first special character. */
const char *
json_skip_escapes(JsonScan *scan, const char *p)
{
	while (*p == '\\')
	{
		scan->escaped = true;
		if (p[1] == 'u' && read_hex(p + 2) >= 0)
			p += UNICODE_ESCAPE_LENGTH;
		else if (p[1] != '\0' && strchr(escape_letters, p[1]) != NULL)
			p += 2;
		else
			return json_fault(scan, p, "a valid escape sequence");
		p = json_find_special(p);
	}
	return *p == '"' ? p + 1 : json_fault(scan, p, "a closing quote");
}

/* Go from a member's name to its value.  *name gets the name with its quotes. */
const char *
json_skip_name(JsonScan *scan, const char *p, FieldText *name)
{
	const char *after = *p == '"' ? json_skip_string(scan, p) : json_fault(scan, p, "a name in double quotes");

	if (after == NULL)
		return NULL;
	*name = (FieldText){p, (int) (after - p)};
	p = json_skip_space(scan, after);
	return *p == ':' ? json_skip_space(scan, p + 1) : json_fault(scan, p, "\":\"");
}

/* Skip an object or an array.  "depth" counts those around it. */
const char *
json_skip_container(JsonScan *scan, const char *p, int depth)
{
	bool is_object = *p == '{';
	char closer = is_object ? '}' : ']';
	FieldText name;

	if (depth >= JSON_MAX_DEPTH)
		return json_fault(scan, p, NULL);
	p = json_skip_space(scan, p + 1);
	if (*p == closer)
		return p + 1;
	for (;;)
	{
		if (is_object)
			p = json_skip_name(scan, p, &name);
		if (p != NULL)
			p = json_skip_value(scan, p, depth + 1);
		if (p == NULL)
			return NULL;
		p = json_skip_space(scan, p);
		if (*p == closer)
			return p + 1;
		if (*p != ',')
			return json_fault(scan, p, is_object ? "\",\" or \"}\"" : "\",\" or \"]\"");
		p = json_skip_space(scan, p + 1);
	}
}

/* Decode one \u escape, or a pair of them, and return what follows. */
static const char *
decode_unicode(JsonDecoding *decoding, const char *escape)
{
	const char *p = escape + UNICODE_ESCAPE_LENGTH;
	pg_wchar code = read_hex(escape + 2);

	if (is_utf16_surrogate_first(code) && p[0] == '\\' && p[1] == 'u' && is_utf16_surrogate_second(read_hex(p + 2)))
	{
		code = surrogate_pair_to_codepoint(code, read_hex(p + 2));
		p += UNICODE_ESCAPE_LENGTH;
	}

	if (code == 0)
		decoding->error = error_make(ERRCODE_UNTRANSLATABLE_CHARACTER, "\\u0000 cannot be converted to text");
	else if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
		decoding->error = error_make(ERRCODE_INVALID_TEXT_REPRESENTATION, "%.*s is half of a surrogate pair",
									 UNICODE_ESCAPE_LENGTH, escape);
	else
	{
		pg_unicode_to_server(code, (unsigned char *) decoding->out);
		decoding->out += strlen(decoding->out);
	}
	return p;
}

static void
decode(void *arg)
{
	JsonDecoding *decoding = arg;
	const char *p = decoding->string.data + 1;

	while (decoding->error == NULL)
	{
		const char *special = json_find_special(p);

		memcpy(decoding->out, p, special - p);
		decoding->out += special - p;
		if (*special == '"')
			break;
		if (special[1] == 'u')
			p = decode_unicode(decoding, special);
		else
		{
			*decoding->out++ = escape_meanings[strchr(escape_letters, special[1]) - escape_letters];
			p = special + 2;
		}
	}
}

/* Decode a checked string, given with its quotes, into JSON_DECODED_ROOM bytes at "out". */
SluiceError *
json_decode_string(FieldText string, char *out, FieldText *decoded)
{
	JsonDecoding decoding = {.string = string, .out = out};
	SluiceError *raised = NULL;

	/* Only a conversion to another encoding can raise an error. */
	if (GetDatabaseEncoding() == PG_UTF8 || memmem(string.data, string.length, "\\u", 2) == NULL)
		decode(&decoding);
	else
		raised = guard(decode, &decoding);
	*decoded = (FieldText){out, (int) (decoding.out - out)};
	return raised != NULL ? raised : decoding.error;
}

/* ------------------------------------------------------------------- paths */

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

/* Return a list of JsonSteps, which is empty for "$".  An error names the option. */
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

/* Does the step lead to the member of that checked name, given with its quotes? */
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

/* Return what a step leads to, or a NULL.  Of members with the same name the last counts, as in jsonb. */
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
		p = json_skip_comma(&scan, p);
	}
	return found;
}

/* In a checked value, follow the path as far as it leads; *nsteps tells how far that was. */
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
