/*
 * text_casts.c
 *	  Have a guard treat an expression's casts from text as it treats input functions.
 *
 * An error does not say which function raised it.  So each step of the compiled
 * expression that reads a value from text is pointed at a wrapper, which makes
 * the same call after guard_begin_input().  By then SQL functions are inlined
 * and the checks of domains are compiled in, so their casts are covered too.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/execExpr.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "core/guard.h"
#include "core/text_casts.h"

typedef struct WrappedFunction
{
	FmgrInfo info; /* must be first */
	PGFunction address;
} WrappedFunction;

static Datum
call_as_input(PG_FUNCTION_ARGS)
{
	ErrorContextCallback mark;
	Datum result;

	guard_begin_input(&mark);
	result = ((WrappedFunction *) fcinfo->flinfo)->address(fcinfo);
	guard_end_input(&mark);
	return result;
}

static void
wrap(FunctionCallInfo call)
{
	WrappedFunction *wrapped = palloc(sizeof(WrappedFunction));

	*wrapped = (WrappedFunction){.info = *call->flinfo, .address = call->flinfo->fn_addr};
	wrapped->info.fn_addr = call_as_input;
	call->flinfo = &wrapped->info;
}

/*
 * Some casts from text have a function of their own, such as those to regclass
 * and geometry.  An extension's constructors, such as ST_GeomFromText(), call
 * the same parser as its input function.
 */
static bool
reads_text(const FmgrInfo *function)
{
	const FuncExpr *call = (const FuncExpr *) function->fn_expr;

	if (call == NULL || !IsA(call, FuncExpr) || call->args == NIL ||
		TypeCategory(exprType(linitial(call->args))) != TYPCATEGORY_STRING ||
		TypeCategory(call->funcresulttype) == TYPCATEGORY_STRING)
		return false;
	return call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST ||
		   (call->funcresulttype >= FirstNormalObjectId && func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE);
}

ExprState *
text_casts_mark(ExprState *expression)
{
	for (int i = 0; expression != NULL && i < expression->steps_len; i++)
	{
		ExprEvalStep *step = &expression->steps[i];
		ExprEvalOp operation = ExecEvalStepOp(expression, step);

		if (operation == EEOP_IOCOERCE)
			wrap(step->d.iocoerce.fcinfo_data_in);
		else if (operation == EEOP_ARRAYCOERCE)
			text_casts_mark(step->d.arraycoerce.elemexprstate);
		else if (operation >= EEOP_FUNCEXPR && operation <= EEOP_FUNCEXPR_STRICT_FUSAGE &&
				 reads_text(step->d.func.finfo))
		{
			wrap(step->d.func.fcinfo_data);
			step->d.func.fn_addr = call_as_input;
		}
	}
	return expression;
}
