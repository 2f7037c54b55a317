/*
 * columns.c
 *	  Describe the columns that travel along an edge.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/heap.h"
#include "commands/tablecmds.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "core/columns.h"
#include "core/text.h"

/* A position in our wrapper statement would point at the wrong place in the user's. */
static void
forget_position(void *arg)
{
	errposition(0);
}

/* Parse a list of names and types as CREATE TABLE takes it, such as "id int, name text". */
TupleDesc
columns_parse(const char *definition)
{
	ErrorContextCallback callback = {.previous = error_context_stack, .callback = forget_position};
	List *statements;
	List *definitions;
	TupleDesc columns;

	error_context_stack = &callback;

	/* This statement takes no constraint, and nothing after its list. */
	statements = raw_parser(psprintf("CREATE TYPE t AS (%s\n)", definition), RAW_PARSE_DEFAULT);
	definitions = list_length(statements) == 1
					  ? castNode(CompositeTypeStmt, linitial_node(RawStmt, statements)->stmt)->coldeflist
					  : NIL;
	if (definitions == NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("\"%s\" is not a list of columns", definition),
				errhint("Give each column a name and a type, as in \"id int, name text\"."));

	/* BuildDescForRelation() counts them in 16 bits. */
	if (list_length(definitions) > MaxHeapAttributeNumber)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("the list has %d columns, but the limit is %d", list_length(definitions), MaxHeapAttributeNumber));

	columns = BuildDescForRelation(definitions);
	CheckAttributeNamesTypes(columns, RELKIND_COMPOSITE_TYPE, 0);

	error_context_stack = callback.previous;
	return columns;
}

static TupleDesc
copy_columns(TupleDesc descriptor, bool with_generated)
{
	AttrNumber *kept = palloc(descriptor->natts * sizeof(AttrNumber));
	int count = 0;
	TupleDesc columns;

	for (int column = 0; column < descriptor->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, column);

		if (!attribute->attisdropped && (with_generated || !attribute->attgenerated))
			kept[count++] = column + 1;
	}

	columns = CreateTemplateTupleDesc(count);
	for (int column = 0; column < count; column++)
		TupleDescCopyEntry(columns, column + 1, descriptor, kept[column]);
	pfree(kept);
	return columns;
}

/* Return the columns of a table or row type that can be given a value.  The table stays locked. */
TupleDesc
columns_of_table(const RangeVar *table)
{
	Relation relation = relation_openrv(table, AccessShareLock);
	TupleDesc columns = copy_columns(RelationGetDescr(relation), false);

	relation_close(relation, NoLock);
	return columns;
}

/* Copy any descriptor without its dropped columns. */
TupleDesc
columns_copy(TupleDesc descriptor)
{
	return copy_columns(descriptor, true);
}

/* Return a column's position, from 0, or -1 if there is none of that name. */
int
columns_find(TupleDesc columns, const char *name)
{
	CHECK_FOR_INTERRUPTS();
	for (int column = 0; column < columns->natts; column++)
		if (strcmp(column_name(columns, column), name) == 0)
			return column;
	return -1;
}

/* Raise an error that suggests the nearest spelling, unless there is a column of that name. */
void
columns_require(TupleDesc columns, const char *name)
{
	if (columns_find(columns, name) < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("column \"%s\" does not exist", name),
				errhint_nearest(name, columns_names(columns)));
}

List *
columns_names(TupleDesc columns)
{
	List *names = NIL;

	for (int column = 0; column < columns->natts; column++)
		names = lappend(names, pstrdup(column_name(columns, column)));
	return names;
}

/* Write the list that columns_parse() would read. */
char *
columns_format(TupleDesc columns)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int column = 0; column < columns->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, column);

		appendStringInfo(&text, "%s%s %s", column > 0 ? ", " : "", quote_identifier(NameStr(attribute->attname)),
						 format_type_with_typemod(attribute->atttypid, attribute->atttypmod));
	}
	return text.data;
}
