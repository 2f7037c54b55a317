/*
 * reasons.h
 *	  What was decided about a file and why, for sluice.describe() to say.
 */
#ifndef SLUICE_VALUES_REASONS_H
#define SLUICE_VALUES_REASONS_H

#include "nodes/pg_list.h"

typedef struct Reasons
{
	MemoryContext context;
	List *sentences;
} Reasons;

/* Add a whole sentence, unless it is there already.  A load keeps no reasons, and passes NULL. */
extern void reasons_add(Reasons *reasons, const char *format, ...) pg_attribute_printf(2, 3);

#endif /* SLUICE_VALUES_REASONS_H */
