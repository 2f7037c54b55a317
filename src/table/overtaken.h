/*
 * overtaken.h
 *	  Tell whether old records would overwrite what newer ones have done.
 */
#ifndef SLUICE_TABLE_OVERTAKEN_H
#define SLUICE_TABLE_OVERTAKEN_H

#include "sluice/operator.h"
#include "table/former_keys.h"
#include "table/rows.h"
#include "table/target.h"

/* A sentence on why that cannot be told for this target, or NULL. */
extern const char *overtaken_obstacle(const Target *target);

/*
 * Raise an error if the key of a row that is not refused may have been written
 * by the run that first read it or since, as the active snapshot sees it.  Unless
 * "former" is NULL, refuse each row that might bring a deleted one back.
 */
extern void overtaken_check(const Target *target, TableRows *rows, const SluiceReplay *replay,
							const FormerKeys *former);

#endif /* SLUICE_TABLE_OVERTAKEN_H */
