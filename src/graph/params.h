/*
 * params.h
 *	  A graph's parameters, and their use in paths and table names.
 *
 * A set of parameters is a jsonb object.  Paths and names are templates; see template_expand().
 */
#ifndef SLUICE_PARAMS_H
#define SLUICE_PARAMS_H

#include "nodes/primnodes.h"
#include "utils/jsonb.h"

/* Every run has this parameter, unless its graph declares one of that name. */
#define RUN_ID_PARAM "run_id"

extern Jsonb *params_bind(Jsonb *declared, Jsonb *given);
extern Jsonb *params_with_run_id(Jsonb *params, int64 run_id);
extern char *params_get(Jsonb *params, const char *name);
extern List *params_mentioned(const char *template);
extern char *params_fill_path(const char *template, Jsonb *params, bool for_glob);
extern RangeVar *params_fill_table(const char *template, Jsonb *params);

#endif /* SLUICE_PARAMS_H */
