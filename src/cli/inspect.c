/*
 * inspect.c
 *	  sluice runs, rejects and explain: the commands that change nothing.
 */
#include "postgres_fe.h"

#include "cli/report.h"

static int
runs(const Arguments *arguments)
{
	PrintFormat format = chosen_format(arguments);
	const char *values[] = {flag_value(arguments, "graph"), whole_number("--limit", flag_value(arguments, "limit"))};
	const char *for_people =
		"run_id AS run, graph, status || CASE WHEN dry_run THEN ' (dry run)' ELSE '' END AS status, "
		"to_char(started_at, 'YYYY-MM-DD HH24:MI:SS') AS started, round(extract(epoch FROM elapsed), 3) AS seconds, "
		"rows_read AS read, rows_written AS written, rows_dropped AS dropped, rows_rejected AS rejected, error";
	const char *for_programs =
		"run_id, status, rows_read, rows_written, rows_dropped, rows_rejected, elapsed, error, dry_run, "
		"graph, mode, mode_reason, params, schedule, attempt, started_at, finished_at, owner, reject_table, replay_of";
	PGconn *conn = connect_to_server(arguments);

	print_result(
		conn, format,
		psprintf(
			"SELECT %s FROM (SELECT * FROM sluice.runs WHERE $1::text IS NULL OR graph = $1 ORDER BY run_id DESC LIMIT $2) latest "
			"ORDER BY run_id",
			format == PRINT_TABLE ? for_people : for_programs),
		lengthof(values), values);
	PQfinish(conn);
	return EXIT_SUCCESS;
}

/* NULL if there is none. */
static char *
latest_run_with_rejects(PGconn *conn)
{
	PGresult *result = query(conn, "SELECT max(run_id) FROM sluice.runs WHERE rows_rejected > 0", 0, NULL);
	char *run_id = PQgetisnull(result, 0, 0) ? NULL : pstrdup(PQgetvalue(result, 0, 0));

	PQclear(result);
	return run_id;
}

static int
rejects(const Arguments *arguments)
{
	PrintFormat format = chosen_format(arguments);
	const char *for_people =
		"run_id AS run, reject_id AS reject, replayed_by AS replay, node, source, line, column_name AS column, "
		"left(message, 200) || CASE WHEN length(message) > 200 THEN '...' ELSE '' END AS message, "
		"(SELECT left(shown, 200) || CASE WHEN length(shown) > 200 THEN '...' ELSE '' END "
		" FROM coalesce(raw, record::text) AS shown) AS record";
	const char *for_programs = "reject_id, run_id, node, port, source, line, record_no, column_name, constraint_name, "
							   "sqlstate, message, detail, hint, raw, raw_bytes, record, replayed_by";
	PGconn *conn = connect_to_server(arguments);
	const char *run_id =
		arguments->operand_count > 0 ? whole_number("RUN", arguments->operands[0]) : latest_run_with_rejects(conn);
	const char *relation = run_id ? rejects_relation(conn, run_id) : "sluice.rejects";
	const char *values[] = {run_id, whole_number("--limit", flag_value(arguments, "limit"))};

	if (relation == NULL)
		fail("the \"reject_table\" of run %s was dropped, or you may not read it", run_id);
	print_result(conn, format,
				 psprintf("SELECT %s FROM %s WHERE run_id = $1 ORDER BY reject_id LIMIT $2",
						  format == PRINT_TABLE ? for_people : for_programs, relation),
				 lengthof(values), values);
	PQfinish(conn);
	return EXIT_SUCCESS;
}

static int
explain(const Arguments *arguments)
{
	PrintFormat format = chosen_format(arguments);
	const char *values[] = {arguments->operands[0], flag_value(arguments, "format"),
							whole_number("--run", flag_value(arguments, "run"))};
	PGconn *conn;

	if (arguments->operand_count == 0 && !flag_value(arguments, "run"))
		fail("explain needs a graph's name or the option \"--run\"");
	conn = connect_to_server(arguments);
	print_result(conn, format == PRINT_TABLE ? PRINT_LINES : format,
				 "SELECT line FROM sluice.explain($1, coalesce($2, 'text'), $3) AS line", lengthof(values), values);
	PQfinish(conn);
	return EXIT_SUCCESS;
}

const Command runs_command = {
	.name = "runs",
	.operands = "",
	.summary = "list runs, the latest last",
	.examples = "  sluice runs --limit 20\n"
				"  sluice runs --graph daily --json\n",
	.flags =
		(const Flag[]){
			{"graph", "NAME", "only the runs of this graph", 0},
			{"limit", "N", "only the latest N", 0},
			FORMAT_FLAGS,
			{0},
		},
	.run = runs,
};

const Command rejects_command = {
	.name = "rejects",
	.operands = "[RUN]",
	.max_operands = 1,
	.summary = "list the rejects of a run, or of the latest with any",
	.examples = "  sluice rejects 7 --csv > rejects.csv\n"
				"  sluice rejects --limit 10\n",
	.flags =
		(const Flag[]){
			{"limit", "N", "only the first N", 0},
			FORMAT_FLAGS,
			{0},
		},
	.run = rejects,
};

const Command explain_command = {
	.name = "explain",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "show a graph's phases, nodes and edges",
	.examples = "  sluice explain daily\n"
				"  sluice explain --run 7\n"
				"  sluice explain daily --format dot | dot -Tsvg > daily.svg\n",
	.flags =
		(const Flag[]){
			{"format", "FORMAT", "text (the default), mermaid or dot", 0},
			{"run", "RUN", "show that run, with its counts; NAME may be left out", 0},
			FORMAT_FLAGS,
			{0},
		},
	.run = explain,
};
