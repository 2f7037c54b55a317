/*
 * deferred.h
 *	  Have deferrable constraints checked while their rows can still be rejected.
 */
#ifndef SLUICE_DEFERRED_H
#define SLUICE_DEFERRED_H

#include "nodes/pg_list.h"

/* Lists of RangeVar, as SET CONSTRAINTS takes them. */
typedef struct DeferredConstraints
{
	List *names;
	List *restorable; /* those that can be deferred again */
} DeferredConstraints;

extern DeferredConstraints deferred_constraints_find(List *plans);
extern void deferred_constraints_set(const DeferredConstraints *constraints, bool deferred);

#endif /* SLUICE_DEFERRED_H */
