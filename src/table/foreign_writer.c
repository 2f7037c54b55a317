/*
 * foreign_writer.c
 *	  Append to a postgres_fdw table, many rows to a statement.
 *
 * INSERT sends one row at a time unless the server has a "batch_size", so this
 * hands rows to the wrapper itself, as COPY does.  The INSERT writer still cuts
 * them into stretches, and so finds those that the server refuses.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "parser/parse_relation.h"

#include "compat.h"
#include "table/defaults.h"
#include "table/servers.h"
#include "table/writer.h"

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
