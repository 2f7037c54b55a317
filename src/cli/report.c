/*
 * report.c
 *	  The outcome of a run, as text and as an exit status.
 */
#include "postgres_fe.h"

#include "cli/report.h"

#define SUMMARY_COLUMNS "run_id, status, rows_read, rows_written, rows_dropped, rows_rejected, elapsed, error, dry_run"

static const char *
field(const PGresult *run, const char *name)
{
	return PQgetvalue(run, 0, PQfnumber(run, name));
}

static PGresult *
query_run(PGconn *conn, const char *sql, const char *run_id)
{
	PGresult *run = query(conn, sql, 1, &run_id);

	if (PQntuples(run) == 0)
		fail("run %s does not exist", run_id);
	return run;
}

char *
rejects_relation(PGconn *conn, const char *run_id)
{
	PGresult *run =
		query_run(conn,
				  "SELECT relation, has_table_privilege(relation, 'SELECT') "
				  "FROM sluice.runs, coalesce(reject_table, 'sluice.rejects') AS relation WHERE run_id = $1",
				  run_id);
	char *name = strcmp(PQgetvalue(run, 0, 1), "t") == 0 ? pstrdup(PQgetvalue(run, 0, 0)) : NULL;

	PQclear(run);
	return name;
}

/* Each kind of reject is shown by its first. */
static void
print_reasons(PGconn *conn, const char *run_id)
{
	char *relation = rejects_relation(conn, run_id);

	if (relation == NULL)
		return;
	putchar('\n');
	print_result(
		conn, PRINT_TABLE,
		psprintf(
			"SELECT kind.rejects, r.node, r.column_name AS column, r.line AS \"first line\", left(r.message, 200) AS reason "
			"FROM (SELECT count(*) AS rejects, min(reject_id) AS first_id FROM %s WHERE run_id = $1 "
			"      GROUP BY node, column_name, constraint_name, sqlstate ORDER BY 1 DESC, 2 LIMIT 5) kind, "
			"LATERAL (SELECT * FROM %s WHERE run_id = $1 AND reject_id = first_id LIMIT 1) r "
			"ORDER BY 1 DESC, first_id",
			relation, relation),
		1, &run_id);
	printf("\n\"sluice rejects %s\" lists them.\n", run_id);
}

int
report_run(PGconn *conn, const char *run_id, PrintFormat format)
{
	PGresult *run;
	bool succeeded;
	bool has_rejects;

	/* A Ctrl-C that came too late must not hide a run that has committed. */
	interrupted = false;

	run = query_run(conn,
					"SELECT " SUMMARY_COLUMNS
					", round(extract(epoch FROM elapsed), 3) AS seconds FROM sluice.runs WHERE run_id = $1",
					run_id);
	succeeded = strcmp(field(run, "status"), "succeeded") == 0;
	has_rejects = strcmp(field(run, "rows_rejected"), "0") != 0;

	if (format == PRINT_TABLE)
		printf("run %s %s%s: %s read, %s written, %s dropped, %s rejected, %s s\n", field(run, "run_id"),
			   field(run, "status"), *field(run, "dry_run") == 't' ? " (dry run)" : "", field(run, "rows_read"),
			   field(run, "rows_written"), field(run, "rows_dropped"), field(run, "rows_rejected"),
			   field(run, "seconds"));
	else
		print_result(conn, format == PRINT_JSON ? PRINT_JSON_OBJECT : format,
					 "SELECT " SUMMARY_COLUMNS " FROM sluice.runs WHERE run_id = $1", 1, &run_id);
	flush_output();

	if (*field(run, "error"))
		inform("sluice: error: %s", field(run, "error"));
	if (format == PRINT_TABLE && has_rejects)
		print_reasons(conn, run_id);

	PQclear(run);
	return !succeeded ? EXIT_FAILURE : has_rejects ? EXIT_REJECTS : EXIT_SUCCESS;
}
