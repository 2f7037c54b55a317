/*
 * watermark.h
 *	  Tell the rows of a source that are new from those that earlier runs took.
 *
 * The source reads the rows whose value is NULL, -infinity or at least watermark_bound(), and offers each to
 * watermark_admits().  The README in this folder has the design.
 */
#ifndef SLUICE_WATERMARK_H
#define SLUICE_WATERMARK_H

#include "nodes/parsenodes.h"

#include "remote/remote.h"
#include "sluice/operator.h"

/* clang-format off */
#define WATERMARK_OPTIONS \
	{.name = "watermark", .type = SLUICE_OPTION_TEXT, .description = "a column that only grows; rows that earlier runs took are skipped", .incremental = true}, \
	{.name = "lookback", .type = SLUICE_OPTION_TEXT, .description = "how far below the watermark to read again: a number or an interval", .neutral = true, .repeats = true}
/* clang-format on */

/* The type of a watermark's column. */
typedef struct WatermarkType
{
	Oid column_type; /* under any domain */
	Oid type;		 /* of a Mark: the same, but bigint for every integer */
	PGFunction compare;
} WatermarkType;

/* A finite value of that column.  One that is not set sorts below all others. */
typedef struct Mark
{
	bool set;
	Datum value;
} Mark;

/* The table column that a column of a local query comes from. */
typedef struct ColumnOrigin
{
	Oid table; /* InvalidOid for a computed column */
	AttrNumber column;
	bool sole; /* there is such a table, and it is not just the first of a UNION */
} ColumnOrigin;

typedef struct Watermark Watermark;
typedef struct Horizon Horizon;
typedef struct SourceTable SourceTable;

typedef struct WatermarkSource
{
	const char *name; /* a node keeps a watermark for each name */
	TupleDesc columns;
	int column;		/* the one that grows */
	List *identity; /* the names of those that tell a row from another with its value */
	bool keyed;		/* a key of the table is among them, so that an update leaves a row the same */
	bool is_key;	/* the column that grows is that key by itself */
	bool serial;	/* no identity is needed: the values are unique integers, and mostly consecutive */

	/* Each of these may be NULL. */
	Horizon *horizon; /* after horizon_observe() */
	OpenTransactions *open;
	SourceTable *table;

	/* Hash all that is repeatable in a row of the current batch.  Few rows are asked for. */
	uint64 (*hash_row)(void *arg, int row);
	void *arg;
} WatermarkSource;

/* watermark.c */
extern const char *watermark_column(SluiceNode *node);
extern WatermarkType watermark_check_type(SluiceNode *node, Oid type);
extern Watermark *watermark_begin(SluiceNode *node, const WatermarkSource *source);
extern Mark watermark_bound(const Watermark *watermark);
extern bool watermark_admits(Watermark *watermark, int row, const Datum *values, const bool *nulls);
extern void watermark_end_batch(Watermark *watermark);
extern void watermark_save(Watermark *watermark);

/* watermark_values.c */
extern char *mark_text(const WatermarkType *info, Mark mark);
extern uint64 watermark_hash(Oid type, Datum value, bool isnull, uint64 seed);

/* watermark_horizon.c */
extern ColumnOrigin origin_of_column(Query *query, AttrNumber column);
extern Horizon *horizon_find(const WatermarkType *info, ColumnOrigin origin, bool keyed);
extern Horizon *horizon_of_remote(const WatermarkType *info);
extern bool horizon_suffices(const Horizon *horizon);
extern void horizon_observe(Horizon *horizon);

/* watermark_restart.c */
extern SourceTable *source_table_read(RemoteConnection *remote, Oid table, int column);
extern List *source_table_key(RemoteConnection *remote, Oid table, List *numbers);
extern bool source_table_caches(const SourceTable *table);

#endif /* SLUICE_WATERMARK_H */
