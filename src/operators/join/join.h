/*
 * join.h
 *	  Join inputs whose lookup does not fit in memory.
 */
#ifndef SLUICE_JOIN_H
#define SLUICE_JOIN_H

#include "core/batch.h"
#include "sluice/operator.h"

/* MERGED join_plan.h: What a join's options mean: its keys, its other conditions and its output. */

#define LOOKUP_INPUT 0
#define MAIN_INPUT 1
#define JOIN_INPUTS 2

#define OUT_PORT 0
#define UNMATCHED_PORT 1

/* These two are in the order of their option's choices. */
typedef enum JoinKind
{
	JOIN_KIND_INNER,
	JOIN_KIND_LEFT,
	JOIN_KIND_FULL,
	JOIN_KIND_SEMI,
	JOIN_KIND_ANTI,
} JoinKind;

typedef enum JoinMatch
{
	MATCH_ALL,
	MATCH_FIRST,
	MATCH_LAST,
	MATCH_ONE,
} JoinMatch;

/* What becomes of a main record that has no match. */
typedef enum JoinMiss
{
	MISS_OUT,
	MISS_UNMATCHED,
	MISS_DROP,
	MISS_REJECT,
} JoinMiss;

/* A hashable equality between the two inputs. */
typedef struct JoinKey
{
	OpExpr *equality;
	int argument[JOIN_INPUTS]; /* which of its arguments reads each input */
} JoinKey;

typedef struct JoinPlan
{
	JoinKind kind;
	JoinMatch match;
	JoinMiss miss;
	List *keys;		/* of JoinKey; never empty */
	Expr *residual; /* the rest of the condition, or NULL */
	List *targets;	/* of TargetEntry */
} JoinPlan;

extern JoinPlan *join_plan(SluiceNode *node);

/* For each column of the lookup, whether it is needed once the keys are known. */
extern bool *join_plan_lookup_columns(const JoinPlan *plan, TupleDesc columns);

static inline Expr *
join_key_expression(const JoinKey *key, int input)
{
	return list_nth(key->equality->args, key->argument[input]);
}

/* MERGED join_keys.h: Compute, hash and compare the keys of a join's records. */

/* In place of a 32-bit hash, for a record that can match nothing. */
#define NO_HASH (-1)

typedef struct JoinKeys JoinKeys;

/* Records of one input with their keys.  The arrays have one entry for each. */
typedef struct KeyedBatch
{
	SluiceBatch records;
	SluiceBatch keys;
	int64 *hashes;
	int64 *numbers;		  /* position in the input */
	SluiceError **errors; /* why the keys could not be computed, or NULL */
} KeyedBatch;

extern JoinKeys *join_keys_create(SluiceNode *node, const JoinPlan *plan);
extern void join_keys_close(JoinKeys *keys);

/* Key the next records of an input, at least one; valid until the next call. */
extern const KeyedBatch *join_keys_compute(JoinKeys *keys, int input, const SluiceBatch *batch);

/*
 * A record is stored as one row: its keys, and then its columns, with NULL in
 * those that the join will not read.  The row is valid until the next call.
 */
extern const SluiceBatch *join_stored_row(JoinKeys *keys, int input, const KeyedBatch *keyed, int row);
extern TupleDesc join_stored_columns(const JoinKeys *keys, int input);

/* Compare keys, none of which is NULL. */
extern bool join_keys_equal(JoinKeys *keys, const Datum *main_keys, const Datum *lookup_keys);

/* Complete an error about a main record with the names and values of its keys. */
extern SluiceError *join_keys_describe(const JoinKeys *keys, const KeyedBatch *keyed, int row, SluiceError *error);

/* The record within a stored row. */
static inline SluiceBatch
join_stored_record(const SluiceBatch *stored, int nkeys)
{
	return (SluiceBatch){1,	  stored->ncolumns - nkeys, stored->values + nkeys, stored->nulls + nkeys, stored->origins,
						 NULL};
}

/* MERGED join_table.h: The lookup records that a join holds, grouped by the hash of their keys. */

typedef struct JoinTable JoinTable;

/* The positions of the rows that share a hash, in the order to try them. */
typedef struct Candidates
{
	int64 next;
	int64 end;
} Candidates;

typedef struct TableEntry
{
	PackedBatch *row;
	int64 hash;
	int64 number;
} TableEntry;

/* A table is filled, then indexed, then read. */
extern JoinTable *join_table_create(TupleDesc columns, MemoryContext parent);
extern void join_table_destroy(JoinTable *table);

/* Keep a copy of a row. */
extern void join_table_add(JoinTable *table, const SluiceBatch *row, int64 hash, int64 number);

/*
 * The same, but in a temporary file.  This is for a key with too many rows:
 * they must be the last to be added, and at least one of them in memory.
 */
extern void join_table_overflow(JoinTable *table, const PackedBatch *row, int64 number);

/* Would it take more than this much memory, once indexed? */
extern bool join_table_exceeds(const JoinTable *table, Size limit);

/* Rows of one hash are tried in the order they were added, or "backward". */
extern void join_table_index(JoinTable *table, bool backward);

/* Find the candidates for each of "count" hashes. */
extern void join_table_find(JoinTable *table, const int64 *hashes, int count, Candidates *candidates);

/* A row from the file is allocated in the current memory context. */
extern const PackedBatch *join_table_row(JoinTable *table, int64 position);

/* Note that a row reached the output, or will unless its partner fails. */
extern void join_table_use(JoinTable *table, int64 position);
extern void join_table_reserve(JoinTable *table, int64 position);

/* Make all reserved rows used, or forget the reservations. */
extern void join_table_settle(JoinTable *table, bool used);

/*
 * The next unused row, in the order they were added; this also works before
 * indexing.  The cursor starts at 0.
 */
extern bool join_table_next_unused(JoinTable *table, int64 *cursor, TableEntry *entry);

/* MERGED join_output.h: Hand a join's results to the engine, in the order of the main input. */

typedef struct JoinOutput JoinOutput;

/*
 * Each call takes the number of the record that it is about.  Lookup records
 * come after all of the main input's, by adding this to their own numbers.
 */
#define AFTER_MAIN_INPUT (PG_INT64_MAX / 2)

extern JoinOutput *join_output_create(SluiceNode *node);

/*
 * Send rows that all stem from one record.  The batch must stay as it is until
 * join_send() or join_flush(), and what its values point to until the latter.
 */
extern void join_emit(JoinOutput *output, int64 number, int port, const SluiceBatch *batch, int first, int count);
extern void join_send(JoinOutput *output);
extern void join_flush(JoinOutput *output);

/* Reject a record and leave a gap; or, if that row is a gap, pass it on. */
extern void join_reject(JoinOutput *output, int64 number, int input, const SluiceBatch *batch, int row,
						const SluiceError *error);

/* From now on results come in any order; keep them until they are released. */
extern void join_output_delay(JoinOutput *output, Size budget);
extern void join_output_release(JoinOutput *output);

/* MERGED join_probe.h: Match main records against a table of lookup records. */

typedef struct Prober Prober;

extern Prober *prober_create(SluiceNode *node, const JoinPlan *plan, JoinKeys *keys, JoinOutput *output);
extern void prober_close(Prober *prober);

/* Settle each record.  The table must hold every lookup record with its hash. */
extern void probe_batch(Prober *prober, JoinTable *table, const KeyedBatch *batch);

/* After the last batch for a table, a full join emits the rows that were not used. */
extern void probe_finish(Prober *prober, JoinTable *table);

typedef struct JoinSpill JoinSpill;

/* Take over, and destroy, a table that has outgrown the node's memory limit. */
extern JoinSpill *join_spill_begin(SluiceNode *node, const JoinPlan *plan, JoinKeys *keys, JoinOutput *output,
								   JoinTable *table);

/* Keep a copy of a record, as join_stored_row() gives it. */
extern void join_spill_add(JoinSpill *spill, int input, const SluiceBatch *stored, int64 hash, int64 number);

/* When both inputs are complete: join them, and emit all results. */
extern void join_spill_finish(JoinSpill *spill, Prober *prober);

#endif /* SLUICE_JOIN_H */
