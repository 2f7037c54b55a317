/*
 * directories.h
 *	  The folders that superusers have named, and who may use them.
 */
#ifndef SLUICE_DIRECTORIES_H
#define SLUICE_DIRECTORIES_H

#include "storage/storage.h"

/* A DirectoryFinder. */
extern char *directories_find(const char *name, FileAccess access, bool *granted);

/* Call this before any change.  It keeps out other changes, and forgets the grants of dropped roles. */
extern void directories_prepare_change(void);

extern bool directories_exists(const char *name);
extern void directories_store(const char *name, const char *path);
extern void directories_delete(const char *name);
extern void directories_grant(const char *name, Oid grantee, FileAccess access);
extern void directories_revoke(const char *name, Oid grantee, FileAccess access);

#endif /* SLUICE_DIRECTORIES_H */
