/*
 * batch_queue.h
 *	  A first-in, first-out queue of batches that spills to a temporary file.
 */
#ifndef SLUICE_BATCH_QUEUE_H
#define SLUICE_BATCH_QUEUE_H

#include "sluice/operator.h"

typedef struct Queue Queue;

/* Rows that name their own columns and source, so that they can outlive the node that they came from. */
typedef struct SourceBatch
{
	TupleDesc columns;	/* a queue keeps this pointer, not a copy */
	const char *source; /* or NULL */
	SluiceBatch batch;
} SourceBatch;

typedef void (*QueueScanCallback)(const SourceBatch *rows, void *arg);

extern Queue *queue_create(TupleDesc columns, Size budget);
extern void queue_clear(Queue *queue);
extern void queue_destroy(Queue *queue);
extern void queue_put(Queue *queue, const SluiceBatch *batch);
extern void queue_put_with_source(Queue *queue, const SourceBatch *rows);
extern const SluiceBatch *queue_peek(Queue *queue);
extern void queue_advance(Queue *queue, int count);
extern void queue_scan(Queue *queue, QueueScanCallback callback, void *arg);
extern bool queue_is_empty(const Queue *queue);
extern int64 queue_rows(const Queue *queue);
extern int64 queue_spilled_bytes(const Queue *queue);
extern bool queue_write_failed(const Queue *queue);

#endif /* SLUICE_BATCH_QUEUE_H */
