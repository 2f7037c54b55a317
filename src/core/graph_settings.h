/*
 * graph_settings.h
 *	  The settings that change what SQL computes, as a graph stores them.
 *
 * They are a jsonb object of strings.  search_path and TimeZone are kept apart.
 */
#ifndef SLUICE_CORE_GRAPH_SETTINGS_H
#define SLUICE_CORE_GRAPH_SETTINGS_H

#include "utils/jsonb.h"

extern Jsonb *graph_settings_current(void);

/* Add those that are not stored, with the values that the owner has in a new session. */
extern Jsonb *graph_settings_complete(Jsonb *stored, Oid owner);

/* They last until the GUC nest level ends. */
extern void graph_settings_apply(Jsonb *settings);

#endif /* SLUICE_CORE_GRAPH_SETTINGS_H */
