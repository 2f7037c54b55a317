/*
 * copy.c
 *	  COPY FROM STDIN WITH (FORMAT sluice): sluice.load() for a file on the client.
 *
 * The stream is handed to the reader's node after the graph has been parsed, so
 * no definition can name it.
 */
#include "postgres.h"

#include "catalog/pg_proc_d.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "api/copy.h"
#include "api/copy_options.h"
#include "api/load.h"
#include "compat.h"
#include "core/identity.h"
#include "io/client.h"

static ProcessUtility_hook_type next_hook;

static void
check_form(const CopyStmt *copy, ProcessUtilityContext context)
{
	if (!copy->is_from)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("COPY format \"sluice\" cannot be used with COPY TO"),
				errhint("Use another format, or a graph with a \"write_file\" node."));
	if (copy->filename != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("COPY format \"sluice\" reads only from STDIN"),
				copy->is_program
					? errhint("Run the program on the client, as psql's \\copy does. gzip and zstd need no program.")
					: errhint("Use sluice.load() for a file on the server, or psql's \\copy for one on the client."));
	if (copy->whereClause != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("COPY format \"sluice\" cannot be used with WHERE"),
				errhint("Load into a staging table, or use a graph with a \"filter\" node."));
	if (context != PROCESS_UTILITY_TOPLEVEL || whereToSendOutput != DestRemote)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("COPY format \"sluice\" can only be used in a statement that a client sends"));
}

/* Whoever is denied sluice.load() is denied this too.  The run checks the rights on the table. */
static void
check_may_load(void)
{
	static const Oid arguments[] = {TEXTOID, TEXTOID, JSONBOID};
	Oid load;

	if (!OidIsValid(get_extension_oid("sluice", true)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("COPY format \"sluice\" needs the extension \"sluice\" in this database"),
				errhint("Run CREATE EXTENSION sluice."));
	load = LookupFuncName(list_make2(makeString(pstrdup("sluice")), makeString(pstrdup("load"))), lengthof(arguments),
						  arguments, false);
	if (function_aclcheck(load, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, "sluice.load");
	PreventCommandIfReadOnly("COPY FROM");
}

/* COPY returns no row, so this is its result, which client_min_messages must not hide. */
static void
report_run(const RunRecord *run)
{
	int level = NewGUCNestLevel();

	identity_set("client_min_messages", "notice");
	ereport(NOTICE,
			errmsg("run %lld %s: %lld read, %lld written, %lld dropped, %lld rejected", (long long) run->run_id,
				   run->status, (long long) run->rows_read, (long long) run->rows_written,
				   (long long) run->rows_dropped, (long long) run->rows_rejected),
			run->error ? errdetail_internal("%s", run->error) : 0);
	AtEOXact_GUC(true, level);
}

/*
 * The protocol has no way to say "enough", and libpq shows no error until the
 * client has ended its data.  It does show notices; the client knows this one by
 * the name of this function.
 */
static void
announce_stop(void)
{
	ereport(INFO, errmsg("no more data is needed"));
}

/* Returns the number of rows written. */
static int64
load_from_client(const CopyStmt *copy, const char *query)
{
	ParseState *parse = make_parsestate(NULL);
	bool stop_notice = copy_wants_stop_notice(copy);
	LoadArguments load;
	RunRequest request;
	RunRecord run;
	Stream *stream;

	parse->p_sourcetext = query;
	load = copy_load_arguments(parse, copy);
	request = request_for_file(load.target, load.file_name, load.options);
	stream = client_stream_create(load.file_name);
	((GraphNode *) linitial(request.graph->nodes))->argument = stream;
	PG_TRY();
	{
		run = run_execute(&request);
	}
	PG_FINALLY();
	{
		if (stop_notice)
			announce_stop();
	}
	PG_END_TRY();

	/* A limit or a failure leaves data unread, and the client may yet take it all back. */
	client_stream_finish(stream);
	report_run(&run);
	return run.rows_written;
}

static void
process_utility(PlannedStmt *statement, const char *query, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	const CopyStmt *copy = (const CopyStmt *) statement->utilityStmt;
	int64 written;

	if (!IsA(copy, CopyStmt) || !copy_has_sluice_format(copy))
	{
		next_hook(statement, query, read_only_tree, context, params, environment, destination, completion);
		return;
	}
	check_form(copy, context);
	check_may_load();
	written = load_from_client(copy, query);
	if (completion != NULL)
		SetQueryCompletion(completion, CMDTAG_COPY, written);
}

void
copy_install_hook(void)
{
	next_hook = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
