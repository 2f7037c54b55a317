/*
 * named_values.h
 *	  Bind columns in formats where each record names its own values.
 *
 *	keys = keys_create(request);
 *	keys_excuse(keys, name, whole);	for the first step of each path in "fields"
 *	keys_observe(keys, names, count, line);		for each of the first records
 *	*reader = keys_settle(keys);	or keys_restore()
 *
 * A record then has one field for each column, in the columns' order, which is
 * FIELD_ABSENT where it does not name the column.
 */
#ifndef SLUICE_NAMED_VALUES_H
#define SLUICE_NAMED_VALUES_H

#include "formats/column_names.h"
#include "formats/text/text_options.h"

/* How many records to observe.  They stay in the window, so long ones end the sample early. */
#define KEYS_SAMPLE_RECORDS 1000
#define KEYS_SAMPLE_BYTES ((Size) 4 * 1024 * 1024)

/* Where the columns come from the file, as many records give their names as give their types. */
static inline int
keys_sample_records(const TextRequest *request)
{
	return request->columns == NULL ? 10 * KEYS_SAMPLE_RECORDS : KEYS_SAMPLE_RECORDS;
}

/* Lives in the memory context in which it was made. */
typedef struct Keys Keys;

extern Keys *keys_create(const TextRequest *request);

/*
 * A path begins with this name, which therefore need not match a column.  Unless
 * a path takes its value whole, keys_describe() still gives it one, for the rest.
 */
extern void keys_excuse(Keys *keys, const char *name, bool whole);

/* Do the paths that begin with this name take only parts of its value? */
extern bool keys_is_entered(const Keys *keys, FieldText name);

/* Note one record's names, as valid text.  Raises an error for one that matches no column. */
extern void keys_observe(Keys *keys, const FieldText *names, int count, int64 line);

/*
 * A value within one of a record's own, such as the attribute price/@currency.
 * If that name matches no column, it may take the column of its short name,
 * "currency", provided that nothing else in the first records wants that one.
 */
typedef struct InnerName
{
	FieldText name;
	FieldText short_name; /* its data is NULL if it may not be used */
	bool required;		  /* like any other name, it has to match a column */
	bool is_remark;		  /* on a value that is read, so it may be left out if no column is left for it */
} InnerName;

/* Like keys_observe() and keys_column().  An error is put off until keys_settle(). */
extern void keys_observe_inner(Keys *keys, const InnerName *inner, int64 line);
extern int keys_inner_column(Keys *keys, const InnerName *inner, SluiceError **error);

/* For describe(): a column name for each name observed, and for each of "fields". */
extern List *keys_describe(const Keys *keys);

/* After the first records.  Raises an error if they name no column at all. */
extern TextParser keys_settle(Keys *keys);

/* The column that a name fills, or -1: then *error is set if the record must be rejected. */
extern int keys_column(Keys *keys, FieldText name, SluiceError **error);

/* The same, where a name without a column is no fault. */
extern int keys_find_column(Keys *keys, FieldText name);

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
extern TextParser keys_restore(Keys *keys, Jsonb *saved);

/* A format with inner names also saves which columns their short names may take. */
extern Jsonb *keys_save_claims(const Keys *keys);
extern void keys_restore_claims(Keys *keys, Jsonb *saved);

#endif /* SLUICE_NAMED_VALUES_H */
