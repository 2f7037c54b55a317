/*
 * progress_bar.c
 *	  A line on the terminal that follows a file on its way to the server, or a run there.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/progress_bar.h"

#define MIN_BAR_WIDTH 5
#define MAX_BAR_WIDTH 30

static double
seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

ProgressBar
progress_bar_start(PGconn *loader, int input)
{
	const char *terminal = getenv("TERM");
	ProgressBar bar = {.loader = loader, .rejects = -1, .started = seconds_now()};
	struct stat status;

	bar.visible = isatty(STDERR_FILENO) && !isatty(input) && !(terminal && strcmp(terminal, "dumb") == 0);
	bar.drawn = bar.started;
	if (fstat(input, &status) == 0 && S_ISREG(status.st_mode))
		bar.total = status.st_size - lseek(input, 0, SEEK_CUR);
	return bar;
}

static void
take_answer(ProgressBar *bar, const PGresult *answer)
{
	int64 bytes_read = strtoi64(PQgetvalue(answer, 0, 2), NULL, 10);
	int64 total = strtoi64(PQgetvalue(answer, 0, 3), NULL, 10);

	bar->rejects = strtoi64(PQgetvalue(answer, 0, 0), NULL, 10);
	if (!bar->on_server)
		return;

	/* The rate is that of one file, and this one began since the last answer. */
	if (total != bar->total || bytes_read < bar->bytes_read)
		bar->started = bar->drawn - PROGRESS_INTERVAL_MS / 1000.0;
	bar->rows_read = strtoi64(PQgetvalue(answer, 0, 1), NULL, 10);
	bar->bytes_read = bytes_read;
	bar->total = total;
}

/* Take the answer to the last question and ask again, so that the load never waits for one. */
static void
poll_server(ProgressBar *bar)
{
	char sql[128];

	if (!bar->connected)
		bar->watcher = connect_again(bar->loader);
	bar->connected = true;

	while (PQconsumeInput(bar->watcher) && !PQisBusy(bar->watcher))
	{
		PGresult *result = PQgetResult(bar->watcher);

		if (result == NULL)
		{
			snprintf(sql, sizeof(sql),
					 "SELECT rows_rejected, rows_read, bytes_done, bytes_total FROM sluice.progress WHERE pid = %d",
					 PQbackendPID(bar->loader));
			PQsendQuery(bar->watcher, sql);
			return;
		}
		if (PQntuples(result) > 0)
			take_answer(bar, result);
		PQclear(result);
	}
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
append_figures(StringInfo line, const ProgressBar *bar, int64 sent)
{
	double rate = (double) sent / (bar->drawn - bar->started);

	if (bar->on_server && bar->total == 0)
		appendStringInfo(line, INT64_FORMAT " read", bar->rows_read);
	else
	{
		append_bytes(line, (double) sent);
		appendStringInfoString(line, "  ");
		append_bytes(line, rate);
		appendStringInfoString(line, "/s");
	}
	if (sent > 0 && sent < bar->total)
	{
		long left = (long) ((double) (bar->total - sent) / rate) + 1;

		appendStringInfo(line, "  %ld:%02ld:%02ld left", left / 3600, left / 60 % 60, left % 60);
	}
	if (bar->rejects >= 0)
		appendStringInfo(line, "  " INT64_FORMAT " rejected", bar->rejects);
}

static int
terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void
draw(const ProgressBar *bar, int64 sent)
{
	/* A line that wraps could not be drawn over. */
	int width = terminal_width() - 1;
	int bar_width = Min(width - 60, MAX_BAR_WIDTH);
	StringInfoData line;

	initStringInfo(&line);
	if (bar->total > 0)
	{
		double share = Min((double) sent / (double) bar->total, 1);

		if (bar_width >= MIN_BAR_WIDTH)
		{
			appendStringInfoChar(&line, '[');
			for (int i = 1; i <= bar_width; i++)
				appendStringInfoChar(&line, i <= share * bar_width ? '#' : '.');
			appendStringInfoString(&line, "] ");
		}
		appendStringInfo(&line, "%3d%%  ", (int) (share * 100));
	}
	append_figures(&line, bar, sent);
	line.data[Min(line.len, width)] = '\0';
	set_status_line(line.data);
	pfree(line.data);
}

void
progress_bar_update(ProgressBar *bar, int64 sent)
{
	if (!bar->visible || seconds_now() - bar->drawn < PROGRESS_INTERVAL_MS / 1000.0)
		return;
	bar->drawn = seconds_now();
	poll_server(bar);
	if (!bar->on_server)
		draw(bar, sent);
	else if (bar->rejects >= 0)
		draw(bar, bar->bytes_read);
}

void
progress_bar_end(ProgressBar *bar)
{
	set_status_line(NULL);
	PQfinish(bar->watcher);
}

PGresult *
progress_bar_await(PGconn *loader)
{
	ProgressBar bar = progress_bar_start(loader, -1);
	struct pollfd answer = {.fd = PQsocket(loader), .events = POLLIN};
	PGresult *outcome;

	bar.on_server = true;
	while (PQconsumeInput(loader) && PQisBusy(loader))
	{
		progress_bar_update(&bar, 0);
		poll(&answer, 1, PROGRESS_INTERVAL_MS);
	}
	progress_bar_end(&bar);

	/* The commit can still fail after the rows have come. */
	outcome = PQgetResult(loader);
	for (PGresult *later; (later = PQgetResult(loader)) != NULL;)
	{
		bool had_succeeded = PQresultStatus(outcome) == PGRES_TUPLES_OK;

		PQclear(had_succeeded ? outcome : later);
		if (had_succeeded)
			outcome = later;
	}
	return outcome;
}
