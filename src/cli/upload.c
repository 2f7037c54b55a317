/*
 * upload.c
 *	  Stream a file through COPY FROM STDIN.
 *
 * The only wait is one poll(), so that neither a silent pipe nor a server
 * that is blocked stops the progress bar or hides Ctrl-C.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/progress_bar.h"
#include "cli/upload.h"

#define CHUNK_SIZE (64 * 1024)

typedef struct Upload
{
	PGconn *conn;
	ProgressBar bar;
	int64 sent;
	int read_error;
} Upload;

/*
 * Wait for the server, or for input unless it is -1; return whether input is
 * ready.  It never is while libpq holds unsent data, which bounds the memory.
 */
static bool
wait_for(Upload *state, int input)
{
	bool unsent = PQflush(state->conn) == 1;
	struct pollfd waits[] = {
		{.fd = PQsocket(state->conn), .events = unsent ? POLLIN | POLLOUT : POLLIN},
		{.fd = unsent ? -1 : input, .events = POLLIN},
	};

	if (poll(waits, lengthof(waits), PROGRESS_INTERVAL_MS) < 0 && errno != EINTR)
		fail("could not wait for the server: %m");
	if (waits[0].revents & ~POLLOUT)
		PQconsumeInput(state->conn);
	progress_bar_update(&state->bar, state->sent);
	return waits[1].revents != 0;
}

static PGresult *
next_result(Upload *state)
{
	while (PQisBusy(state->conn) && PQstatus(state->conn) == CONNECTION_OK)
		wait_for(state, -1);
	return PQgetResult(state->conn);
}

static void
send_input(Upload *state, int input, const bool *enough)
{
	static char chunk[CHUNK_SIZE];
	bool complete = false;

	while (!complete && !interrupted && state->read_error == 0 && PQstatus(state->conn) == CONNECTION_OK)
	{
		ssize_t length;

		/* This hands the notices that have come to their receiver. */
		(void) PQisBusy(state->conn);
		complete = *enough;
		if (complete || !wait_for(state, input))
			continue;
		length = read(input, chunk, sizeof(chunk));
		if (length < 0 && errno != EINTR && errno != EAGAIN)
			state->read_error = errno;
		if (length > 0 && PQputCopyData(state->conn, chunk, (int) length) != 1)
			break;
		state->sent += Max(length, 0);
		complete = length == 0;
	}

	/* Ctrl-C also ends the program that writes a pipe, which looks like the end of the file. */
	PQputCopyEnd(state->conn, interrupted ? "cancelled by the user"
							  : complete  ? NULL
										  : "the client could not read the file");
}

PGresult *
upload(PGconn *conn, const char *statement, int input, const bool *enough, int *read_error)
{
	Upload state = {.conn = conn, .bar = progress_bar_start(conn, input)};
	PGresult *result;
	PGresult *later;

	PQsetnonblocking(conn, true);
	PQsendQuery(conn, statement);
	result = next_result(&state);
	if (PQresultStatus(result) == PGRES_COPY_IN)
	{
		PQclear(result);
		send_input(&state, input, enough);

		/* Even if the connection is gone: the server may have said why. */
		result = next_result(&state);
	}

	/* The commit can fail after the statement has succeeded. */
	while (PQresultStatus(result) == PGRES_COMMAND_OK && (later = next_result(&state)) != NULL)
	{
		PQclear(result);
		result = later;
	}
	PQsetnonblocking(conn, false);
	progress_bar_end(&state.bar);
	*read_error = state.read_error;
	return result;
}
