/*
 * batch_queue.h
 *	  A first-in, first-out queue of batches that spills to a temporary file.
 */
#ifndef SLUICE_BATCH_QUEUE_H
#define SLUICE_BATCH_QUEUE_H

#include "sluice/operator.h"

typedef struct Queue Queue;

/*
 * The queue belongs to the current memory context and resource owner, whatever
 * they are when it is used.  Past "budget" bytes, batches go to disk.
 */
extern Queue *queue_create(TupleDesc columns, Size budget);

/* Release memory and file.  After an abort, the owner has done that. */
extern void queue_destroy(Queue *queue);

/* Add a copy of a batch, with its origins and gaps. */
extern void queue_put(Queue *queue, const SluiceBatch *batch);

/* The oldest rows, or NULL if there are none; valid until queue_advance(). */
extern const SluiceBatch *queue_peek(Queue *queue);

/* Forget that many of the rows that queue_peek() showed. */
extern void queue_advance(Queue *queue, int count);

extern bool queue_is_empty(const Queue *queue);
extern int64 queue_spilled_bytes(const Queue *queue);

#endif /* SLUICE_BATCH_QUEUE_H */
