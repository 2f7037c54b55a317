/*
 * terminal.c
 *	  Messages and the progress bar, on standard error.
 *
 * Messages quote data, which must not be able to control the terminal.
 */
#include "postgres_fe.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "mb/pg_wchar.h"

#include "cli/commands/commands.h"

#define MIN_BAR_WIDTH 5
#define MAX_BAR_WIDTH 30

static bool bar_is_shown = false;

/* Return the length of the UTF-8 character at text, or 0 if it is invalid or a control character. */
static int
printable_length(const unsigned char *text)
{
	int length = PQmblenBounded((const char *) text, pg_char_to_encoding("UTF8"));
	bool control = text[0] < 0x20 || text[0] == 0x7F || (text[0] == 0xC2 && text[1] < 0xA0);

	if (control || length != pg_utf_mblen(text) || !pg_utf8_islegal(text, length))
		return 0;
	return length;
}

/* Append text with its control characters spelled out, as in \x1B; line ends and tabs too, unless keep_lines. */
void
append_printable(StringInfo out, const char *text, bool keep_lines)
{
	while (*text)
	{
		int length = printable_length((const unsigned char *) text);

		if (length > 0)
			appendBinaryStringInfo(out, text, length);
		else if (*text != '\n' && *text != '\t')
			appendStringInfo(out, "\\x%02X", (unsigned char) *text);
		else if (keep_lines)
			appendStringInfoChar(out, *text);
		else
			appendStringInfoString(out, *text == '\n' ? "\\n" : "\\t");
		text += Max(length, 1);
	}
}

static pg_attribute_printf(2, 0) void print_message(const char *prefix, const char *format, va_list args)
{
	char text[16384];
	StringInfoData line;

	vsnprintf(text, sizeof(text), format, args);
	initStringInfo(&line);
	append_printable(&line, text, true);

	/* libpq's messages bring their own line end. */
	if (line.len > 0 && line.data[line.len - 1] == '\n')
		line.data[--line.len] = '\0';

	fflush(stdout);
	erase_progress_bar();
	fprintf(stderr, "%s%s\n", prefix, line.data);
	pfree(line.data);
}

/* Show a line on standard error, made printable, in place of any progress bar. */
void
inform(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message("", format, args);
	va_end(args);
}

/* Show an error in the same way, and exit. */
void
fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message("sluice: error: ", format, args);
	va_end(args);
	exit(EXIT_FAILURE);
}

/* Show the error of the last call, and name the flag that can fix it. */
void
print_error(const Client *client)
{
	const ClientError *error = &client->error;

	inform("sluice: error: %s%s", error->message, error->kind == CLIENT_BAD_CONNECTION_STRING ? " in --dbname" : "");
	if (error->detail)
		inform("DETAIL:  %s", error->detail);
	if (error->kind == CLIENT_NO_EXTENSION)
		inform("HINT:  Run CREATE EXTENSION sluice in this database, or choose another with --dbname.");
	else if (error->hint)
		inform("HINT:  %s", error->hint);
	if (error->context)
		inform("CONTEXT:  %s", error->context);
}

void
fail_with_error(const Client *client)
{
	print_error(client);
	exit(EXIT_FAILURE);
}

static void
append_bytes(StringInfo line, double bytes)
{
	static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
	Size unit = 0;

	for (; bytes >= 1000 && unit < lengthof(units) - 1; unit++)
		bytes /= 1024;
	appendStringInfo(line, "%.*f %s", unit > 0, bytes, units[unit]);
}

static void
append_figures(StringInfo line, const ClientProgress *progress)
{
	double rate = progress->bytes_per_second;
	int64 done = progress->bytes_done;

	if (!progress->uploading && progress->bytes_total == 0)
		appendStringInfo(line, INT64_FORMAT " read", progress->rows_read);
	else
	{
		append_bytes(line, (double) done);
		appendStringInfoString(line, "  ");
		append_bytes(line, rate);
		appendStringInfoString(line, "/s");
	}
	if (done > 0 && done < progress->bytes_total)
	{
		long left = (long) ((double) (progress->bytes_total - done) / rate) + 1;

		appendStringInfo(line, "  %ld:%02ld:%02ld left", left / 3600, left / 60 % 60, left % 60);
	}
	if (progress->rows_rejected >= 0)
		appendStringInfo(line, "  " INT64_FORMAT " rejected", progress->rows_rejected);
}

static int
terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void
draw_progress_bar(void *arg, const ClientProgress *progress)
{
	/* A line that wraps could not be drawn over. */
	int width = terminal_width() - 1;
	int bar_width = Min(width - 60, MAX_BAR_WIDTH);
	StringInfoData line;

	initStringInfo(&line);
	if (progress->bytes_total > 0)
	{
		double share = Min((double) progress->bytes_done / (double) progress->bytes_total, 1);

		if (bar_width >= MIN_BAR_WIDTH)
		{
			appendStringInfoChar(&line, '[');
			for (int i = 1; i <= bar_width; i++)
				appendStringInfoChar(&line, i <= share * bar_width ? '#' : '.');
			appendStringInfoString(&line, "] ");
		}
		appendStringInfo(&line, "%3d%%  ", (int) (share * 100));
	}
	append_figures(&line, progress);
	line.data[Min(line.len, width)] = '\0';
	fprintf(stderr, "\r%s\033[K", line.data);
	bar_is_shown = true;
	pfree(line.data);
}

/* Have the next run draw a bar, if standard error is a terminal that the input, or -1, is not typed on. */
void
use_progress_bar(Client *client, int input)
{
	const char *terminal = getenv("TERM");
	bool visible = isatty(STDERR_FILENO) && !isatty(input) && !(terminal && strcmp(terminal, "dumb") == 0);

	client->on_progress = visible ? draw_progress_bar : NULL;
}

void
erase_progress_bar(void)
{
	if (bar_is_shown)
		fputs("\r\033[K", stderr);
	bar_is_shown = false;
}
