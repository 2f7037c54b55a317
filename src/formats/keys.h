/*
 * keys.h
 *	  Bind columns in formats where each record names its own values.
 *
 *	keys = keys_create(request);
 *	keys_excuse(keys, name);	for the first step of each path in "fields"
 *	keys_observe(keys, names, count, line);		for each of the first records
 *	*reader = keys_settle(keys);	or keys_restore()
 *
 * A record then has one field for each column, in the columns' order, which is
 * FIELD_ABSENT where it does not name the column.
 */
#ifndef SLUICE_FORMATS_KEYS_H
#define SLUICE_FORMATS_KEYS_H

#include "formats/names.h"

/* How many records to observe. */
#define KEYS_SAMPLE_RECORDS 1000

/* Lives in the memory context in which it was made. */
typedef struct Keys Keys;

extern Keys *keys_create(const ReadRequest *request);

/* This name need not match a column. */
extern void keys_excuse(Keys *keys, const char *name);

/* Note one record's names, as valid text.  Raises an error for one that matches no column. */
extern void keys_observe(Keys *keys, const FieldText *names, int count, int64 line);

/* For describe(): a column name for each name observed, and for each of "fields". */
extern List *keys_describe(const Keys *keys);

/* After the first records.  Raises an error if they name no column at all. */
extern FormatReader keys_settle(Keys *keys);

/* The column that a name fills, or -1: then *error is set if the record must be rejected. */
extern int keys_column(Keys *keys, FieldText name, SluiceError **error);

/*
 * What the records of a file have shown about a path in "fields".  If none has
 * it, that is no fault unless one has something else in its place that nothing
 * reads: then the path is taken to be mistaken.
 */
typedef struct PathEvidence
{
	const FieldPath *field;
	bool found;
	const char *unread; /* or NULL */
	int64 line;			/* of the record that had that */
} PathEvidence;

static inline bool
keys_path_is_undecided(const PathEvidence *path)
{
	return !path->found && path->unread == NULL && !path->field->optional;
}

extern void keys_note_unread(Keys *keys, PathEvidence *path, FieldText unread, int64 line);

/* At the end of the file: raise an error if the path is mistaken. */
extern void keys_check_path(const Keys *keys, const PathEvidence *path);

extern Jsonb *keys_save(const Keys *keys);
extern FormatReader keys_restore(Keys *keys, Jsonb *saved);

#endif /* SLUICE_FORMATS_KEYS_H */
