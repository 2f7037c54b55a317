/*
 * arguments.h
 *	  What the SQL-callable functions share.
 */
#ifndef SLUICE_ARGUMENTS_H
#define SLUICE_ARGUMENTS_H

#include "fmgr.h"

#include "executor/run.h"

#define ON_FAILURE_RAISE 0
extern const char *const on_failure_names[];

extern void require_superuser_write(const char *function);
extern Datum argument_datum(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text_or_null(FunctionCallInfo fcinfo, int position);
extern bool argument_bool(FunctionCallInfo fcinfo, int position, const char *name);
extern int64 argument_int64(FunctionCallInfo fcinfo, int position, const char *name);
extern int argument_choice(FunctionCallInfo fcinfo, int position, const char *name, const char *const *choices);
extern Jsonb *argument_object(FunctionCallInfo fcinfo, int position, const char *name);

extern RunRequest request_for_graph(const char *graph);
extern RunRequest request_for_file(const char *target, const char *path, Jsonb *options);
extern Datum result_summary(FunctionCallInfo fcinfo, const RunRecord *record);

#endif /* SLUICE_ARGUMENTS_H */
