/*
 * fixed.h
 *	  The option "widths": where each field lies in a record of fixed width.
 */
#ifndef SLUICE_FIXED_H
#define SLUICE_FIXED_H

#include "utils/jsonb.h"

/* In characters, counted from 0. */
typedef struct FixedSlot
{
	int start;
	int width;
} FixedSlot;

typedef struct FixedWidths
{
	FixedSlot *slots; /* in the option's order; they may overlap */
	int count;
	int last_start; /* of the field furthest to the right */
	int end;
	bool has_starts; /* some field was given as [start, width] */
} FixedWidths;

/* NULL gives no slots. */
extern FixedWidths fixed_parse_widths(Jsonb *json);

extern void fixed_check_count(const FixedWidths *widths, int ncolumns);

#endif /* SLUICE_FIXED_H */
