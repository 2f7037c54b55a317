/*
 * unique_keys.h
 *	  Find the rows whose unique keys are taken, before they are written.
 */
#ifndef SLUICE_UNIQUE_KEYS_H
#define SLUICE_UNIQUE_KEYS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct UniquePrecheck UniquePrecheck;

typedef struct PrecheckResult
{
	int count;			/* the rows that were checked; at least one */
	int probes;			/* the index searches that this took */
	bool is_conclusive; /* only another session can make an index refuse a row that passed */
} PrecheckResult;

extern UniquePrecheck *unique_precheck_open(const Target *target);
extern PrecheckResult unique_precheck_rows(UniquePrecheck *precheck, TableRows *rows);
extern void unique_precheck_close(UniquePrecheck *precheck);

#endif /* SLUICE_UNIQUE_KEYS_H */
