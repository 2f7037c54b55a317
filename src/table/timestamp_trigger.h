/*
 * timestamp_trigger.h
 *	  Recognize a trigger that only sets columns to the current time.
 */
#ifndef SLUICE_TABLE_TIMESTAMP_TRIGGER_H
#define SLUICE_TABLE_TIMESTAMP_TRIGGER_H

#include "utils/rel.h"

/* The attribute numbers of the columns that it sets in every row, or NIL if it may do anything else. */
extern List *timestamp_trigger_columns(Relation relation, const Trigger *trigger);

#endif /* SLUICE_TABLE_TIMESTAMP_TRIGGER_H */
