/*
 * params.h
 *	  A graph's parameters, and their places in paths and table names.
 *
 * A set of parameters is a jsonb object.  Paths and names are templates; see core/template.h.
 */
#ifndef SLUICE_PARAMS_H
#define SLUICE_PARAMS_H

#include "nodes/primnodes.h"
#include "utils/jsonb.h"

/* The declared defaults, overridden by those given; all required ones must be. */
extern Jsonb *params_bind(Jsonb *declared, Jsonb *given);

/* Every run has this parameter, unless its graph declares one of that name. */
#define RUN_ID_PARAM "run_id"

/* Add it to those that were bound.  It is null for the id 0. */
extern Jsonb *params_with_run_id(Jsonb *params, int64 run_id);

/* NULL for a JSON null; an unknown name is an error. */
extern char *params_get(Jsonb *params, const char *name);

/* The names of the parameters that a template mentions. */
extern List *params_mentioned(const char *template);

/* With "for_glob", wildcards in a value match only themselves. */
extern char *params_fill_path(const char *template, Jsonb *params, bool for_glob);

/*
 * A value becomes part of one identifier, exactly as it is.  Only a template
 * that is nothing but one parameter takes a whole name, as SQL spells it.
 */
extern RangeVar *params_fill_table(const char *template, Jsonb *params);

#endif /* SLUICE_PARAMS_H */
