/*
 * capture.h
 *	  Capture the records that pass a debugged edge.
 */
#ifndef SLUICE_CAPTURE_H
#define SLUICE_CAPTURE_H

#include "executor/graph_exec.h"

extern void capture_create(Run *run);
extern void capture_attach(EdgeState *edge);
extern void capture_batch(const EdgeState *edge, const SluiceBatch *batch);
extern bool capture_write_failed(const Run *run);
extern void capture_store(const Run *run);
extern void capture_reset(const Run *run);

/* A parallel worker sends what it has captured to its leader. */
extern void capture_send(const Run *run);
extern void capture_receive(const Run *run, void *message, Size length, int64 *offset);

#endif /* SLUICE_CAPTURE_H */
