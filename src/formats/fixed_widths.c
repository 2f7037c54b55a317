/*
 * fixed_widths.c
 *	  Parse the option "widths", for reading and for writing.
 */
#include "postgres.h"

#include "core/document.h"
#include "formats/csv_scan.h"
#include "formats/fixed_widths.h"

/* Far beyond any real layout, and keeps a slip from filling the disk. */
#define MAX_LINE_WIDTH 1000000

static int
parse_position(Jsonb *json)
{
	char *end;
	long number = strtol(doc_text(json), &end, 10);

	if (doc_type(json) != jbvNumeric || *end != '\0' || number < 1 || number > MAX_LINE_WIDTH)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"widths\" has %s where an integer from 1 to %d belongs", doc_excerpt(json), MAX_LINE_WIDTH),
			errhint("Give a width, or [start, width], for each column."));
	return (int) number;
}

FixedWidths
fixed_parse_widths(Jsonb *json)
{
	List *items = json != NULL ? doc_elements(json) : NIL;
	FixedWidths widths = {.slots = palloc(sizeof(FixedSlot) * list_length(items))};
	int next = 0;
	ListCell *cell;

	if (list_length(items) > CSV_MAX_FIELDS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("option \"widths\" has more than %d items", CSV_MAX_FIELDS));
	foreach(cell, items)
	{
		List *pair = doc_elements(lfirst(cell));
		FixedSlot slot;

		if (list_length(pair) == 2)
		{
			slot = (FixedSlot){parse_position(linitial(pair)) - 1, parse_position(lsecond(pair))};
			widths.has_starts = true;
		}
		else
			slot = (FixedSlot){next, parse_position(lfirst(cell))};

		next = slot.start + slot.width;
		if (next > MAX_LINE_WIDTH)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("option \"widths\" makes a line of more than %d characters", MAX_LINE_WIDTH));
		widths.slots[widths.count++] = slot;
		widths.last_start = Max(widths.last_start, slot.start);
		widths.end = Max(widths.end, next);
	}
	return widths;
}

void
fixed_check_count(const FixedWidths *widths, int ncolumns)
{
	if (widths->count != ncolumns)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"widths\" must have an item for each column: %d, not %d", ncolumns, widths->count));
}
