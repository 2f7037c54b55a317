/*
 * tape.h
 *	  Read the start of a stream several times, though it cannot be reopened.
 */
#ifndef SLUICE_IO_TAPE_H
#define SLUICE_IO_TAPE_H

#include "io/stream.h"

typedef struct Tape Tape;

/*
 * Keeps what is read from the source, past work_mem in a temporary file.  So
 * unless its transaction aborts, a tape has to be closed.
 */
extern Tape *tape_create(Stream *source);
extern void tape_close(Tape *tape);

/* The source from its first byte.  Each such stream keeps its own place, and is in the current memory context. */
extern Stream *tape_rewind(Tape *tape);

/* Keep nothing more.  From now on only one of the streams may be read, and none made. */
extern void tape_stop(Tape *tape);
extern bool tape_is_stopped(const Tape *tape);

#endif /* SLUICE_IO_TAPE_H */
