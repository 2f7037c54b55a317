/*
 * settle.h
 *	  Keep the styles of a file's columns in step with the evidence as it is read.
 */
#ifndef SLUICE_VALUES_SETTLE_H
#define SLUICE_VALUES_SETTLE_H

#include "values/column_input.h"
#include "values/evidence.h"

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

#endif /* SLUICE_VALUES_SETTLE_H */
