/*
 * watermark_internal.h
 *	  What the files of this folder share.
 */
#ifndef SLUICE_WATERMARK_INTERNAL_H
#define SLUICE_WATERMARK_INTERNAL_H

#include "operators/watermark/watermark.h"

#define NO_MARK ((Mark){0})

/* watermark_values.c */
extern WatermarkType watermark_type_of(Oid type);
extern bool watermark_type_is_number(const WatermarkType *info);
extern Mark mark_from_datum(const WatermarkType *info, Datum value, bool isnull);
extern Mark mark_copy(const WatermarkType *info, Mark mark);
extern int mark_compare(const WatermarkType *info, Mark a, Mark b);
extern Mark mark_higher(const WatermarkType *info, Mark a, Mark b);
extern Mark mark_lower(const WatermarkType *info, Mark a, Mark b);
extern int64 mark_rank(const WatermarkType *info, Mark mark);
extern Jsonb *mark_save(const WatermarkType *info, Jsonb *object, const char *key, Mark mark);
extern Mark mark_load(const WatermarkType *info, Jsonb *object, const char *key);
extern Datum parse_lookback(const WatermarkType *info, const char *text);
extern Mark mark_subtract(const WatermarkType *info, Mark mark, Datum lookback);

/* watermark_rows.c */
typedef struct RowSet RowSet;

/* A set holds at most this many hashes or ranges. */
#define ROW_SET_LIMIT 2000000

/* A row of this rank is never just counted.  A set with too many such rows overflows. */
#define ROW_SET_UNRANKED PG_INT64_MAX

/* The rows of a rank below "cut", of which a full set keeps only the number. */
typedef struct CountedRows
{
	int64 cut;
	int64 rows;
} CountedRows;

extern RowSet *row_set_create(bool serial);
extern void row_set_clear(RowSet *set);
extern void row_set_add(RowSet *set, int64 key, int64 rank);
extern void row_set_add_all(RowSet *set, const RowSet *other);
extern bool row_set_overflowed(const RowSet *set);
extern char *row_set_save(RowSet *set);
extern CountedRows row_set_counted(const RowSet *set);
extern RowSet *row_set_load(bool serial, const char *text);
extern bool row_set_take(RowSet *set, int64 key);
extern bool row_set_has_untaken(const RowSet *set);

/* watermark_horizon.c */
extern bool horizon_is_default(const Horizon *horizon);
extern Mark horizon_settle(const Horizon *horizon, Jsonb **memory);
extern Mark pending_settle(const WatermarkType *info, const OpenTransactions *open, Jsonb **pending);
extern Jsonb *pending_add(const WatermarkType *info, const OpenTransactions *open, Jsonb *pending, Mark mark);

/* watermark_restart.c */

/* What has become of the highest row that earlier runs read. */
typedef enum TopRowStatus
{
	TOP_ROW_GONE,	  /* no row has its value */
	TOP_ROW_REPLACED, /* only other rows have */
	TOP_ROW_KEPT,
	TOP_ROW_TIED, /* it is there, and more rows have its value than did */
} TopRowStatus;

/* What a run has learned by reading its source. */
typedef struct RestartEvidence
{
	const WatermarkType *info;
	Mark bound; /* it read no row below this */
	bool looks_back;
	Mark top; /* the value of that highest row */
	TopRowStatus top_status;
	Mark highest; /* of this run */
} RestartEvidence;

extern const char *restart_of_sequence(const SourceTable *table, Jsonb *saved, const WatermarkType *info, Mark reached);
extern const char *restart_of_rows(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence);
extern Jsonb *source_table_save(const SourceTable *table, Jsonb *saved, bool read_rows);
extern bool source_table_inserted(const SourceTable *table, Jsonb *saved, const RestartEvidence *evidence, int64 count);

#endif /* SLUICE_WATERMARK_INTERNAL_H */
