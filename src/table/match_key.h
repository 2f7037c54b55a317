/*
 * match_key.h
 *	  The columns by which a record finds its row.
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

/* Keys are equal when their unique index says so, not when their bytes are. */
typedef struct MatchKey
{
	KeyPart *parts;
	int nparts;
	Bitmapset *columns;
	bool indexed;	  /* a unique index has just these columns */
	bool arbitrates;  /* ON CONFLICT can use that index as its arbiter */
	bool nulls_match; /* the index is NULLS NOT DISTINCT */
} MatchKey;

extern MatchKey *match_key_create(const Target *target, List *names);
extern MatchKey *match_key_of_index(const Target *target, Relation index);
extern MatchKey *match_key_concat(const MatchKey *a, const MatchKey *b);
extern bool match_key_needs(const Target *target, int column);
extern void match_key_require(const Target *target, const Bitmapset *given);
extern void match_key_append_equality(StringInfo sql, const Target *target, const KeyPart *part, const char *stored,
									  const char *incoming);
extern int *match_key_find_repeats(MatchKey *key, const TableRows *rows);
extern SluiceError *match_key_missing(const Target *target, const SluiceBatch *batch, int row);

#endif /* SLUICE_MATCH_KEY_H */
