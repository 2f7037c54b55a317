/*
 * column_names.h
 *	  Make column names of a header's fields, and match them to columns.
 */
#ifndef SLUICE_COLUMN_NAMES_H
#define SLUICE_COLUMN_NAMES_H

#include "formats/format.h"
#include "values/field.h"

/* Lives in the memory context in which it was made. */
typedef struct NameMatcher NameMatcher;

/* In place of a column: the name fits several, or another name fits its column as well. */
#define NAME_AMBIGUOUS (-2)

typedef struct NameMatch
{
	int *column_of_field; /* -1 where the field names no column; or NAME_AMBIGUOUS */
	int nmatched;
} NameMatch;

/* "columns" may be NULL for a matcher that only derives names. */
extern NameMatcher *names_create_matcher(TupleDesc columns, List *renames);

/*
 * A distinct column name for each field, as C strings: "Unit Price" becomes
 * unit_price, a second one unit_price_2, and a third field with no name column_3.
 * Different names with the same words keep what tells them apart, as in "change %".
 */
extern List *names_derive(const NameMatcher *matcher, const FieldText *fields, int nfields);

/* Give each field at most one column, and each column at most one field. */
extern NameMatch names_match(const NameMatcher *matcher, const FieldText *fields, int nfields);

/* Do two names differ in no more than case and punctuation, signs such as % aside? */
extern bool names_are_alike(FieldText a, FieldText b);

#endif /* SLUICE_COLUMN_NAMES_H */
