/*
 * arguments.h
 *	  What the SQL-callable functions share: arguments in, results out.
 */
#ifndef SLUICE_ARGUMENTS_H
#define SLUICE_ARGUMENTS_H

#include "fmgr.h"

#include "executor/run.h"

/* Raise an error that names the function, unless a superuser calls it in a transaction that can write. */
extern void require_superuser_write(const char *function);

/* A NULL is an error: doing nothing, as a strict function would, hides a mistake. */
extern Datum argument_datum(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text_or_null(FunctionCallInfo fcinfo, int position);
extern bool argument_bool(FunctionCallInfo fcinfo, int position, const char *name);
extern int64 argument_int64(FunctionCallInfo fcinfo, int position, const char *name);
extern int argument_choice(FunctionCallInfo fcinfo, int position, const char *name, const char *const *choices);

/* For options and parameters, where NULL means none. */
extern Jsonb *argument_object(FunctionCallInfo fcinfo, int position, const char *name);

/* A request for a stored graph or, if the text starts with a brace, a definition. */
extern RunRequest request_for_graph(const char *graph);
extern RunRequest request_for_definition(Jsonb *definition);

extern const char *const on_failure_names[];
#define ON_FAILURE_RAISE 0

/* A run as a value of the type sluice.run_summary. */
extern Datum result_summary(FunctionCallInfo fcinfo, const RunRecord *record);

#endif /* SLUICE_ARGUMENTS_H */
