/*
 * foreign_writer.c
 *	  Append to a postgres_fdw table, many rows to a statement.
 *
 * INSERT sends one row at a time unless the server has a "batch_size", so this
 * hands rows to the wrapper itself, as COPY does.  The INSERT writer still cuts
 * them into stretches, and so finds those that the server refuses.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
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
#include "table/write/foreign_writer.h"
#include "table/write/writer.h"

/* MERGED servers.c: The postgres_fdw servers that hold a table's rows. */

static ForeignServer *
server_of(Oid table)
{
	return GetForeignServer(GetForeignTable(table)->serverid);
}

bool
is_postgres_fdw_table(Oid table)
{
	Oid handler;

	if (get_rel_relkind(table) != RELKIND_FOREIGN_TABLE)
		return false;
	handler = GetForeignDataWrapper(server_of(table)->fdwid)->fdwhandler;
	return OidIsValid(handler) && strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

int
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

static List *
family_of(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE ? find_all_inheritors(table, NoLock, NULL)
															   : list_make1_oid(table);
}

List *
remote_tables_of(Oid table)
{
	List *remote = NIL;
	ListCell *cell;

	foreach(cell, family_of(table))
	{
		if (is_postgres_fdw_table(lfirst_oid(cell)))
			remote = lappend_oid(remote, lfirst_oid(cell));
	}
	return remote;
}

bool
has_other_wrapper(Oid table)
{
	ListCell *cell;

	foreach(cell, family_of(table))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE && !is_postgres_fdw_table(lfirst_oid(cell)))
			return true;
	}
	return false;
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

/* A cancel is how the wait for a server that hangs ends. */
static bool
may_come_from_server(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		   (error->funcname != NULL && strncmp(error->funcname, "pgfdw_", strlen("pgfdw_")) == 0);
}

/* postgres_fdw quotes its INSERT, with a placeholder for each value of a batch. */
static char *
without_placeholders(char *context)
{
	const char *values = context ? strstr(context, " VALUES ($1") : NULL;

	if (values == NULL)
		return context;
	return psprintf("%.*s VALUES ...%s", (int) (values - context), context, values + strcspn(values, "\n"));
}

void
servers_call(List *tables, GuardedWork work, void *arg)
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

/* UPDATE leaves a foreign partition's row where it is, and so hides it from queries by its new value. */
static void
forbid_moves(const Target *target)
{
	const Bitmapset *set = bms_difference(target->supplied, target->key->columns);
	List *family = family_of(target->base->oid);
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

void
servers_check_statements(const Target *target)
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

/* MERGED foreign_writer.c */

/* The protocol's limit for one statement. */
#define MOST_PARAMETERS PG_UINT16_MAX

/* What the wrapper needs of an executor, to insert. */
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
	TableWriter *stretches;
	Insertion insertion;
	int statement_rows;
} ForeignWriter;

/* This connects, and sets a remote savepoint for each open subtransaction. */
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

static int
send_stretch(void *arg, const TableRows *rows)
{
	const ForeignWriter *foreign = arg;
	TupleTableSlot *slots[SLUICE_BATCH_ROWS];
	int count = 0;
	int dropped = 0;

	/*
	 * Only for its savepoint.  The rows go by the insertion that outlasts the
	 * stretch, or each refusal would leave a prepared statement on the server.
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
	return foreign->stretches->write(foreign->stretches, rows);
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

	foreign->stretches->close(foreign->stretches);
	servers_call(foreign->tables, stop_inserting, foreign);
}

TableWriter *
foreign_writer_open(const Target *target)
{
	ForeignWriter *foreign = palloc0(sizeof(ForeignWriter));
	Oid table = RelationGetRelid(target->relation);
	int most = Min(SLUICE_BATCH_ROWS, MOST_PARAMETERS / target->columns->natts);
	int chosen = foreign_batch_size(table);

	foreign->writer = (TableWriter){.write = foreign_write, .close = foreign_close};
	foreign->target = target;
	foreign->tables = list_make1_oid(table);
	foreign->defaults = defaults_create(target);
	foreign->stretches = insert_writer_open_sending(target, foreign->tables, send_stretch, foreign);
	foreign->statement_rows = chosen > 0 ? Min(chosen, most) : most;
	servers_call(foreign->tables, start_inserting, foreign);
	return &foreign->writer;
}
