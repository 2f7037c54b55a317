/*
 * read_ahead.h
 *	  Let a helper process read a file, while this one does all that follows.
 */
#ifndef SLUICE_READ_AHEAD_H
#define SLUICE_READ_AHEAD_H

#include "lib/stringinfo.h"

#include "formats/text/text_reader.h"

/* MERGED read_ahead_parcel.h: A reader's batch on its way from the helper to the leader. */

#define PARCEL_MESSAGE 'P'

typedef struct Packer Packer;

/* "all_suspect": the leader may reject any record, and so needs the text of each. */
extern Packer *packer_create(Reader *reader, bool all_suspect);

/* After reader_read(): convert what can be converted, and send it all. */
extern void parcel_send(Packer *packer, int64 file_position);

/*
 * Leave the leader's reader as reader_next() would, but pointing into the
 * message.  Returns the file position.
 */
extern int64 parcel_open(Reader *reader, StringInfo message);

typedef struct ReadAhead ReadAhead;

/*
 * After the first batch of a server file: start a helper if one is allowed and
 * would pay, or else return NULL.  It lasts as long as the current memory context.
 */
extern ReadAhead *read_ahead_start(SluiceNode *node, Reader *reader, const Stream *file);

/* In place of reader_next() and stream_file_position(). */
extern bool read_ahead_next(ReadAhead *ahead);
extern int64 read_ahead_position(const ReadAhead *ahead);

/* The helper's side.  A task begins with the node's options, which the caller has taken. */
extern void read_ahead_serve(SluiceNode *node, StringInfo task);

#endif /* SLUICE_READ_AHEAD_H */
