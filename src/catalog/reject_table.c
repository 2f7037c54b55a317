/*
 * reject_table.c
 *	  Create, check and fill a user's table of rejects.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace_d.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/reject_table.h"
#include "catalog/rejects.h"
#include "core/columns.h"

typedef struct RejectTable
{
	const RangeVar *name;
	bool create;
	Oid relid;
	Spool *rejects;
} RejectTable;

static void
execute(const char *sql, Spool *rejects)
{
	int status;

	SPI_connect();
	if (rejects)
		SPI_register_relation(spool_as_relation(rejects, "sluice_spool"));
	status = SPI_execute(sql, false, 0);
	if (status < 0)
		elog(ERROR, "could not execute \"%s\": %s", sql, SPI_result_code_string(status));
	SPI_finish();
}

static char *
insert_statement(Oid relid, const char *source)
{
	char *columns = rejects_column_list();

	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", catalog_table_name(relid), columns,
					columns, source);
}

static Oid
create_table(const RangeVar *name)
{
	Oid schema = RangeVarGetCreationNamespace(name);
	Oid relid;

	/* Of two runs that both find it missing, the second waits and uses the first's. */
	LockDatabaseObject(NamespaceRelationId, schema, (uint16) (string_hash(name->relname, NAMEDATALEN) | 1),
					   ExclusiveLock);
	relid = RangeVarGetRelid(name, RowExclusiveLock, true);
	if (OidIsValid(relid))
		return relid;

	execute(psprintf("CREATE TABLE %s (LIKE sluice.rejects, PRIMARY KEY (run_id, reject_id))",
					 quote_qualified_identifier(get_namespace_name_or_temp(schema), name->relname)),
			NULL);
	return get_relname_relid(name->relname, schema);
}

static void
check_columns(Oid relid)
{
	TupleDesc columns = rejects_columns();

	for (int column = 0; column < columns->natts; column++)
	{
		const char *name = column_name(columns, column);
		Oid type = TupleDescAttr(columns, column)->atttypid;

		if (get_atttype(relid, get_attnum(relid, name)) != type)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("table \"%s\" has no column \"%s\" of type %s", get_rel_name(relid), name, format_type_be(type)),
				errhint("Create it with (LIKE sluice.rejects), or name a table that does not exist yet."));
	}
}

static void
open_table(void *arg)
{
	RejectTable *table = arg;

	table->relid = RangeVarGetRelid(table->name, RowExclusiveLock, true);
	if (!OidIsValid(table->relid) && table->create)
		table->relid = create_table(table->name);
	if (!OidIsValid(table->relid))
		return;

	/* EXPLAIN makes all of an INSERT's checks, and fires no trigger. */
	check_columns(table->relid);
	execute(psprintf("EXPLAIN %s", insert_statement(table->relid, "sluice.rejects")), NULL);
}

Oid
reject_table_open(const Identity *owner, const RangeVar *name, bool create)
{
	RejectTable table = {.name = name, .create = create};

	as_identity(owner, open_table, &table);
	return table.relid;
}

static void
insert_rejects(void *arg)
{
	RejectTable *table = arg;

	if (catalog_table_name(table->relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the table was dropped during the run"));
	execute(insert_statement(table->relid, "sluice_spool"), table->rejects);
}

void
reject_table_insert(const Identity *owner, Oid relid, Spool *rejects)
{
	as_identity(owner, insert_rejects, &(RejectTable){.relid = relid, .rejects = rejects});
}
