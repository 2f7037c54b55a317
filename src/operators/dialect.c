/*
 * dialect.c
 *	  The options that read_file and write_file share.
 */
#include "postgres.h"

#include "operators/dialect.h"

const char *
dialect_mark(SluiceNode *node, const char *name)
{
	const char *text = sluice_option(node, name)->text;

	node->current_option = name;
	if (text == NULL || text[0] == '\0')
		return NULL;
	if (strpbrk(text, "\r\n") != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s cannot contain a line break", name));
	return text;
}

static char
parse_character(SluiceNode *node, const char *name, char if_absent)
{
	const char *text = dialect_mark(node, name);

	if (text == NULL)
		return if_absent;
	if (text[1] != '\0' || IS_HIGHBIT_SET(text[0]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s must be a single ASCII character", name));
	return text[0];
}

void
dialect_check(const CsvDialect *dialect)
{
	if (dialect->delimiter != NULL && dialect->quote != '\0' && strchr(dialect->delimiter, dialect->quote) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delimiter cannot contain the quote character"));
}

CsvDialect
dialect_from_options(SluiceNode *node)
{
	CsvDialect dialect = {0};

	dialect.quote = parse_character(node, "quote", '\0');
	dialect.escape = parse_character(node, "escape", dialect.quote);
	dialect.delimiter = dialect_mark(node, "delimiter");
	if (dialect.delimiter == NULL && sluice_option(node, "delimiter")->text != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("delimiter cannot be empty"));

	/* A tab is hard to type in a shell. */
	if (dialect.delimiter != NULL && strcmp(dialect.delimiter, "\\t") == 0)
		dialect.delimiter = "\t";
	dialect_check(&dialect);
	node->current_option = NULL;
	return dialect;
}

void
dialect_refuse_option(SluiceNode *node, const char *name, const char *format)
{
	if (sluice_option(node, name)->given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" does not apply to format \"%s\"", name, format),
				errhint("Leave it out, or set the option \"format\"."));
}
