/*
 * read_remote.h
 *	  What the operators that read another server share.
 */
#ifndef SLUICE_READ_REMOTE_H
#define SLUICE_READ_REMOTE_H

#include "remote/remote.h"
#include "values/converter.h"

/* For the option table of an operator that also has "server". */
#define REMOTE_TIMEOUT_OPTION                                                                                          \
	{                                                                                                                  \
		.name = "timeout", .type = SLUICE_OPTION_TEXT,                                                                 \
		.description = "how long the server may stay silent; 0 for no limit", .default_json = "\"10 minutes\"",        \
		.neutral = true                                                                                                \
	}

/* read_remote.c */
extern RemoteServer *option_server(SluiceNode *node);
extern int remote_select_find(const RemoteSelect *select, const char *name);
extern Converter *remote_converter(TupleDesc columns, const char *source, const int *field_of_column, int nfields);

/* remote_watermark.c */
typedef struct RemoteWatermark RemoteWatermark;

extern RemoteWatermark *remote_watermark_begin(SluiceNode *node, RemoteSelect *select, RemoteConnection *remote);
extern void remote_watermark_filter(RemoteWatermark *self, RemoteBatch *batch);
extern void remote_watermark_save(RemoteWatermark *self);

#endif /* SLUICE_READ_REMOTE_H */
