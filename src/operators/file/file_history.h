/*
 * file_history.h
 *	  Choose the files that a node has yet to take, and note what became of them.
 */
#ifndef SLUICE_FILE_HISTORY_H
#define SLUICE_FILE_HISTORY_H

#include "formats/text/text_reader.h"
#include "sluice/operator.h"
#include "storage/storage.h"

/* clang-format off */
#define FILE_HISTORY_OPTIONS \
	{.name = "incremental", .type = SLUICE_OPTION_BOOLEAN, .description = "skip the files that an earlier run took", .default_json = "false", .incremental = true}, \
	{.name = "min_age", .type = SLUICE_OPTION_TEXT, .description = "how long a file must have been unchanged; by default 0, or 5 seconds when incremental", .neutral = true}
/* clang-format on */

typedef struct FileHistory FileHistory;

/* Why a file cannot be loaded without loading records twice, or losing some. */
typedef enum FileConflict
{
	CONFLICT_NONE,
	CONFLICT_CHANGED, /* other content was appended from it */
	CONFLICT_COPY,	  /* one writer needs this content again, and another must not get it */
} FileConflict;

typedef struct NewFile
{
	ListedFile listed;
	int64 loaded_size; /* if it has grown, the bytes that earlier runs loaded; otherwise 0 */
	bool tail_taken;   /* set by a reader that leaves those out */
	bool whole_taken;  /* set by one that cannot */

	/* private */
	bool has_content;
	Fingerprint content;
	FileConflict conflict;
	List *copies; /* later files of the same listing that have this content */
} NewFile;

/* For resolve().  The folder to move files to may be NULL. */
extern FileHistory *file_history_create(SluiceNode *node, const char *move_to);

/*
 * The NewFiles that the option "path" matches, by name, in the node's memory.
 * A file that is too young is left for a later run; if "patient", only after a
 * wait for it to come of age.  With "needs_folder", a missing folder is an error.
 */
extern List *file_history_choose(FileHistory *history, bool patient, bool needs_folder);

/* Raises an error if the file was chosen only to fail. */
extern void new_file_check(const NewFile *file);

/* Also raises one if the file is no longer the one that was chosen. */
extern void file_history_loaded(FileHistory *history, NewFile *file);

/* Note a failure that would recur, so that later runs pass over this version of the file. */
extern void file_history_failed(FileHistory *history, const NewFile *file, const ErrorData *error);

/* For another process, which gets a copy in its current memory context. */
extern bytea *new_file_pack(const NewFile *file);
extern NewFile *new_file_unpack(const bytea *packed);

/* each_file.c: the file of that path, if an iterator above the node is at it now; or NULL. */
extern NewFile *each_file_current(const SluiceNode *node, const char *path);

/* MERGED grown_file.h: Leave out the records that a file had before it grew. */

typedef struct GrownFile GrownFile;

/*
 * Call this before the file is opened with that request, which needs no input
 * yet.  NULL means that all of the file is to be delivered.
 */
extern GrownFile *grown_file_open(SluiceNode *node, NewFile *file, const ReadRequest *request);

/*
 * How many of the first rows of the reader's batch were loaded before.  Call it
 * for each batch, and for the empty one at the end.
 */
extern int grown_file_old_rows(GrownFile *grown, const Reader *reader);

#endif /* SLUICE_FILE_HISTORY_H */
