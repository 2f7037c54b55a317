/*
 * directories.c
 *	  The folders that superusers have named, and who may use them.
 *
 * The tables are read as system catalogs are.  That is cheap enough for every
 * file, and a revocation holds once it commits, whatever the reader's snapshot.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/directories.h"

/* The columns of directory_data and directory_grant_data; none is ever null. */
#define NAME_COLUMN 1
#define PATH_COLUMN 2
#define GRANTEE_COLUMN 2
#define WRITES_COLUMN 3

static SysScanDesc
begin_scan(const char *table_name, const char *name)
{
	Relation table = table_open(catalog_relid(table_name), AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, NAME_COLUMN, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	return systable_beginscan(table, catalog_relid(psprintf("%s_pkey", table_name)), true, NULL, 1, &key);
}

static Datum
column_of(SysScanDesc scan, HeapTuple row, int column)
{
	bool isnull;

	return heap_getattr(row, column, RelationGetDescr(scan->heap_rel), &isnull);
}

static void
end_scan(SysScanDesc scan)
{
	Relation table = scan->heap_rel;

	systable_endscan(scan);
	table_close(table, AccessShareLock);
}

static char *
find_path(const char *name)
{
	SysScanDesc scan = begin_scan("directory_data", name);
	HeapTuple row = systable_getnext(scan);
	char *path = row ? TextDatumGetCString(column_of(scan, row, PATH_COLUMN)) : NULL;

	end_scan(scan);
	return path;
}

static bool
is_granted(const char *name, FileAccess access)
{
	SysScanDesc scan = begin_scan("directory_grant_data", name);
	bool granted = false;
	HeapTuple row;

	while (!granted && (row = systable_getnext(scan)) != NULL)
		granted = DatumGetBool(column_of(scan, row, WRITES_COLUMN)) == (access == FILE_WRITE) &&
				  has_privs_of_role(GetUserId(), DatumGetObjectId(column_of(scan, row, GRANTEE_COLUMN)));
	end_scan(scan);
	return granted;
}

char *
directories_find(const char *name, FileAccess access, bool *granted)
{
	char *path = find_path(name);

	*granted = is_granted(name, access);
	return path;
}

bool
directories_exists(const char *name)
{
	return find_path(name) != NULL;
}

void
directories_prepare_change(void)
{
	LockRelationOid(catalog_relid("directory_data"), ShareRowExclusiveLock);
	catalog_execute("DELETE FROM sluice.directory_grant_data WHERE grantee NOT IN (SELECT oid FROM pg_roles)", NO_ARGS);
}

void
directories_store(const char *name, const char *path)
{
	catalog_query("INSERT INTO sluice.directory_data (name, path) VALUES ($1, $2)", arg_text(name), arg_text(path));
}

void
directories_delete(const char *name)
{
	catalog_query("DELETE FROM sluice.directory_data WHERE name = $1", arg_text(name));
}

void
directories_grant(const char *name, Oid grantee, FileAccess access)
{
	catalog_query(
		"INSERT INTO sluice.directory_grant_data (directory, grantee, writes) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
		arg_text(name), arg_role(grantee), arg_bool(access == FILE_WRITE));
}

void
directories_revoke(const char *name, Oid grantee, FileAccess access)
{
	catalog_query("DELETE FROM sluice.directory_grant_data WHERE directory = $1 AND grantee = $2 AND writes = $3",
				  arg_text(name), arg_role(grantee), arg_bool(access == FILE_WRITE));
}
