/*
 * template.c
 *	  Text in which "${name}" stands for a value, and "$${" for a literal "${".
 */
#include "postgres.h"

#include "core/template.h"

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
