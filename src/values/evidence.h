/*
 * evidence.h
 *	  Decide, from a file's values, each column's decimal mark or date order.
 */
#ifndef SLUICE_EVIDENCE_H
#define SLUICE_EVIDENCE_H

#include "nodes/pg_list.h"

#include "values/column_input.h"
#include "values/style.h"

/* MERGED reasons.h: What was decided about a file and why, for sluice.describe() to say. */

typedef struct Reasons
{
	MemoryContext context;
	List *sentences;
} Reasons;

/* Add a whole sentence, unless it is there already.  A load keeps no reasons, and passes NULL. */
extern void reasons_add(Reasons *reasons, const char *format, ...) pg_attribute_printf(2, 3);

#define EXAMPLE_BYTES 48

typedef struct Example
{
	int64 line;
	char text[EXAMPLE_BYTES];
} Example;

typedef struct Candidates
{
	int left;		 /* the readings that no other rules out */
	bool in_dispute; /* some of those are contradicted all the same */
	int commonest;	 /* the one that more values fit than any other; or 0 */
} Candidates;

/* What the values of one column have shown. */
typedef struct Tally
{
	const ValueType *type; /* NULL if the options leave nothing to decide */
	int64 nvalues;
	int64 fitting[READING_SETS]; /* how many fit just that set of readings */
	int64 nambiguous;
	int64 ambiguous_groups[READINGS]; /* of those, how many have thousands separators in that reading */
	bool shows_groups[READINGS];	  /* a value has them, and fits no other reading */
	bool dotted;					  /* a date is written as 25.12.2026 */
	Example ambiguous;
	Example proof[READINGS]; /* the first value that fits that reading, and as few others as any */
	Candidates candidates;	 /* worked out from the above, unless none is left */
} Tally;

/* It points to nothing in its memory context, so it can be copied whole. */
typedef struct Evidence
{
	bool usually_point; /* the file is of a kind whose numbers hardly ever have a decimal comma */
	int64 nrecords;		/* from the first, all of whose values are counted */
	bool complete;		/* they are all that the file has */
	int ncolumns;
	Tally columns[FLEXIBLE_ARRAY_MEMBER];
} Evidence;

/* Those after BASIS_MAJORITY depend on more than the column itself. */
typedef enum Basis
{
	BASIS_NEEDLESS, /* no value depends on the reading */
	BASIS_OWN_VALUES,
	BASIS_MAJORITY, /* the values disagree, but none could be misread */
	BASIS_OTHER_COLUMNS,
	BASIS_KIND_OF_FILE,
	BASIS_OTHER_FILES,
	BASIS_LACKING,		 /* a value is ambiguous, and nothing tells */
	BASIS_CONTRADICTORY, /* a value is ambiguous, and the others disagree */
} Basis;

typedef struct Decision
{
	int reading; /* or 0 */
	Basis basis;
} Decision;

static inline Size
evidence_size(int ncolumns)
{
	return offsetof(Evidence, columns) + ncolumns * sizeof(Tally);
}

/* Count a value that is not NULL. */
extern void evidence_add(Tally *tally, const ValueStyle *style, FieldText text, int64 line);

/* "other_files" is NULL, or for each column the readings that evidence_collect() has found. */
extern Decision evidence_decide(Evidence *evidence, int column, const uint8 *other_files);

/* Add to each column's set the reading that its own values prove. */
extern void evidence_collect(Evidence *evidence, uint8 *proved);

/* The reading that all such columns of the file agree on, if any proves one; or 0. */
extern int evidence_of_file(Evidence *evidence, bool dates);

/* Could more of the file change what is decided for a value that was already counted? */
extern bool evidence_in_doubt(Evidence *evidence, int column);

/* Are the ambiguous values so few that they are mistakes, to be rejected one by one? */
extern bool evidence_has_strays(Tally *tally);

/* Is it more than a plain decimal point, which goes without saying? */
extern bool evidence_is_remarkable(const Tally *tally, int reading);

/* Why there is no reading, with an example and the option that would give one. */
extern SluiceError *evidence_problem(const Tally *tally);

extern void evidence_explain(const Tally *tally, Decision decision, const char *column, Reasons *reasons);

/* MERGED settle.h: Keep the styles of a file's columns in step with the evidence as it is read. */

/* How to see more than the records that have been converted so far. */
typedef struct Examiner
{
	/*
	 * Read the file again, through that many records and then until no column is
	 * in doubt, and replace the evidence.  Returns false if it cannot be reopened.
	 */
	bool (*reread)(void *arg, int64 nrecords, Evidence *evidence);

	/* What evidence_collect() finds in all the files of the glob; or NULL. */
	const uint8 *(*other_files)(void *arg);
	void *arg;
} Examiner;

typedef struct Settler
{
	const char *source;
	ColumnInput *inputs; /* whose styles it sets */
	Evidence *evidence;
	Examiner examiner; /* or zeros */
	int64 nrecords;	   /* seen so far, with those of the current batch */
	int announced[2];  /* the readings of numbers, and of dates, that a notice has named */
} Settler;

/* Start a file.  The inputs have the styles that the options give, and these are opened where they give none. */
extern void settler_begin(Settler *settler, const char *source, bool numbers_are_native);

/*
 * Give a column the reading that its tally calls for; call this whenever that
 * has grown, before its values are converted.  It raises an error if there is
 * none, or if values may already have been read in another.
 */
extern void settler_update(Settler *settler, int column);

extern Jsonb *settler_save(const Settler *settler);

/* Take over saved styles, and count no more.  To "borrow" gives a column that had none the file's. */
extern void settler_restore(Settler *settler, Jsonb *saved, bool borrow);

#endif /* SLUICE_EVIDENCE_H */
