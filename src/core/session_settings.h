/*
 * session_settings.h
 *	  The settings that a role has in a new session, and those that a graph stores.
 */
#ifndef SLUICE_SESSION_SETTINGS_H
#define SLUICE_SESSION_SETTINGS_H

#include "utils/guc_tables.h"
#include "utils/jsonb.h"

typedef struct RoleSetting
{
	const char *name;
	const char *value;
	GucSource source;
} RoleSetting;

extern List *role_settings_fetch(Oid role);
extern void role_settings_use(const List *settings, struct config_generic *setting);
extern void role_settings_note_server(void);
extern void role_settings_adopt(Oid role);

extern Jsonb *graph_settings_current(void);
extern Jsonb *graph_settings_complete(Jsonb *stored, Oid owner);
extern void graph_settings_apply(Jsonb *settings);

#endif /* SLUICE_SESSION_SETTINGS_H */
