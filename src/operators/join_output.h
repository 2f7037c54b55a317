/*
 * join_output.h
 *	  Hand a join's results to the engine, in the order of the main input.
 */
#ifndef SLUICE_OPERATORS_JOIN_OUTPUT_H
#define SLUICE_OPERATORS_JOIN_OUTPUT_H

#include "sluice/operator.h"

typedef struct JoinOutput JoinOutput;

/*
 * Each call takes the number of the record that it is about.  Lookup records
 * come after all of the main input's, by adding this to their own numbers.
 */
#define AFTER_MAIN_INPUT (PG_INT64_MAX / 2)

extern JoinOutput *join_output_create(SluiceNode *node);

/*
 * Send rows that all stem from one record.  The batch must stay as it is until
 * join_send() or join_flush(), and what its values point to until the latter.
 */
extern void join_emit(JoinOutput *output, int64 number, int port, const SluiceBatch *batch, int first, int count);
extern void join_send(JoinOutput *output);
extern void join_flush(JoinOutput *output);

/* Reject a record and leave a gap; or, if that row is a gap, pass it on. */
extern void join_reject(JoinOutput *output, int64 number, int input, const SluiceBatch *batch, int row,
						const SluiceError *error);

/* From now on results come in any order; keep them until they are released. */
extern void join_output_delay(JoinOutput *output, Size budget);
extern void join_output_release(JoinOutput *output);

#endif /* SLUICE_OPERATORS_JOIN_OUTPUT_H */
