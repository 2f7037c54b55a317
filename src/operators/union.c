/*
 * union.c
 *	  Pass on the records of each input in turn, with columns matched by name.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "core/columns.h"
#include "expr/cast.h"
#include "operators/builtins.h"
#include "operators/dispatch.h"

static void
require_columns_of(const SluiceInput *model, const SluiceInput *input)
{
	for (int column = 0; column < model->columns->natts; column++)
	{
		const char *name = column_name(model->columns, column);

		if (columns_find(input->columns, name) < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("input \"%s\" has no column \"%s\", which input \"%s\" has", input->name, name, model->name),
					errdetail("Its columns are (%s).", columns_format(input->columns)),
					errhint("Add or rename the column with a \"map\", or leave it out of an edge's \"columns\"."));
	}
}

/* A column of each input, as Vars. */
static List *
columns_named(const SluiceNode *node, const char *name)
{
	List *columns = NIL;

	for (int input = 0; input < node->ninputs; input++)
	{
		TupleDesc all = node->inputs[input].columns;
		Form_pg_attribute column = TupleDescAttr(all, columns_find(all, name));

		columns = lappend(
			columns, makeVar(input + 1, column->attnum, column->atttypid, column->atttypmod, column->attcollation, 0));
	}
	return columns;
}

/* The type that SQL's UNION would choose. */
static Oid
common_type(const SluiceNode *node, const char *name, List *columns)
{
	Oid type = select_common_type(NULL, columns, NULL, NULL);
	List *compared = NIL;

	if (OidIsValid(type) && verify_common_type(type, columns))
		return type;

	/* Find the first input that does not fit those before it. */
	do
	{
		compared = lappend(compared, list_nth(columns, list_length(compared)));
		type = select_common_type(NULL, compared, NULL, NULL);
	} while (OidIsValid(type) && verify_common_type(type, compared));
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" is %s in input \"%s\", but %s in input \"%s\"", name,
				   format_type_be(linitial_node(Var, compared)->vartype), node->inputs[0].name,
				   format_type_be(llast_node(Var, compared)->vartype), node->inputs[list_length(compared) - 1].name),
			errhint("Cast it with an edge's \"columns\"."));
}

static TupleDesc
common_columns(const SluiceNode *node)
{
	TupleDesc first = node->inputs[0].columns;
	TupleDesc common = CreateTemplateTupleDesc(first->natts);

	for (int column = 0; column < first->natts; column++)
	{
		const char *name = column_name(first, column);
		List *columns = columns_named(node, name);
		Oid type = common_type(node, name, columns);
		Oid collation = select_common_collation(NULL, columns, false);

		TupleDescInitEntry(common, (AttrNumber) (column + 1), name, type, select_common_typmod(NULL, columns, type), 0);
		if (OidIsValid(collation) && type_is_collatable(type))
			TupleDescInitEntryCollation(common, (AttrNumber) (column + 1), collation);
	}
	return common;
}

/* The node's state is a cast for each input; NULL where its records fit as they are. */
static void
union_resolve(SluiceNode *node)
{
	RecordCast **casts = palloc(node->ninputs * sizeof(RecordCast *));

	for (int input = 1; input < node->ninputs; input++)
	{
		require_columns_of(&node->inputs[0], &node->inputs[input]);
		require_columns_of(&node->inputs[input], &node->inputs[0]);
	}
	node->outputs[0].columns = common_columns(node);
	for (int input = 0; input < node->ninputs; input++)
		casts[input] = cast_create(node->inputs[input].columns, node->outputs[0].columns);
	node->state = casts;
}

static void
union_begin(SluiceNode *node, SluiceMode mode)
{
	RecordCast **casts = node->state;

	for (int input = 0; input < node->ninputs; input++)
		if (casts[input] != NULL)
			cast_begin(casts[input], node);
}

static int
union_process(SluiceNode *node, int input, const SluiceBatch *batch)
{
	RecordCast **casts = node->state;
	SluiceError **errors = palloc0(batch->nrows * sizeof(SluiceError *));
	const SluiceBatch *rows = casts[input] != NULL ? cast_batch(casts[input], batch, errors) : batch;

	return dispatch_records(node, input, batch, (Fates){.rows = rows, .errors = errors});
}

const SluiceOperator union_operator = {
	.version = SLUICE_OPERATOR_VERSION,
	.name = "union",
	.description = "passes on the records of each input in turn",
	.kind = SLUICE_TRANSFORM,
	.options = (const SluiceOption[]){{0}},
	.many_inputs = true,
	.intake = SLUICE_INTAKE_IN_TURN,
	.replayable = true,
	.passes_columns = true,
	.resolve = union_resolve,
	.begin = union_begin,
	.process = union_process,
};
