/*
 * watermark.h
 *	  Tell the rows of a source that are new from those that earlier runs took.
 *
 * This knows nothing of where the rows come from.  The source reads those whose
 * value is NULL, -infinity or at least watermark_bound(), and offers each to
 * watermark_admits().
 */
#ifndef SLUICE_WATERMARK_H
#define SLUICE_WATERMARK_H

#include "operators/watermark/watermark_horizon.h"
#include "operators/watermark/watermark_restart.h"
#include "sluice/operator.h"

/* clang-format off */
#define WATERMARK_OPTIONS \
	{.name = "watermark", .type = SLUICE_OPTION_TEXT, .description = "a column that only grows; rows that earlier runs took are skipped", .incremental = true}, \
	{.name = "lookback", .type = SLUICE_OPTION_TEXT, .description = "how far below the watermark to read again: a number or an interval", .neutral = true, .repeats = true}
/* clang-format on */

typedef struct WatermarkSource
{
	const char *name; /* a node keeps a watermark for each name */
	TupleDesc columns;
	int column;		/* the one that grows */
	List *identity; /* the names of those that tell a row from another with its value */
	bool keyed;		/* a key of the table is among them, so that an update leaves a row the same */
	bool is_key;	/* the column that grows is that key by itself */
	bool serial;	/* none is needed: the values are unique integers, and mostly consecutive */

	/* Each of these may be NULL. */
	Horizon *horizon; /* observed */
	OpenTransactions *open;
	SourceTable *table;

	/* Hash all that is repeatable in a row of the current batch.  Few rows are asked for. */
	uint64 (*hash_row)(void *arg, int row);
	void *arg;
} WatermarkSource;

typedef struct Watermark Watermark;

/* Check the options.  Returns the name that "watermark" gives, or NULL. */
extern const char *watermark_column(SluiceNode *node);
extern Scale watermark_check_type(SluiceNode *node, Oid type);

extern Watermark *watermark_begin(SluiceNode *node, const WatermarkSource *source);
extern Mark watermark_bound(const Watermark *watermark);

/* Offer the rows of a batch, and end it while hash_row() can still reach them. */
extern bool watermark_admits(Watermark *watermark, int row, const Datum *values, const bool *nulls);
extern void watermark_end_batch(Watermark *watermark);

/* After the last row.  Raises an error if the column turns out to have started again. */
extern void watermark_save(Watermark *watermark);

#endif /* SLUICE_WATERMARK_H */
