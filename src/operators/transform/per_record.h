/*
 * per_record.h
 *	  Emit or reject each record of a batch, for operators that judge one record at a time.
 */
#ifndef SLUICE_PER_RECORD_H
#define SLUICE_PER_RECORD_H

#include "sluice/operator.h"

/* What became of the first records of a batch: there is an entry in each array for each of "rows". */
typedef struct Fates
{
	const SluiceBatch *rows; /* what is emitted in their place */
	SluiceError *const *errors;
	const bool *passed; /* false sends a row to the second port; NULL if all take the first */
} Fates;

/* Returns how many records that settles, as process() does. */
extern int dispatch_records(SluiceNode *node, int input, const SluiceBatch *records, Fates fates);

#endif /* SLUICE_PER_RECORD_H */
