/*
 * each_table.c
 *	  The iterator over the tables of a schema.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "core/columns.h"
#include "core/text.h"
#include "operators/operator_support.h"
#include "operators/registry.h"
#include "operators/remote/read_remote.h"

static const SluiceOption each_table_options[] = {
	{.name = "schema", .type = SLUICE_OPTION_TABLE, .description = "the schema, if not the current one"},
	{.name = "pattern",
	 .type = SLUICE_OPTION_TEXT,
	 .description = "the tables' names, with * and ?, or as for LIKE",
	 .default_json = "\"*\""},
	{.name = "server",
	 .type = SLUICE_OPTION_TABLE,
	 .description = "the foreign server that has the schema, if not this one"},
	REMOTE_TIMEOUT_OPTION,
	{NULL},
};

static Oid
find_schema(SluiceNode *node)
{
	const char *name = option_name(node, "schema");
	List *search_path;

	if (name != NULL)
		return LookupExplicitNamespace(name, false);

	search_path = fetch_search_path(false);
	if (search_path == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA), errmsg("there is no current schema"),
				errhint("Name one with the option \"schema\"."));
	return linitial_oid(search_path);
}

/* A pattern with a shell's wildcards is rewritten; any other suits LIKE already. */
static text *
like_pattern(const char *pattern)
{
	StringInfoData like;

	if (strpbrk(pattern, "*?") == NULL)
		return cstring_to_text(pattern);

	initStringInfo(&like);
	for (const char *next = pattern; *next; next++)
	{
		if (*next == '*')
			appendStringInfoChar(&like, '%');
		else if (*next == '?')
			appendStringInfoChar(&like, '_');
		else
		{
			if (*next == '\\' && next[1] != '\0')
				next++;
			if (strchr("%_\\", *next))
				appendStringInfoChar(&like, '\\');
			appendStringInfoChar(&like, *next);
		}
	}
	return cstring_to_text(like.data);
}

static bool
name_matches(const char *name, text *like)
{
	return DatumGetBool(
		DirectFunctionCall2Coll(textlike, C_COLLATION_OID, CStringGetTextDatum(name), PointerGetDatum(like)));
}

/* Such a partition's rows would otherwise come twice. */
static bool
has_matching_ancestor(Form_pg_class table, text *like)
{
	ListCell *cell;

	if (!table->relispartition)
		return false;
	foreach(cell, get_partition_ancestors(table->oid))
	{
		const char *name = get_rel_name(lfirst_oid(cell));

		if (name != NULL && get_rel_namespace(lfirst_oid(cell)) == table->relnamespace && name_matches(name, like))
			return true;
	}
	return false;
}

static List *
table_names(Oid schema, text *like)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	List *names = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class table = (Form_pg_class) GETSTRUCT(tuple);
		bool is_table = table->relkind == RELKIND_RELATION || table->relkind == RELKIND_PARTITIONED_TABLE ||
						table->relkind == RELKIND_FOREIGN_TABLE;

		CHECK_FOR_INTERRUPTS();
		if (is_table && name_matches(NameStr(table->relname), like) && !has_matching_ancestor(table, like))
			names = lappend(names, pstrdup(NameStr(table->relname)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}

static void
each_table_resolve(SluiceNode *node)
{
	if (sluice_option(node, "server")->given)
	{
		option_server(node);
		option_name(node, "schema");
	}
	else
		find_schema(node);
	node->outputs[0].columns = columns_parse("name text, schema text, \"table\" text");
}

static SluiceProgress
each_table_produce(SluiceNode *node)
{
	text *like = like_pattern(sluice_option(node, "pattern")->text);
	SluiceOrigin origin = {0};
	char *schema_name;
	List *names;
	ListCell *cell;

	if (sluice_option(node, "server")->given)
	{
		/* This is the snapshot in which the tables will be read. */
		RemoteConnection *remote = remote_borrow(node, option_server(node));

		schema_name = option_name(node, "schema");
		names = remote->server.driver->list_tables(remote, &schema_name, text_to_cstring(like));
		node->current_option = NULL;
		remote_return(node, remote);
	}
	else
	{
		Oid schema = find_schema(node);

		schema_name = get_namespace_name(schema);
		node->current_option = "pattern";
		names = table_names(schema, like);
	}

	text_sort(names);
	foreach(cell, names)
	{
		const char *name = lfirst(cell);
		const bool nulls[3] = {false};
		const Datum values[3] = {
			CStringGetTextDatum(name),
			CStringGetTextDatum(schema_name),
			CStringGetTextDatum(quote_qualified_identifier(schema_name, name)),
		};

		origin.record_no++;
		sluice_emit(node, 0, values, nulls, &origin);
	}
	return SLUICE_END_OF_DATA;
}

const SluiceOperator each_table_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "each_table",
	.description = "iterates over the tables of a schema",
	.kind = SLUICE_ITERATOR,
	.options = each_table_options,
	.resolve = each_table_resolve,
	.produce = each_table_produce,
};
