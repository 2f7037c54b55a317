/*
 * read_file_format.c
 *	  Choose the format of one of read_file's files, and open it in that.
 *
 * The option "format" decides.  Without it the file's content does, unless
 * another option rules that format out; then its name; and then it is csv.
 */
#include "postgres.h"

#include "formats/detect.h"
#include "operators/dialect.h"
#include "operators/read_file_format.h"
#include "operators/read_file_options.h"

/* The first option that was given and that the format does not take; or NULL. */
static const char *
unfit_option(SluiceNode *node, const Format *format)
{
	for (const SluiceOption *option = read_file_options; option->name != NULL; option++)
	{
		if (!format_takes_option(format, option->name) && sluice_option(node, option->name)->given)
			return option->name;
	}
	return NULL;
}

static void
check_options(SluiceNode *node, const Format *format)
{
	const char *option = unfit_option(node, format);

	if (option != NULL)
		dialect_refuse_option(node, option, format->name);
}

/* Each of the two JSON formats stands in for the other, if only it takes the options. */
static const Format *
fit_to_options(SluiceNode *node, const Format *format)
{
	const Format *other = format == &json_format ? &jsonl_format : &json_format;

	if (format == NULL || unfit_option(node, format) == NULL)
		return format;
	return (format == &json_format || format == &jsonl_format) && unfit_option(node, other) == NULL ? other : NULL;
}

void
read_file_check_format(SluiceNode *node, const char *path)
{
	const char *given = sluice_option(node, "format")->text;
	const Format *named = format_of_name(path);

	if (given != NULL)
		check_options(node, format_choose(given, path));
	else if (named != NULL && fit_to_options(node, named) == NULL)
		check_options(node, named);
}

const char *
read_file_input_encoding(SluiceNode *node, const Format *format)
{
	const SluiceValue *encoding = sluice_option(node, "encoding");

	if (format->binary)
		return INPUT_BINARY;
	return encoding->given ? encoding->text : NULL;
}

Input *
read_file_open(SluiceNode *node, const ReadOptions *options, Stream *source, const Format **format, Reasons *reasons)
{
	const char *given = sluice_option(node, "format")->text;
	const Format *named = format_choose(given, source->name);
	const Format *shown = detect_workbook(&source) && given == NULL ? &xlsx_format : NULL;
	Input *input;

	*format = shown != NULL ? shown : named;
	input =
		input_open(source, read_file_input_encoding(node, *format), sluice_option(node, "max_record_size")->integer);
	if (given == NULL && !(*format)->binary && *format != &fixed_format)
		shown = fit_to_options(node, detect_text_format(input, options));

	if (shown != NULL && shown != named)
	{
		*format = shown;
		reasons_add(reasons, "The format is %s, as the file's content shows, although its name does not.", shown->name);
	}
	check_options(node, *format);
	return input;
}
