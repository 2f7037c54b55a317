/*
 * rejects.h
 *	  The rows of sluice.rejects.
 */
#ifndef SLUICE_REJECTS_H
#define SLUICE_REJECTS_H

#include "catalog/runs.h"
#include "catalog/spool.h"
#include "core/identity.h"
#include "sluice/operator.h"

typedef enum RejectColumn
{
	REJECT_ID,
	REJECT_RUN_ID,
	REJECT_NODE,
	REJECT_PORT,
	REJECT_SOURCE,
	REJECT_LINE,
	REJECT_RECORD_NO,
	REJECT_COLUMN_NAME,
	REJECT_CONSTRAINT_NAME,
	REJECT_SQLSTATE,
	REJECT_MESSAGE,
	REJECT_DETAIL,
	REJECT_HINT,
	REJECT_RAW,
	REJECT_RAW_BYTES,
	REJECT_RECORD,
	REJECT_REPLAYED_BY,
	REJECT_COLUMNS,
} RejectColumn;

typedef struct Reject
{
	const char *node;
	int input;
	const char *source;
	const SluiceOrigin *origin;
	const SluiceError *error;

	/* A producer's reject has "raw", and any other has "record". */
	const char *raw;
	Size raw_length;
	Jsonb *record;
} Reject;

typedef struct RejectRow
{
	Datum values[REJECT_COLUMNS];
	bool nulls[REJECT_COLUMNS];
} RejectRow;

/* The rejects of one run, until it is over. */
typedef struct RejectLog
{
	int64 run_id;
	Oid sequence;
	int64 last_id; /* they ascend */
	Spool *spool;
	SubTransactionId store_within; /* if valid, where rejects are stored as they come */
} RejectLog;

/* The columns of a reject's row, and their names as SQL lists them. */
extern TupleDesc rejects_columns(void);
extern char *rejects_column_list(void);

/* The table that a user finds a run's rejects in, as SQL spells it. */
extern const char *rejects_table_name(const RunRecord *run);

extern RejectLog *rejects_open(int64 run_id);

/* Number a reject and spool it.  Its row is made in the current memory context. */
extern void rejects_add(RejectLog *log, const Reject *reject, RejectRow *row);

/* open_rejects.c */

typedef struct RejectingInput
{
	const char *node;
	int input;
} RejectingInput;

/* A reject as its user has mended it, who may have left any part NULL or 0. */
typedef struct OpenReject
{
	const char *source;
	int64 line;
	int64 record_no;
	char *raw; /* from "raw" or "raw_bytes", whichever was mended */
	Size raw_length;
	Jsonb *record;
	bool found_no_row; /* its sqlstate is P0002 */
} OpenReject;

typedef struct RejectScan RejectScan;

/* Wait for other replays of a run from runs_fetch(), and keep them out until the transaction ends. */
extern void rejects_lock(const RunRecord *run);

/* A RejectingInput for each with open rejects in an iteration. */
extern List *rejects_find_open(const RunRecord *run, const SavedIteration *iteration);

/*
 * Mark one input's open rejects as replayed, and begin to read them in order
 * of reject_id.  Call it inside the new run, whose failure then opens them
 * again.  The scan belongs to the current memory context and resource owner.
 */
extern RejectScan *rejects_take(const RunRecord *run, const SavedIteration *iteration, const char *node, int input,
								int64 replayed_by);

/* The reject's parts are allocated in the current memory context. */
extern bool rejects_next(RejectScan *scan, OpenReject *reject);
extern void rejects_end(RejectScan *scan);

/* MERGED reject_table.h: A user's table that takes a run's rejects instead of sluice.rejects.
 *
 * It is only ever reached by SQL, as the graph's owner, so its privileges,
 * constraints, triggers and policies all apply. */

/*
 * Find and lock the table, and raise an error unless it can take rejects.  A
 * missing one is created, or else gives InvalidOid.
 */
extern Oid reject_table_open(const Identity *owner, const RangeVar *name, bool create);

extern void reject_table_insert(const Identity *owner, Oid relid, Spool *rejects);

#endif /* SLUICE_REJECTS_H */
