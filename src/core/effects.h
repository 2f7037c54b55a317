/*
 * effects.h
 *	  Tell whether a rollback would undo something that an expression has done.
 *
 * The answers rest on how functions are declared.  guard_rows() also notices
 * the writes of a function that is declared wrongly.
 */
#ifndef SLUICE_CORE_EFFECTS_H
#define SLUICE_CORE_EFFECTS_H

#include "nodes/nodes.h"

/* This includes its subqueries, and the checks of the domains that it casts to. */
extern bool expression_has_effects(Node *expression);

/* Does the type, or any part of it, belong to a domain whose check has effects? */
extern bool type_has_effects(Oid type);

#endif /* SLUICE_CORE_EFFECTS_H */
