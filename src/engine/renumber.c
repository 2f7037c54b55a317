/*
 * renumber.c
 *	  Give the iterations and rejects of a crew's member their final numbers.
 *
 * A replay finds an iteration's rejects, and the iterations inside it, as
 * ranges.  So a member counts both from 1 for each item, and takes the real
 * numbers in its turn to commit, when no other member's can come between.
 */
#include "postgres.h"

#include "commands/sequence.h"

#include "core/columns.h"
#include "engine/engine.h"

/* Rejects with consecutive ids.  Only another run's rejects end one. */
typedef struct Stretch
{
	int64 first; /* position, from 1 */
	int64 id;
} Stretch;

typedef struct Numbering
{
	Run *run;
	int64 last_iteration; /* both before this item */
	int64 last_reject;
	int64 nrejects;
	List *stretches;
} Numbering;

typedef int64 (*Renumber)(Numbering *numbering, int64 number);

typedef struct Rule
{
	const char *column; /* NULL ends a list */
	Renumber renumber;
} Rule;

typedef struct Rewrite
{
	Numbering *numbering;
	int ncolumns;
	Renumber *by_column; /* NULL for one that stays */
} Rewrite;

/* The id of the latest reject, or in a member its position. */
int64
renumber_last_reject(const Run *run)
{
	return run->in_crew ? run->nrejects - run->others.rows_rejected : run->rejects->last_id;
}

static int64
id_at(Numbering *numbering, int64 position)
{
	for (int i = list_length(numbering->stretches) - 1; i >= 0; i--)
	{
		const Stretch *stretch = list_nth(numbering->stretches, i);

		if (stretch->first <= position)
			return stretch->id + position - stretch->first;
	}
	return numbering->last_reject;
}

static int64
id_after_previous(Numbering *numbering, int64 position)
{
	return id_at(numbering, position - 1) + 1;
}

static int64
next_id(Numbering *numbering, int64 provisional)
{
	int64 id = nextval_internal(numbering->run->rejects->sequence, false);

	if (id != id_at(numbering, ++numbering->nrejects))
	{
		Stretch *stretch = palloc(sizeof(Stretch));

		*stretch = (Stretch){numbering->nrejects, id};
		numbering->stretches = lappend(numbering->stretches, stretch);
	}
	return id;
}

/* 0 stands for the run itself. */
static int64
shift_iteration(Numbering *numbering, int64 number)
{
	return number == 0 ? 0 : numbering->last_iteration + number;
}

static void
renumber_row(Datum *values, void *arg)
{
	const Rewrite *rewrite = arg;

	for (int column = 0; column < rewrite->ncolumns; column++)
		if (rewrite->by_column[column])
			values[column] =
				Int64GetDatum(rewrite->by_column[column](rewrite->numbering, DatumGetInt64(values[column])));
}

static void
renumber_spool(Numbering *numbering, Spool *spool, const Rule *rules)
{
	TupleDesc columns = spool_columns(spool);
	Rewrite rewrite = {numbering, columns->natts, palloc0(columns->natts * sizeof(Renumber))};

	for (const Rule *rule = rules; rule->column; rule++)
		rewrite.by_column[columns_find(columns, rule->column)] = rule->renumber;
	spool_rewrite(spool, renumber_row, &rewrite);
}

/* Each process caches some ids, which may be lower than those that another has used. */
void
renumber_skip_cached_ids(void)
{
	ResetSequenceCaches();
}

/* The arguments are the highest numbers that the run has committed. */
void
renumber_after(Run *run, int64 last_iteration, int64 last_reject)
{
	static const Rule for_rejects[] = {{"reject_id", next_id}, {NULL}};
	static const Rule for_saved[] = {{"iteration", shift_iteration}, {NULL}};
	static const Rule for_iterations[] = {
		{"iteration", shift_iteration},			{"parent", shift_iteration}, {"last_nested", shift_iteration},
		{"first_reject_id", id_after_previous}, {"last_reject_id", id_at},	 {NULL},
	};
	Numbering numbering = {.run = run, .last_iteration = last_iteration, .last_reject = last_reject};

	renumber_skip_cached_ids();
	renumber_spool(&numbering, run->rejects->spool, for_rejects);
	renumber_spool(&numbering, run->iterations, for_iterations);
	renumber_spool(&numbering, run->saved_sources, for_saved);
	renumber_spool(&numbering, run->saved_nodes, for_saved);
	run->niterations += last_iteration;
	run->rejects->last_id = id_at(&numbering, numbering.nrejects);
}
