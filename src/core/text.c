/*
 * text.c
 *	  Users' words and values: lists of them, spelling hints and safe excerpts.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "core/text.h"

/* MERGED text.c */

#define EXCERPT_BYTES 100
#define MESSAGE_BYTES 500
#define STORED_MESSAGE_BYTES 4000
#define MAX_NAMES_IN_HINT 40

int
text_position_in(const char *word, List *words)
{
	ListCell *cell;

	foreach(cell, words)
		if (strcmp(word, lfirst(cell)) == 0)
			return foreach_current_index(cell);
	return -1;
}

static int
compare_words(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

void
text_sort(List *words)
{
	list_sort(words, compare_words);
}

char *
text_join(List *words, const char *separator)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, words)
		appendStringInfo(&text, "%s%s", foreach_current_index(cell) > 0 ? separator : "", (const char *) lfirst(cell));
	return text.data;
}

/*
 * The valid name that is fewest edits away, if a slip of the hand explains
 * them.  A wrong letter counts as two, as much as two letters swapped.
 */
static const char *
nearest_name(const char *wrong, List *valid)
{
	int length = Min(strlen(wrong), NAMEDATALEN);
	char *lower = asc_tolower(wrong, pg_mbcliplen(wrong, length, length));
	int fewest = Min(Max(2, length / 2) + 1, length + 1);
	const char *nearest = NULL;
	ListCell *cell;

	foreach(cell, valid)
	{
		const char *name = lfirst(cell);
		int edits = varstr_levenshtein_less_equal(lower, strlen(lower), asc_tolower(name, strlen(name)), strlen(name),
												  1, 1, 2, fewest, true);

		if (edits < fewest)
		{
			fewest = edits;
			nearest = name;
		}
	}
	return nearest;
}

int
errhint_nearest(const char *wrong, List *valid)
{
	const char *nearest = nearest_name(wrong, valid);
	StringInfoData names;

	if (nearest)
		return errhint("Perhaps you meant \"%s\".", nearest);
	if (valid == NIL)
		return 0;

	initStringInfo(&names);
	for (int i = 0; i < Min(list_length(valid), MAX_NAMES_IN_HINT); i++)
		appendStringInfo(&names, "%s\"%s\"", i > 0 ? ", " : "", (char *) list_nth(valid, i));
	if (list_length(valid) > MAX_NAMES_IN_HINT)
		appendStringInfo(&names, " and %d more", list_length(valid) - MAX_NAMES_IN_HINT);
	return errhint("The choices are %s.", names.data);
}

char *
text_from_value(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

char *
text_from_bytes(const char *bytes, Size length)
{
	StringInfoData text;

	/* Character by character: the check of a whole string reads on past a bad byte. */
	initStringInfo(&text);
	for (const char *end = bytes + length; bytes < end;)
	{
		int size = *bytes == '\0' ? -1 : pg_encoding_verifymbchar(GetDatabaseEncoding(), bytes, end - bytes);

		CHECK_FOR_INTERRUPTS();
		if (size > 0)
			appendBinaryStringInfo(&text, bytes, size);
		else
			appendStringInfo(&text, "\\x%02x", (unsigned char) *bytes);
		bytes += Max(size, 1);
	}
	return text.data;
}

const char *
text_abridge(const char *message)
{
	int length = strlen(message);
	int head;
	int tail;

	if (length <= STORED_MESSAGE_BYTES)
		return message;
	head = pg_mbcliplen(message, length, MESSAGE_BYTES);
	tail = pg_mbcliplen(message, length, length - MESSAGE_BYTES);
	return psprintf("%s...%s", text_from_bytes(message, head), text_from_bytes(message + tail, length - tail));
}

static char *
shorten(const char *bytes, Size length, int limit)
{
	/* Take enough that a character cut in two falls beyond the limit. */
	char *text = text_from_bytes(bytes, Min(length, (Size) limit + MAX_MULTIBYTE_CHAR_LEN));
	int size = strlen(text);

	if (size <= limit)
		return text;
	return psprintf("%.*s...", pg_mbcliplen(text, size, limit), text);
}

char *
text_excerpt(const char *bytes, Size length)
{
	return shorten(bytes, length, EXCERPT_BYTES);
}

char *
text_clip(const char *message)
{
	return shorten(message, strlen(message), MESSAGE_BYTES);
}

char *
text_table_name(const RangeVar *table)
{
	char *name = quote_qualified_identifier(table->schemaname, table->relname);

	return table->catalogname ? psprintf("%s.%s", quote_identifier(table->catalogname), name) : name;
}

/* MERGED template.c: Text in which "${name}" stands for a value, and "$${" for a literal "${". */

char *
template_expand(const char *template, Substitute substitute, void *arg)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *next = template; *next;)
	{
		if (strncmp(next, "$${", 3) == 0)
		{
			appendStringInfoString(&result, "${");
			next += 3;
		}
		else if (strncmp(next, "${", 2) == 0)
		{
			const char *end = strchr(next, '}');

			if (end == NULL)
				ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("\"${\" has no closing brace in \"%s\"", template),
						errhint("Write \"$${\" for a literal \"${\"."));
			substitute(&result, pnstrdup(next + 2, end - next - 2), arg);
			next = end + 1;
		}
		else
			appendStringInfoChar(&result, *next++);
	}
	return result.data;
}

char *
template_escape(const char *text)
{
	StringInfoData template;

	initStringInfo(&template);
	for (const char *next = text; *next; next++)
	{
		if (strncmp(next, "${", 2) == 0)
			appendStringInfoChar(&template, '$');
		appendStringInfoChar(&template, *next);
	}
	return template.data;
}
