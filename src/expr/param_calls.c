/*
 * param_calls.c
 *	  Find the parameters that SQL names, before any record is read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "expr/param_calls.h"

typedef struct ParamValues
{
	StringInfo text;
	const char *except;
} ParamValues;

static bool
is_param_function(Oid function)
{
	return strcmp(get_func_name(function), "param") == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), "sluice") == 0;
}

/* Not OidFunctionCall1(), which refuses a null result. */
char *
param_call(Oid function, Datum name)
{
	LOCAL_FCINFO(fcinfo, 1);
	FmgrInfo info;
	Datum value;

	fmgr_info(function, &info);
	InitFunctionCallInfoData(*fcinfo, &info, 1, InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){.value = name};
	value = FunctionCallInvoke(fcinfo);
	return fcinfo->isnull ? NULL : TextDatumGetCString(value);
}

/* A call's only argument, if that is a text literal. */
static const Const *
literal_argument(const FuncExpr *call)
{
	Node *argument;

	if (list_length(call->args) != 1)
		return NULL;
	argument = linitial(call->args);
	if (IsA(argument, NamedArgExpr))
		argument = (Node *) ((NamedArgExpr *) argument)->arg;
	if (!IsA(argument, Const) || exprType(argument) != TEXTOID || ((Const *) argument)->constisnull)
		return NULL;
	return (Const *) argument;
}

/* "collected" is a ParamValues, or NULL. */
static bool
check_calls(Node *node, void *collected)
{
	ParamValues *values = collected;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_calls, values, 0);
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;
		const Const *name = literal_argument(call);

		if (name != NULL && is_param_function(call->funcid))
		{
			const char *value = param_call(call->funcid, name->constvalue);

			if (values != NULL &&
				(values->except == NULL || strcmp(TextDatumGetCString(name->constvalue), values->except) != 0))
				appendStringInfo(values->text, " %s", value ? quote_literal_cstr(value) : "NULL");
		}
	}
	return expression_tree_walker(node, check_calls, values);
}

void
param_calls_check(Node *tree)
{
	check_calls(tree, NULL);
}

char *
param_calls_values(Node *tree, const char *except)
{
	ParamValues values = {makeStringInfo(), except};

	check_calls(tree, &values);
	return values.text->data;
}
