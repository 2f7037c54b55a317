/*
 * registrations.h
 *	  The operators that superusers have registered.
 */
#ifndef SLUICE_REGISTRATIONS_H
#define SLUICE_REGISTRATIONS_H

#include "nodes/pg_list.h"

/* A registration names its handler, since a function's OID survives neither a dump nor an upgrade. */
typedef struct Registration
{
	const char *name;
	const char *schema;
	const char *function;
	bool by_extension; /* an extension's script made it, and will again in a restore, so it is not dumped */
} Registration;

extern List *operators_list(void);
extern Registration *operators_fetch(const char *name);
extern void operators_lock(void);
extern void operators_store(const Registration *registration);
extern void operators_delete(const char *name);

#endif /* SLUICE_REGISTRATIONS_H */
