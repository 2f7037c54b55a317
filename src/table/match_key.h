/*
 * match_key.h
 *	  The columns by which a record finds its row.
 *
 * Keys are equal when their unique index says so, not when their bytes are.
 */
#ifndef SLUICE_MATCH_KEY_H
#define SLUICE_MATCH_KEY_H

#include "lib/stringinfo.h"
#include "utils/sortsupport.h"

#include "table/target.h"
#include "table/target_rows.h"

typedef struct KeyPart
{
	int column;
	Oid equals;
	SortSupportData order;
} KeyPart;

typedef struct MatchKey
{
	KeyPart *parts;
	int nparts;
	Bitmapset *columns;
	bool indexed;	 /* a unique index has just these columns */
	bool arbitrates; /* and ON CONFLICT can use it */
	bool nulls_match;
} MatchKey;

/*
 * The key of these names or, with none, the primary key; NULL if there is
 * neither and the mode can do without.  Fails if it does not suit the mode.
 */
extern MatchKey *match_key_create(const Target *target, List *names);

/* The key of any unique index, or NULL unless that is on plain columns and covers all rows. */
extern MatchKey *match_key_of_index(const Target *target, Relation index);

/* A key that matches where both of these do, though never on a NULL. */
extern MatchKey *match_key_concat(const MatchKey *a, const MatchKey *b);

/* Must a record bring this column of the key, which the table cannot derive? */
extern bool match_key_needs(const Target *target, int column);

/* Fail unless the columns that the records bring can tell their keys. */
extern void match_key_require(const Target *target, const Bitmapset *given);

/* Write the condition that a part's column, "stored", equals another SQL expression of its type. */
extern void match_key_append_equality(StringInfo sql, const Target *target, const KeyPart *part, const char *stored,
									  const char *incoming);

/* For each row, the last one before it with the same key, or -1.  Refused rows have no key. */
extern int *match_key_find_repeats(MatchKey *key, const TableRows *rows);

/* The error for a row whose key is not in the table. */
extern SluiceError *match_key_missing(const Target *target, const SluiceBatch *batch, int row);

#endif /* SLUICE_MATCH_KEY_H */
