/*
 * client_stream.h
 *	  The bytes that the client sends to COPY FROM STDIN.
 */
#ifndef SLUICE_CLIENT_STREAM_H
#define SLUICE_CLIENT_STREAM_H

#include "streams/stream.h"

extern Stream *client_stream_create(const char *name);
extern void client_stream_finish(Stream *stream);

#endif /* SLUICE_CLIENT_STREAM_H */
