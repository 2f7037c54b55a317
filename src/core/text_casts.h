/*
 * text_casts.h
 *	  Have a guard treat an expression's casts from text as it treats input functions.
 */
#ifndef SLUICE_CORE_TEXT_CASTS_H
#define SLUICE_CORE_TEXT_CASTS_H

#include "nodes/execnodes.h"

/*
 * Call this once for an expression that was compiled without a parent plan,
 * before it first runs.  It returns its argument, which may be NULL.
 */
extern ExprState *text_casts_mark(ExprState *expression);

#endif /* SLUICE_CORE_TEXT_CASTS_H */
