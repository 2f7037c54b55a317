/*
 * load_funcs.h
 *	  The graphs behind sluice.load() and sluice.read().
 */
#ifndef SLUICE_LOAD_FUNCS_H
#define SLUICE_LOAD_FUNCS_H

#include "executor/run.h"

/* Without a target, the graph only reads. */
extern RunRequest request_for_file(const char *target, const char *path, Jsonb *options);

#endif /* SLUICE_LOAD_FUNCS_H */
