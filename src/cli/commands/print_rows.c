/*
 * print_rows.c
 *	  Print listings and the summary of a run as a table, CSV or JSON.
 *
 * PQprint() needs the whole result in memory, counts bytes for widths and
 * lets control characters through, so it does not serve here.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"

#include "cli/commands/commands.h"

/* A table takes its widths from its first rows.  A wider cell sticks out. */
#define SAMPLE_ROWS 500
#define SAMPLE_BYTES ((size_t) 4 * 1024 * 1024)
#define MAX_COLUMN_WIDTH 80

typedef struct RowSource
{
	Client *client;
	PGresult *end; /* once all have come; it has the columns and no rows */
} RowSource;

/* ------------------------------------------------------------------- rows */

/* Exit unless all that was printed could be written. */
void
flush_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return;

	/* A reader such as "head" has had enough, and wants no message. */
	if (errno == EPIPE)
		exit(EXIT_FAILURE);
	fail("could not write to standard output: %m");
}

/* Return a result with the next row, or NULL. */
static PGresult *
next_row(RowSource *rows)
{
	PGresult *result;

	if (ferror(stdout))
		flush_output();
	if (rows->client->cancelled)
		fail("cancelled");
	if (rows->end)
		return NULL;
	result = client_next_row(rows->client);
	if (result == NULL)
		fail_with_error(rows->client);
	if (PQntuples(result) > 0)
		return result;
	rows->end = result;
	return NULL;
}

static bool
is_number(const PGresult *result, int column)
{
	Oid type = PQftype(result, column);

	return type == INT4OID || type == INT8OID || type == NUMERICOID;
}

/* Return the text made printable, in a buffer that the next call reuses. */
static const char *
printable(const char *text)
{
	static StringInfoData buffer;

	if (buffer.data == NULL)
		initStringInfo(&buffer);
	resetStringInfo(&buffer);
	append_printable(&buffer, text, false);
	return buffer.data;
}

/* ------------------------------------------------------------------ table */

/* Return the width of printable text on a terminal, up to MAX_COLUMN_WIDTH. */
static int
text_width(const char *text)
{
	int width = 0;

	for (; *text && width < MAX_COLUMN_WIDTH; text += pg_utf_mblen((const unsigned char *) text))
		width += IS_HIGHBIT_SET(*text) ? PQdsplen(text, pg_char_to_encoding("UTF8")) : 1;
	return Min(width, MAX_COLUMN_WIDTH);
}

static void
print_table_line(const PGresult *result, const int *widths, bool is_header)
{
	int spaces = 0; /* held back, so that no line ends with any */

	for (int column = 0; column < PQnfields(result); column++)
	{
		const char *text = is_header ? PQfname(result, column) : printable(PQgetvalue(result, 0, column));
		int width = text_width(text);
		int padding = Max(widths[column] - width, 0);
		int before = is_number(result, column) ? padding : 0;

		spaces += before;
		if (*text)
		{
			printf("%*s%s", spaces, "", text);
			spaces = 0;
		}
		spaces += padding - before + 2;
	}
	putchar('\n');
}

static void
print_table(RowSource *rows)
{
	PGresult *sample[SAMPLE_ROWS];
	PGresult *row;
	const PGresult *columns;
	int nsampled = 0;
	size_t bytes = 0;
	int *widths;

	while (nsampled < SAMPLE_ROWS && bytes < SAMPLE_BYTES && (row = next_row(rows)) != NULL)
	{
		sample[nsampled++] = row;
		bytes += PQresultMemorySize(row);
	}

	columns = nsampled > 0 ? sample[0] : rows->end;
	widths = pg_malloc(PQnfields(columns) * sizeof(int));
	for (int column = 0; column < PQnfields(columns); column++)
	{
		widths[column] = text_width(PQfname(columns, column));
		for (int i = 0; i < nsampled; i++)
		{
			int width = text_width(printable(PQgetvalue(sample[i], 0, column)));

			widths[column] = Max(widths[column], width);
		}
	}

	print_table_line(columns, widths, true);
	for (int i = 0; (row = i < nsampled ? sample[i++] : next_row(rows)) != NULL; PQclear(row))
		print_table_line(row, widths, false);
	pg_free(widths);
}

/* -------------------------------------------------------------------- CSV */

static bool
looks_like_formula(const char *text)
{
	text += strspn(text, " ");
	return *text && strchr("=+-@\t\r\n", *text) != NULL;
}

/* Spreadsheets may also split at a semicolon or a tab, so those are quoted too. */
static void
print_csv_text(const char *text, bool on_terminal)
{
	bool quoted = *text == '\0' || strpbrk(text, ",;\t\"\r\n") != NULL;
	char *field = pg_malloc(2 * strlen(text) + sizeof("\"'\""));
	char *end = field;

	if (quoted)
		*end++ = '"';
	if (looks_like_formula(text))
		*end++ = '\'';
	for (; *text; text++)
	{
		if (*text == '"')
			*end++ = '"';
		*end++ = *text;
	}
	if (quoted)
		*end++ = '"';
	*end = '\0';

	fputs(on_terminal ? printable(field) : field, stdout);
	pg_free(field);
}

static void
print_csv(RowSource *rows)
{
	bool on_terminal = isatty(STDOUT_FILENO);
	PGresult *row = next_row(rows);
	const PGresult *columns = row ? row : rows->end;
	int ncolumns = PQnfields(columns);

	for (int column = 0; column < ncolumns; column++)
		printf("%s%c", PQfname(columns, column), column + 1 < ncolumns ? ',' : '\n');

	for (; row; row = next_row(rows))
	{
		for (int column = 0; column < ncolumns; column++)
		{
			if (is_number(row, column) || PQgetisnull(row, 0, column))
				fputs(PQgetvalue(row, 0, column), stdout);
			else
				print_csv_text(PQgetvalue(row, 0, column), on_terminal);
			putchar(column + 1 < ncolumns ? ',' : '\n');
		}
		PQclear(row);
	}
}

/* --------------------------------------------------------- JSON and lines */

/* The server leaves DEL and the C1 controls in JSON's strings unescaped. */
static void
print_json_text(const char *text)
{
	for (const unsigned char *c = (const unsigned char *) text; *c; c++)
	{
		if (*c == 0x7F)
			fputs("\\u007f", stdout);
		else if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0)
			printf("\\u%04x", *++c);
		else
			putchar_unlocked(*c);
	}
}

static void
print_json(RowSource *rows, bool as_array)
{
	bool is_empty = true;

	for (PGresult *row; (row = next_row(rows)) != NULL; PQclear(row))
	{
		if (as_array)
			fputs(is_empty ? "[\n" : ",\n", stdout);
		print_json_text(PQgetvalue(row, 0, 0));
		is_empty = false;
	}
	puts(!as_array ? "" : is_empty ? "[]" : "\n]");
}

static void
print_lines(RowSource *rows)
{
	for (PGresult *row; (row = next_row(rows)) != NULL; PQclear(row))
		puts(printable(PQgetvalue(row, 0, 0)));
}

/* Return the form in which to ask for rows that are to be printed in a format. */
ClientRowForm
row_form(PrintFormat format)
{
	if (format == PRINT_JSON || format == PRINT_JSON_OBJECT)
		return CLIENT_ROWS_JSON;
	return format == PRINT_CSV ? CLIENT_ROWS_FULL : CLIENT_ROWS_BRIEF;
}

/* Stream a listing to standard output.  "started" is the result of the call that began it. */
void
print_rows(Client *client, PrintFormat format, bool started)
{
	RowSource rows = {.client = client};

	if (!started)
		fail_with_error(client);
	if (format == PRINT_JSON || format == PRINT_JSON_OBJECT)
		print_json(&rows, format == PRINT_JSON);
	else if (format == PRINT_CSV)
		print_csv(&rows);
	else if (format == PRINT_LINES)
		print_lines(&rows);
	else
		print_table(&rows);
	PQclear(rows.end);
	flush_output();
}

/* ------------------------------------------------------------------- runs */

static const char *
field(const PGresult *run, const char *name)
{
	return PQgetvalue(run, 0, PQfnumber(run, name));
}

static void
print_reject_reasons(Client *client, const char *run_id)
{
	bool started = client_list_reject_reasons(client, run_id);

	if (!started && client->error.kind == CLIENT_NO_REJECT_TABLE)
		return;
	putchar('\n');
	print_rows(client, PRINT_TABLE, started);
	printf("\n\"sluice rejects %s\" lists them.\n", run_id);
}

/* Print the outcome of a call that started a run and returned this id, or NULL.  Returns the exit status. */
int
print_run(Client *client, const char *run_id, PrintFormat format)
{
	bool cancelled = client->cancelled;
	PGresult *run;
	bool succeeded;
	bool has_rejects;

	erase_progress_bar();
	if (run_id == NULL)
	{
		print_error(client);
		return EXIT_FAILURE;
	}

	/* A Ctrl-C that came too late must not hide a run that has committed.  It still stops the next. */
	client->cancelled = false;
	run = client_run_summary(client, run_id);
	if (run == NULL)
		fail_with_error(client);
	run_id = field(run, "run_id");
	succeeded = strcmp(field(run, "status"), "succeeded") == 0;
	has_rejects = strcmp(field(run, "rows_rejected"), "0") != 0;

	if (format == PRINT_TABLE)
		printf("run %s %s%s: %s read, %s written, %s dropped, %s rejected, %s s\n", field(run, "run_id"),
			   field(run, "status"), *field(run, "dry_run") == 't' ? " (dry run)" : "", field(run, "rows_read"),
			   field(run, "rows_written"), field(run, "rows_dropped"), field(run, "rows_rejected"),
			   field(run, "seconds"));
	else
		print_rows(client, format == PRINT_JSON ? PRINT_JSON_OBJECT : format,
				   client_list_run(client, row_form(format), run_id));
	flush_output();

	if (*field(run, "error"))
		inform("sluice: error: %s", field(run, "error"));
	if (format == PRINT_TABLE && has_rejects)
		print_reject_reasons(client, run_id);

	PQclear(run);
	client->cancelled |= cancelled;
	return !succeeded ? EXIT_FAILURE : has_rejects ? EXIT_REJECTS : EXIT_SUCCESS;
}
