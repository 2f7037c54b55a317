/*
 * session_settings.h
 *	  The settings that change what SQL computes, as a graph stores them.
 *
 * They are a jsonb object of strings.  search_path and TimeZone are kept apart.
 */
#ifndef SLUICE_SESSION_SETTINGS_H
#define SLUICE_SESSION_SETTINGS_H

#include "utils/guc_tables.h"
#include "utils/jsonb.h"

/* MERGED role_settings.h: The settings that a role would have in a new session of its own. */

typedef struct RoleSetting
{
	const char *name;
	const char *value;
	GucSource source;
} RoleSetting;

/* What ALTER ROLE and ALTER DATABASE have set for the role in this database.  A later entry overrides an earlier one. */
extern List *role_settings_fetch(Oid role);

/*
 * Give a setting the value that it has in a session with those settings, until
 * the GUC nest level ends.  Nothing that this session's role or client has
 * chosen has any bearing on the result.
 */
extern void role_settings_use(const List *settings, struct config_generic *setting);

/* In a background worker, before it connects: remember the values that the server has given it. */
extern void role_settings_note_server(void);

/* Later in that worker: exchange the settings of the role that it connected as for another's, for good. */
extern void role_settings_adopt(Oid role);

extern Jsonb *graph_settings_current(void);

/* Add those that are not stored, with the values that the owner has in a new session. */
extern Jsonb *graph_settings_complete(Jsonb *stored, Oid owner);

/* They last until the GUC nest level ends. */
extern void graph_settings_apply(Jsonb *settings);

#endif /* SLUICE_SESSION_SETTINGS_H */
