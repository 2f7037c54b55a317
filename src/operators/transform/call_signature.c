/*
 * call_signature.c
 *	  Find the functions that a call node names, and check that they suit it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "core/columns.h"
#include "core/text.h"
#include "expr/cast.h"
#include "operators/transform/call.h"

static const struct
{
	const char *option;
	int nargs;
	const char *hint;
} roles[CALL_ROLES] = {
	[CALL_FUNCTION] =
		{"function", 1,
		 "It must take one argument, of a composite type, record or jsonb, and return a value, a row or a set of either."},
	[CALL_NEEDS_FULL] = {"needs_full", 0, "It must take no argument and return boolean."},
	[CALL_BEGIN] = {"begin", 1, "It must take one argument, of type text, and not return a set."},
	[CALL_INPUT_CLOSED] = {"input_closed", 0,
						   "It must take no argument and return the same rows as the node's \"function\"."},
	[CALL_END] = {"end", 1, "It must take one argument, of type text, and not return a set."},
};

static bool
gives_rows(CallRole role)
{
	return role == CALL_FUNCTION || role == CALL_INPUT_CLOSED;
}

static const char *
problem_with_arguments(Form_pg_proc proc, CallRole role)
{
	int nargs = roles[role].nargs;
	Oid first;

	if (proc->pronargs < nargs)
		return "It takes no argument.";
	if (proc->pronargs - proc->pronargdefaults > nargs)
		return "It needs too many arguments.";
	for (int i = 0; i < proc->pronargs; i++)
		if (IsPolymorphicType(proc->proargtypes.values[i]))
			return "It is polymorphic.";
	if (nargs == 0)
		return NULL;

	first = proc->proargtypes.values[0];
	if (role == CALL_FUNCTION ? first == JSONBOID || type_is_rowtype(first) : first == TEXTOID)
		return NULL;
	return psprintf("Its argument has type %s.", format_type_be(first));
}

static const char *
problem_with_result(Form_pg_proc proc, CallRole role)
{
	Oid type = proc->prorettype;
	bool suits;

	if (!gives_rows(role) && proc->proretset)
		return "It returns a set.";
	if (gives_rows(role) && type == RECORDOID)
		return get_func_result_type(proc->oid, NULL, NULL) == TYPEFUNC_COMPOSITE
				   ? NULL
				   : "It returns record, and has no OUT parameters to name the columns.";

	if (role == CALL_NEEDS_FULL)
		suits = getBaseType(type) == BOOLOID;
	else
		suits = get_typtype(type) != TYPTYPE_PSEUDO || (!gives_rows(role) && (type == VOIDOID || type == RECORDOID));
	return suits ? NULL : psprintf("It returns %s.", format_type_be(type));
}

/* Return why the function does not suit the role, or else fill in *callee and return NULL. */
static const char *
examine(Oid function, CallRole role, Callee *callee)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;
	const char *problem;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	problem = proc->prokind == PROKIND_FUNCTION ? problem_with_arguments(proc, role)
												: "It is a procedure, an aggregate or a window function.";
	if (problem == NULL)
		problem = problem_with_result(proc, role);
	if (problem == NULL)
		*callee = (Callee){
			.option = roles[role].option,
			.oid = function,
			.argument_type = roles[role].nargs > 0 ? proc->proargtypes.values[0] : InvalidOid,
			.result_type = proc->prorettype,
			.returns_set = proc->proretset,
			.is_volatile = proc->provolatile == PROVOLATILE_VOLATILE,
		};
	ReleaseSysCache(tuple);
	return problem;
}

/* The functions that a name, with or without argument types, may mean. */
static List *
candidates(const char *name)
{
	size_t length = strlen(name);
	List *functions = NIL;

	if (length > 0 && name[length - 1] == ')')
		return list_make1_oid(DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(name))));

	for (FuncCandidateList each =
			 FuncnameGetCandidates(textToQualifiedNameList(cstring_to_text(name)), -1, NIL, false, false, false, false);
		 each; each = each->next)
		functions = lappend_oid(functions, each->oid);
	if (functions == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("function \"%s\" does not exist", name));
	return functions;
}

static void
choose(const char *name, CallRole role, Callee *callee)
{
	List *functions = candidates(name);
	const char *problem = NULL;
	int suitable = 0;
	ListCell *cell;

	foreach(cell, functions)
	{
		problem = examine(lfirst_oid(cell), role, callee);
		suitable += problem == NULL;
	}
	if (suitable == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("function %s has the wrong signature", format_procedure(llast_oid(functions))),
				errdetail_internal("%s", problem), errhint("%s", roles[role].hint));
	if (suitable > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_FUNCTION), errmsg("more than one function is named \"%s\"", name),
				errhint("Add the argument types, as in \"%s\".", format_procedure(callee->oid)));
}

static void
describe_result(Callee *callee)
{
	TupleDesc row_type;

	if (get_func_result_type(callee->oid, NULL, &row_type) == TYPEFUNC_SCALAR)
	{
		const char *name = get_func_result_name(callee->oid);

		callee->columns = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(callee->columns, 1, name ? name : get_func_name(callee->oid), callee->result_type, -1, 0);
		return;
	}
	callee->row_type = row_type;
	callee->columns = columns_copy(row_type);
	for (int column = 0; column < callee->columns->natts; column++)
	{
		Oid type = TupleDescAttr(callee->columns, column)->atttypid;

		if (get_typtype(type) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
					errmsg("column \"%s\" of function %s has pseudo-type %s", column_name(callee->columns, column),
						   format_procedure(callee->oid), format_type_be(type)));
	}
}

/* Find and check the function for a role.  Returns NULL if its option is not given. */
Callee *
callee_find(SluiceNode *node, CallRole role)
{
	const char *name = sluice_option(node, roles[role].option)->text;
	Callee *callee;

	if (name == NULL)
		return NULL;
	node->current_option = roles[role].option;
	callee = palloc0(sizeof(Callee));
	choose(name, role, callee);
	if (function_aclcheck(callee->oid, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(callee->oid));
	if (gives_rows(role))
		describe_result(callee);
	return callee;
}

/* Raise an error unless the function gives the same rows as the model. */
void
callee_check_same_rows(const Callee *callee, const Callee *model)
{
	bool same = callee->columns->natts == model->columns->natts;

	for (int column = 0; same && column < model->columns->natts; column++)
	{
		Form_pg_attribute given = TupleDescAttr(callee->columns, column);
		Form_pg_attribute wanted = TupleDescAttr(model->columns, column);

		/* A lone column cannot be mistaken for another, and may be named after its function. */
		same = given->atttypid == wanted->atttypid &&
			   (wanted->atttypmod < 0 || given->atttypmod == wanted->atttypmod) &&
			   (model->columns->natts == 1 || strcmp(NameStr(given->attname), NameStr(wanted->attname)) == 0);
	}
	if (!same)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("function %s must return the same rows as %s", format_procedure(callee->oid),
				   format_procedure(model->oid)),
			errdetail("It returns (%s), not (%s).", columns_format(callee->columns), columns_format(model->columns)));
}

/* Return the argument's row type, or NULL unless it is a named composite type or a domain over one. */
static TupleDesc
argument_row_type(const Callee *callee)
{
	if (callee->argument_type == JSONBOID || callee->argument_type == RECORDOID)
		return NULL;
	return lookup_rowtype_tupdesc_copy(getBaseType(callee->argument_type), -1);
}

/* Return the columns of the function's argument, or NULL if it takes any. */
TupleDesc
callee_wanted_columns(const Callee *callee)
{
	TupleDesc row_type = argument_row_type(callee);

	return row_type ? columns_copy(row_type) : NULL;
}

static Expr *
field_value(const Callee *callee, Form_pg_attribute field, TupleDesc input)
{
	int source = field->attisdropped ? -1 : columns_find(input, NameStr(field->attname));
	Expr *cast;

	if (field->attisdropped)
		return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);

	/* A reader that is "like" a table has none of its generated columns. */
	if (source < 0 && field->attgenerated)
		return (Expr *) makeNullConst(field->atttypid, field->atttypmod, field->attcollation);
	if (source < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the records have no column \"%s\", which function %s takes", NameStr(field->attname),
					   format_procedure(callee->oid)),
				errdetail("Their columns are (%s).", columns_format(input)),
				errhint_nearest(NameStr(field->attname), columns_names(input)));

	cast = cast_expression(input, source, field);
	return cast ? cast : (Expr *) makeVar(1, source + 1, field->atttypid, field->atttypmod, field->attcollation, 0);
}

/* Build the function's argument from Vars for the input's columns, or from one Var for a record as jsonb. */
Expr *
callee_record_argument(const Callee *callee, TupleDesc input)
{
	TupleDesc fields = argument_row_type(callee);
	RowExpr *row;

	if (callee->argument_type == JSONBOID)
		return (Expr *) makeVar(1, 1, JSONBOID, -1, InvalidOid, 0);
	if (fields == NULL)
		fields = input;

	row = makeNode(RowExpr);
	row->row_typeid = getBaseType(callee->argument_type);
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = -1;
	for (int field = 0; field < fields->natts; field++)
	{
		row->args = lappend(row->args, field_value(callee, TupleDescAttr(fields, field), input));
		if (row->row_typeid == RECORDOID)
			row->colnames = lappend(row->colnames, makeString(pstrdup(column_name(fields, field))));
	}
	return (Expr *) coerce_to_domain((Node *) row, row->row_typeid, -1, callee->argument_type, COERCION_IMPLICIT,
									 COERCE_IMPLICIT_CAST, -1, false);
}

/* Plan a call, whose argument may be NULL.  The planner fills in defaults, and inlines a simple SQL function. */
Expr *
callee_plan(const Callee *callee, Expr *argument)
{
	FuncExpr *call = makeFuncExpr(callee->oid, callee->result_type, argument ? list_make1(argument) : NIL, InvalidOid,
								  InvalidOid, COERCE_EXPLICIT_CALL);

	call->funcretset = callee->returns_set;
	assign_expr_collations(NULL, (Node *) call);
	return expression_planner((Expr *) call);
}
