/*
 * foreign_writer.c
 *	  Append to a postgres_fdw table, and deal with the servers behind any target.
 *
 * INSERT sends one row at a time unless the server has a "batch_size", so this writer hands rows to
 * the wrapper itself, as COPY does.  It still has an insert writer cut them into chunks, which
 * finds the rows that the server refuses.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "parser/parse_relation.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "core/columns.h"
#include "table/defaults.h"
#include "table/match_key.h"
#include "table/write/writer.h"

/* --------------------------------------------------------- foreign servers */

static ForeignServer *
server_of(Oid table)
{
	return GetForeignServer(GetForeignTable(table)->serverid);
}

/* Return the option "batch_size" of a foreign table or else of its server, or 0 if neither has it. */
static int
foreign_batch_size(Oid table)
{
	ListCell *cell;

	foreach(cell, list_concat(GetForeignTable(table)->options, server_of(table)->options))
	{
		DefElem *option = lfirst(cell);
		int size;

		if (strcmp(option->defname, "batch_size") == 0 && parse_int(defGetString(option), &size, 0, NULL))
			return size;
	}
	return 0;
}

static char *
describe_servers(List *tables)
{
	List *seen = NIL;
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, tables)
	{
		const ForeignServer *server = server_of(lfirst_oid(cell));

		if (!list_member_oid(seen, server->serverid))
			appendStringInfo(&names, "%s\"%s\"", seen != NIL ? " or " : "", server->servername);
		seen = list_append_unique_oid(seen, server->serverid);
	}
	return names.data;
}

/* A cancel counts too, because that is how the wait for a server that hangs ends. */
static bool
may_come_from_server(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		   (error->funcname != NULL && strncmp(error->funcname, "pgfdw_", strlen("pgfdw_")) == 0);
}

/* Shorten an error's context, in which postgres_fdw quotes its INSERT with a placeholder for every value. */
static char *
without_placeholders(char *context)
{
	const char *values = context ? strstr(context, " VALUES ($1") : NULL;

	if (values == NULL)
		return context;
	return psprintf("%.*s VALUES ...%s", (int) (values - context), context, values + strcspn(values, "\n"));
}

/* Do work that writes to these foreign tables, and add their servers' names to an error that may come from one. */
void
foreign_servers_call(List *tables, GuardedWork work, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *servers = describe_servers(tables); /* catalogs cannot be read after an error */

	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (!may_come_from_server(error))
			PG_RE_THROW();
		FlushErrorState();
		error->message = psprintf("could not write to server %s: %s", servers, error->message);
		error->context = without_placeholders(error->context);
		ReThrowError(error);
	}
	PG_END_TRY();
}

static bool
partitions_by(Oid table, const char *column)
{
	Relation relation;
	bool result;

	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		return false;
	relation = table_open(table, RowExclusiveLock);
	result = has_partition_attrs(
		relation, bms_make_singleton(get_attnum(table, column) - FirstLowInvalidHeapAttributeNumber), NULL);
	table_close(relation, NoLock);
	return result;
}

/*
 * Refuse to set a column of a partition key.  UPDATE leaves a foreign partition's row where it is,
 * so a query for its new value would not find it.
 */
static void
forbid_moves(const Target *target)
{
	const Bitmapset *set = bms_difference(target->supplied, target->key->columns);
	List *family = table_and_partitions(target->base->oid);
	int column = -1;

	while ((column = bms_next_member(set, column)) >= 0)
	{
		int own = target->base->column_of[column];
		const char *name = own < 0 ? NULL : get_attname(target->base->oid, (AttrNumber) (own + 1), false);
		ListCell *cell;

		foreach(cell, family)
		{
			if (name != NULL && partitions_by(lfirst_oid(cell), name))
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot update column \"%s\", by which \"%s\" is partitioned across servers",
							   column_name(target->columns, column), get_rel_name(target->base->oid)),
						errdetail("A row cannot move out of a foreign partition."),
						errhint("Add the column to the option \"key\"."));
		}
	}
}

/*
 * For a target that is written through SQL, refuse what would misplace remote rows, and point out
 * what will be slow.
 */
void
foreign_servers_check(const Target *target)
{
	ListCell *cell;

	if (target->base->remote_tables != NIL && (target->mode == WRITE_UPSERT || target->mode == WRITE_UPDATE))
		forbid_moves(target);

	foreach(cell, target->base->remote_tables)
	{
		if (target_inserts(target) && foreign_batch_size(lfirst_oid(cell)) == 0)
		{
			ereport(NOTICE,
					errmsg("rows for server \"%s\" are sent one at a time", server_of(lfirst_oid(cell))->servername),
					errhint("Set the option \"batch_size\" of each foreign server, for example to 1000."));
			return;
		}
	}
}

/* -------------------------------------------------------------- the writer */

/* The protocol allows this many parameters in one statement. */
#define MAX_PARAMETERS PG_UINT16_MAX

/* This is as much of an executor as the wrapper needs to insert. */
typedef struct Insertion
{
	EState *estate;
	ResultRelInfo *result;
} Insertion;

typedef struct ForeignWriter
{
	TableWriter writer;
	const Target *target;
	List *tables; /* just its own */
	Defaults *defaults;
	TableWriter *chunks;
	Insertion insertion;
	int statement_rows;
} ForeignWriter;

/* Start the wrapper.  This connects, and sets a remote savepoint for each open subtransaction. */
static Insertion
begin_insertion(Relation relation)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ParseState *parse = make_parsestate(NULL);
	ModifyTableState *modify = makeNode(ModifyTableState);
	ResultRelInfo *result = makeNode(ResultRelInfo);

	addRangeTableEntryForRelation(parse, relation, RowExclusiveLock, NULL, false, false);
	executor_take_range_table(estate, parse);
	InitResultRelInfo(result, relation, 1, NULL, 0);
	modify->ps.state = estate;
	modify->operation = CMD_INSERT;
	modify->mt_nrels = 1;
	modify->resultRelInfo = modify->rootResultRelInfo = result;
	result->ri_FdwRoutine->BeginForeignInsert(modify, result);
	MemoryContextSwitchTo(caller);
	return (Insertion){estate, result};
}

static void
end_insertion(Insertion insertion)
{
	insertion.result->ri_FdwRoutine->EndForeignInsert(insertion.estate, insertion.result);
	FreeExecutorState(insertion.estate);
}

/* Returns how many of the rows a remote trigger or rule kept out. */
static int
send_statement(const Insertion *insertion, TupleTableSlot **slots, int count)
{
	/* The wrapper keeps the statement's text in the current context. */
	MemoryContext caller = MemoryContextSwitchTo(insertion->estate->es_query_cxt);
	int inserted = count;

	insertion->result->ri_FdwRoutine->ExecForeignBatchInsert(insertion->estate, insertion->result, slots, NULL,
															 &inserted);
	MemoryContextSwitchTo(caller);
	return Max(count - inserted, 0);
}

/* This is the RowSender, which the insert writer calls in a subtransaction. */
static int
send_chunk(void *arg, const TableRows *rows)
{
	const ForeignWriter *foreign = arg;
	TupleTableSlot *slots[SLUICE_BATCH_ROWS];
	int count = 0;
	int dropped = 0;

	/*
	 * Start a second insertion only to have the remote savepoint set.  The rows go through the one
	 * that outlasts the chunk, or each failure would leave a prepared statement on the server.
	 */
	end_insertion(begin_insertion(foreign->target->relation));

	for (int row = 0; row < rows->batch.nrows; row++)
	{
		if (rows->errors[row] != NULL)
			continue;
		slots[count] = target_make_slot(foreign->target);
		rows_point_slot(slots[count++], &rows->batch, row);
		if (count == foreign->statement_rows)
		{
			dropped += send_statement(&foreign->insertion, slots, count);
			count = 0;
		}
	}
	return count > 0 ? dropped + send_statement(&foreign->insertion, slots, count) : dropped;
}

static int
foreign_write(TableWriter *writer, TableRows *rows)
{
	ForeignWriter *foreign = (ForeignWriter *) writer;

	defaults_fill(foreign->defaults, rows);
	return foreign->chunks->routine->write(foreign->chunks, rows);
}

static void
start_inserting(void *arg)
{
	ForeignWriter *foreign = arg;

	foreign->insertion = begin_insertion(foreign->target->relation);
}

static void
stop_inserting(void *arg)
{
	end_insertion(((ForeignWriter *) arg)->insertion);
}

static void
foreign_close(TableWriter *writer)
{
	ForeignWriter *foreign = (ForeignWriter *) writer;

	foreign->chunks->routine->close(foreign->chunks);
	foreign_servers_call(foreign->tables, stop_inserting, foreign);
}

static TableWriter *
foreign_open(const Target *target, List *plans)
{
	ForeignWriter *foreign = palloc0(sizeof(ForeignWriter));
	Oid table = RelationGetRelid(target->relation);
	int limit = Min(SLUICE_BATCH_ROWS, MAX_PARAMETERS / target->columns->natts);
	int chosen = foreign_batch_size(table);

	foreign->writer.routine = &foreign_writer;
	foreign->target = target;
	foreign->tables = list_make1_oid(table);
	foreign->defaults = defaults_create(target);
	foreign->chunks = insert_writer_open_sending(target, foreign->tables, send_chunk, foreign);
	foreign->statement_rows = chosen > 0 ? Min(chosen, limit) : limit;
	foreign_servers_call(foreign->tables, start_inserting, foreign);
	return &foreign->writer;
}

const TableWriterRoutine foreign_writer = {.open = foreign_open, .write = foreign_write, .close = foreign_close};
