/*
 * watermark_restart.h
 *	  Notice that a watermark's column has started again from a lower value.
 */
#ifndef SLUICE_WATERMARK_RESTART_H
#define SLUICE_WATERMARK_RESTART_H

#include "operators/watermark/watermark_values.h"
#include "remote/postgres/pg_connection.h"

/* The table that the column comes from, as it is now. */
typedef struct SourceTable SourceTable;

/* What has become of the highest row that earlier runs read. */
typedef enum TopRowFate
{
	TOP_ROW_GONE,	  /* no row has its value */
	TOP_ROW_REPLACED, /* only other rows have */
	TOP_ROW_KEPT,
	TOP_ROW_JOINED, /* it is there, and more rows have its value than did */
} TopRowFate;

/* What a run has learned by reading its source. */
typedef struct RestartEvidence
{
	const Scale *scale;
	Mark bound; /* it read no row below this */
	bool looks_back;
	Mark top; /* the value of that highest row */
	TopRowFate fate;
	Mark highest; /* of this run */
} RestartEvidence;

/* "remote" is NULL for a table of this database.  Returns NULL if the relation is no table. */
extern SourceTable *source_table_read(Remote *remote, Oid table, int column);

/* May sessions hold values of its sequence that they have yet to use? */
extern bool source_table_caches(const SourceTable *table);

/* These two return the sign of a restart, as a sentence, or NULL.  "saved" is what source_table_save() gave. */
extern const char *restart_of_sequence(const SourceTable *table, Jsonb *saved, const Scale *scale, Mark reached);
extern const char *restart_of_rows(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence);

extern Jsonb *source_table_save(const SourceTable *table, Jsonb *saved, bool read_rows);

/* The sets of columns that tell a table's rows apart, each a list of attribute numbers; the best first. */
extern List *source_table_keys(Remote *remote, Oid table);

/* So many unknown rows lie among those that the last run remembered.  Were they inserted, rather than updated? */
extern bool source_table_inserted(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence, int64 count);

#endif /* SLUICE_WATERMARK_RESTART_H */
