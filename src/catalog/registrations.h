/*
 * registrations.h
 *	  The operators that superusers have registered.
 */
#ifndef SLUICE_REGISTRATIONS_H
#define SLUICE_REGISTRATIONS_H

#include "nodes/pg_list.h"

/* It names its handler, since a function's OID survives neither a dump nor an upgrade. */
typedef struct Registration
{
	const char *name;
	const char *schema;
	const char *function;
	bool by_extension; /* whose script makes it again in a restore, so it is not dumped */
} Registration;

/* All of them, in name order. */
extern List *operators_list(void);

/* NULL if there is none of that name. */
extern Registration *operators_fetch(const char *name);

/* Keep other writers out until the transaction ends. */
extern void operators_lock(void);

/* Replaces any of that name. */
extern void operators_store(const Registration *registration);
extern void operators_delete(const char *name);

#endif /* SLUICE_REGISTRATIONS_H */
