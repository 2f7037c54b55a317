/*
 * unique_keys.h
 *	  Refuse rows whose unique keys are taken, before they are written.
 *
 * This is a screen, not a guarantee: a row that passes can still be refused by
 * the index itself, if only because another session takes its key meanwhile.
 */
#ifndef SLUICE_UNIQUE_KEYS_H
#define SLUICE_UNIQUE_KEYS_H

#include "table/target.h"
#include "table/target_rows.h"

typedef struct KeyScreen KeyScreen;

typedef struct Screened
{
	int count;		/* rows, at least one */
	int probes;		/* searches of an index */
	bool has_doubt; /* a row that passed may be too big for an index */
} Screened;

extern KeyScreen *key_screen_open(const Target *target);
extern void key_screen_close(KeyScreen *screen);

/* Does it cover every index, so that only another session can prove it wrong? */
extern bool key_screen_is_complete(const KeyScreen *screen);

/*
 * Screen rows from the front.  It stops at a row that repeats an earlier one's
 * key, because the verdict on it depends on whether the earlier one gets in:
 * write these rows, then go on.
 */
extern Screened key_screen_rows(KeyScreen *screen, TableRows *rows);

#endif /* SLUICE_UNIQUE_KEYS_H */
