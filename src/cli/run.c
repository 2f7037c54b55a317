/*
 * run.c
 *	  sluice run and sluice replay: the commands that start a graph.
 */
#include "postgres_fe.h"

#include "cli/progress_bar.h"
#include "cli/report.h"

/* Every --param, as a JSON object. */
static char *
params_object(const Arguments *arguments)
{
	StringInfoData object;

	initStringInfo(&object);
	for (int i = 0; i < arguments->flag_count; i++)
	{
		const char *pair = arguments->flags[i].value;
		size_t name_length = strcspn(pair, "=");

		if (strcmp(arguments->flags[i].flag->name, "param") != 0)
			continue;
		if (name_length == 0 || pair[name_length] == '\0')
			fail("option \"--param\" needs NAME=VALUE, as in --param day=2026-03-01");
		if (object.len > 0)
			appendStringInfoChar(&object, ',');
		append_json_string(&object, pnstrdup(pair, name_length));
		appendStringInfoChar(&object, ':');
		append_json_string(&object, pair + name_length + 1);
	}
	return psprintf("{%s}", object.data);
}

/* The statement gives a run_id. */
static int
run_and_report(const Arguments *arguments, const char *sql, int count, const char *const *values)
{
	PrintFormat format = chosen_format(arguments);
	PGconn *conn = connect_to_server(arguments);
	PGresult *run;
	int status;

	send_query(conn, sql, count, values);
	run = require_success(conn, progress_bar_await(conn));
	status = report_run(conn, PQgetvalue(run, 0, 0), format);
	PQclear(run);
	PQfinish(conn);
	return status;
}

static int
submit(const Arguments *arguments, const char *graph, const char *params, const char *mode)
{
	const char *values[] = {graph, params, mode};
	PrintFormat format = chosen_format(arguments);
	PGconn *conn;

	if (flag_value(arguments, "dry-run"))
		fail("options \"--background\" and \"--dry-run\" cannot be used together");
	if (format != PRINT_CSV)
		format = format == PRINT_JSON ? PRINT_JSON_OBJECT : PRINT_LINES;

	conn = connect_to_server(arguments);
	print_result(conn, format, "SELECT sluice.submit($1, $2, $3) AS run_id", lengthof(values), values);
	PQfinish(conn);
	return EXIT_SUCCESS;
}

static int
run(const Arguments *arguments)
{
	const char *graph = arguments->operands[0];
	const char *params = params_object(arguments);
	const char *mode = flag_value(arguments, "full") ? "full" : "incremental";
	const char *values[] = {graph, params, mode, flag_value(arguments, "dry-run") ? "true" : "false"};

	if (flag_value(arguments, "background"))
		return submit(arguments, graph, params, mode);
	return run_and_report(arguments, "SELECT run_id FROM sluice.run($1, $2, $3, on_failure => 'return', dry_run => $4)",
						  lengthof(values), values);
}

static int
replay(const Arguments *arguments)
{
	const char *run_id = whole_number("RUN", arguments->operands[0]);

	return run_and_report(arguments, "SELECT run_id FROM sluice.replay($1, on_failure => 'return')", 1, &run_id);
}

const Command run_command = {
	.name = "run",
	.operands = "NAME",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "run a graph",
	.examples = "  sluice run daily --param day=2026-03-01\n"
				"  sluice run daily --full --dry-run\n"
				"  id=$(sluice run daily --background)\n",
	.flags =
		(const Flag[]){
			{"param", "NAME=VALUE", "set a parameter; may be repeated", 0},
			{"full", NULL, "also read what earlier runs have taken", 0},
			{"dry-run", NULL, "undo the writes, and keep the rejects", 0},
			{"background", NULL, "queue the run and print its number", 0},
			FORMAT_FLAGS,
			{0},
		},
	.run = run,
};

const Command replay_command = {
	.name = "replay",
	.operands = "RUN",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "feed a run's open rejects back in",
	.examples = "  sluice replay 7\n"
				"  sluice replay 7 --json\n",
	.flags = (const Flag[]){FORMAT_FLAGS, {0}},
	.run = replay,
};
