/*
 * writer.h
 *	  The interface to the ways of getting rows into a table.
 *
 * A load opens a Target, turns each batch into TableRows with assign_rows(),
 * and hands them to a TableWriter.  Afterwards, each row is in the table, has
 * an error, or is counted as dropped.
 */
#ifndef SLUICE_WRITER_H
#define SLUICE_WRITER_H

#include "core/batch.h"
#include "table/target.h"
#include "table/target_rows.h"

typedef struct TableWriter TableWriter;

struct TableWriter
{
	/* Write the rows that are not yet refused.  Returns how many were dropped. */
	int (*write)(TableWriter *writer, TableRows *rows);

	/* Optional: after the last rows.  If the run fails, its rollback does this instead. */
	void (*close)(TableWriter *writer);

	/* Optional: write() sets this to ask for more than SLUICE_BATCH_ROWS at once. */
	int64 rows_wanted;
};

/*
 * The fastest writer that fully serves a bound target.  Fails if an INSERT of
 * the supplied columns would fail whatever its rows.
 */
extern TableWriter *table_writer_open(const Target *target);

/* The writers to choose from.  "plans" is what statement_rehearse() returned. */
extern TableWriter *direct_writer_open(const Target *target);
extern TableWriter *foreign_writer_open(const Target *target);
extern TableWriter *partition_writer_open(const Target *target, List *plans);
extern TableWriter *insert_writer_open(const Target *target, List *plans);

/* Stands before an INSERT writer that updates, and keeps from it the records that later ones overwrite. */
extern TableWriter *superseding_writer_open(const Target *target, TableWriter *insert);

/* Write the rows that are not refused, or raise an error.  Returns how many were dropped. */
typedef int (*RowSender)(void *arg, const TableRows *rows);

/* An INSERT writer that has something else than SQL take its stretches to these remote tables. */
extern TableWriter *insert_writer_open_sending(const Target *target, List *remote_tables, RowSender send, void *arg);

/* Does that writer do all that INSERT does once a row has reached this table? */
extern bool direct_writer_serves(Relation relation);
extern bool foreign_writer_serves(Relation relation);

/* MERGED gather.h: Collect batches into a longer one, for a writer that gains by it. */

typedef struct BatchGatherer BatchGatherer;

/* It holds a small part of "memory_limit", and at least one batch. */
extern BatchGatherer *gather_create(TupleDesc columns, Size memory_limit);

/*
 * Returns the records to write now, which last until the next call, or NULL
 * while there is room and they are fewer than wanted.
 */
extern const SluiceBatch *gather_add(BatchGatherer *gather, const SluiceBatch *batch, int64 wanted);

/* Returns whatever is held, or NULL. */
extern const SluiceBatch *gather_take(BatchGatherer *gather);

#endif /* SLUICE_WRITER_H */
