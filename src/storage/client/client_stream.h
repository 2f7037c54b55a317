/*
 * client_stream.h
 *	  The bytes that the client sends to COPY FROM STDIN.
 */
#ifndef SLUICE_CLIENT_STREAM_H
#define SLUICE_CLIENT_STREAM_H

#include "streams/stream.h"

/*
 * The client is asked for its data at the first read, so an error before that
 * costs no upload.  The stream lasts as long as the client's command.
 */
extern Stream *client_stream_create(const char *name);

/* How many bytes have been read. */
extern int64 client_stream_position(const Stream *stream);

/* Discard the rest.  Like a read, this raises an error if the client gives up. */
extern void client_stream_finish(Stream *stream);

#endif /* SLUICE_CLIENT_STREAM_H */
