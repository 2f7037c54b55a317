/*
 * renames.c
 *	  The output files that must be renamed, because their transactions have committed.
 *
 * A transaction renames its files after its commit, when it can no longer delete
 * their rows.  So the next run tries each rename again, nearly always finds the
 * hidden file gone, and deletes the row.
 *
 * That run may be in any transaction.  Its snapshot could miss a row, and the file
 * would then be removed; and it must neither wait nor fail because another run is
 * deleting the same rows.  Hence the table is read and pruned without SQL.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/renames.h"
#include "storage/storage.h"

/* The columns of sluice.rename_data. */
typedef enum RenameColumn
{
	COLUMN_NAME,
	COLUMN_WRITER,
	COLUMN_DATABASE,
	COLUMN_ROLE,
	COLUMN_WRITTEN_AT,
	COLUMN_REPLACES,
	COLUMN_PATH,
	COLUMN_ROOT,
	COLUMN_REST,
	COLUMN_FINAL,
} RenameColumn;

typedef struct Rename
{
	PendingFile file;
	Oid database;
	Oid role;
	TimestampTz written_at;
	ItemPointerData row;
} Rename;

/* A file's name need not be valid text. */
static CatalogArg
arg_bytes(const char *string)
{
	return (CatalogArg){BYTEAOID, string ? CStringGetTextDatum(string) : 0, string == NULL};
}

void
renames_add(const PendingFile *file)
{
	catalog_query("INSERT INTO sluice.rename_data VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
				  arg_text(file->temp_name), arg_int((int64) file->writer), arg_int(MyDatabaseId), arg_int(GetUserId()),
				  arg_time(GetCurrentTimestamp()), arg_bool(file->replaces), arg_bytes(file->folder.path),
				  arg_bytes(file->folder.root), arg_bytes(file->folder.rest), arg_bytes(file->final_name));
}

static char *
string_at(const TupleTableSlot *slot, RenameColumn column)
{
	return slot->tts_isnull[column] ? NULL : TextDatumGetCString(slot->tts_values[column]);
}

static Rename *
rename_of_row(const TupleTableSlot *slot)
{
	Rename *rename = palloc(sizeof(Rename));

	*rename = (Rename){
		.file =
			{
				.folder = {string_at(slot, COLUMN_PATH), string_at(slot, COLUMN_ROOT), string_at(slot, COLUMN_REST)},
				.temp_name = string_at(slot, COLUMN_NAME),
				.final_name = string_at(slot, COLUMN_FINAL),
				.replaces = DatumGetBool(slot->tts_values[COLUMN_REPLACES]),
				.writer = DatumGetUInt64(slot->tts_values[COLUMN_WRITER]),
			},
		.database = (Oid) DatumGetInt64(slot->tts_values[COLUMN_DATABASE]),
		.role = (Oid) DatumGetInt64(slot->tts_values[COLUMN_ROLE]),
		.written_at = DatumGetTimestampTz(slot->tts_values[COLUMN_WRITTEN_AT]),
		.row = slot->tts_tid,
	};
	return rename;
}

static int
compare_ages(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((Rename *) lfirst(a))->written_at, ((Rename *) lfirst(b))->written_at);
}

/* Those of transactions that are over.  The oldest come first, so that the last version of a file wins. */
static List *
fetch_renames(Relation table)
{
	TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	List *renames = NIL;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		slot_getallattrs(slot);
		if (!file_writer_is_active(DatumGetUInt64(slot->tts_values[COLUMN_WRITER])))
			renames = lappend(renames, rename_of_row(slot));
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	list_sort(renames, compare_ages);
	return renames;
}

/* If another run has deleted it, or is doing so, that is as good. */
static void
delete_row(Relation table, Rename *rename)
{
	TM_FailureData failure;

	if (!XactReadOnly && !IsInParallelMode())
		(void) table_tuple_delete(table, &rename->row, GetCurrentCommandId(true), SnapshotSelf, InvalidSnapshot, false,
								  &failure, false);
}

/* Returns those of the writers that have no rename left. */
static List *
finish_renames(List *writers)
{
	Relation table = table_open(catalog_relid("rename_data"), RowExclusiveLock);
	List *renames = fetch_renames(table);
	ListCell *cell;

	foreach(cell, renames)
	{
		Rename *rename = lfirst(cell);
		ListCell *writer;

		/* Only the role that wrote a file may learn its path. */
		int elevel = has_privs_of_role(GetUserId(), rename->role) ? WARNING : LOG_SERVER_ONLY;

		CHECK_FOR_INTERRUPTS();

		/* A database that was made from a template has the template's rows. */
		if (rename->database != MyDatabaseId || pending_file_recover(&rename->file, elevel))
		{
			delete_row(table, rename);
			continue;
		}
		foreach(writer, writers)
			if (*(uint64 *) lfirst(writer) == rename->file.writer)
				writers = foreach_delete_current(writers, writer);
	}
	table_close(table, NoLock);
	return writers;
}

void
renames_recover(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "sluice renames", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;

	/* These transactions have ended before the table is read, so it shows all that they committed. */
	List *writers = file_writers_crashed();

	/* On a standby the rows are the primary's business. */
	if (!RecoveryInProgress())
		writers = finish_renames(writers);
	foreach(cell, writers)
		file_writer_clean_up(*(uint64 *) lfirst(cell));

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
