/*
 * xlsx_merge.c
 *	  Repeat a merged cell's value in each row that it covers.
 *
 * The value stays in the first column of its range, so that a title across the
 * table is still one cell.  A sheet lists its ranges after its rows, so they
 * take a pass of their own.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "formats/csv_scan.h"
#include "formats/xlsx_merge.h"

#define RANGE_ELEMENT "mergeCell"
#define SEARCH_SIZE ((Size) 64 * 1024)

typedef struct Range
{
	int32 first_row;
	int32 last_row;
	int32 column;
	bool wide; /* it spans columns too */
} Range;

/* The latest range that began in a column with a value. */
typedef struct Cover
{
	const Range *range;
	FieldText cell; /* as a line spells it */
} Cover;

struct XlsxMerges
{
	const Input *input;
	Range *ranges; /* by their first cells */
	int nranges;
	int next;	   /* the first that has not begun */
	Cover *covers; /* for each column */
	int ncovers;   /* no later one is in use */

	/* Which of the next rows have a value, even if they have none of their own. */
	int64 fill_from;
	int64 fill_to;
	StringInfoData line;
};

/* Most sheets have no ranges, and searching their bytes costs a fraction of parsing them. */
static bool
may_have_ranges(const XlsxBook *book)
{
	Stream *stream = xlsx_archive_part(book->archive, book->sheet_part);
	Size overlap = strlen(RANGE_ELEMENT);
	char *buffer = memset(palloc(overlap + SEARCH_SIZE + 1), ' ', overlap);
	Size length;

	while ((length = stream_read(stream, buffer + overlap, SEARCH_SIZE)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		buffer[overlap + length] = '\0';

		/* A zero byte shows UTF-16, in which the search would find nothing. */
		if (strlen(buffer) < overlap + length || strstr(buffer, RANGE_ELEMENT) != NULL)
			return true;
		memmove(buffer, buffer + length, overlap);
	}
	return false;
}

static int32
parse_row(const char *reference)
{
	int64 row = strtol(reference + strspn(reference, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), NULL, 10);

	return (int32) Max(Min(row, XLSX_MAX_ROWS), 0);
}

static int
compare_ranges(const void *a, const void *b)
{
	const Range *left = a;
	const Range *right = b;

	CHECK_FOR_INTERRUPTS();
	return left->first_row != right->first_row ? left->first_row - right->first_row : left->column - right->column;
}

/* Append the ranges that span several rows. */
static void
read_ranges(XlsxPart *part, StringInfo ranges)
{
	bool in_range = false;
	const XmlEvent *event;

	while ((event = xlsx_part_next(part)) != NULL)
	{
		if (event->kind == XML_EVENT_START)
			in_range = event->depth == 3 && strcmp(event->name, RANGE_ELEMENT) == 0;
		else if (in_range && xlsx_event_is(event, XML_EVENT_ATTRIBUTE, "ref") && strchr(event->text, ':') != NULL)
		{
			const char *last = strchr(event->text, ':') + 1;
			int column = xlsx_parse_column(event->text);
			Range range = {parse_row(event->text), parse_row(last), column, xlsx_parse_column(last) > column};

			if (range.last_row > range.first_row && column >= 0 && column < CSV_MAX_FIELDS)
				appendBinaryStringInfo(ranges, (const char *) &range, sizeof(range));
		}
	}
}

XlsxMerges *
xlsx_merges_open(const XlsxBook *book)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice merged cells", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	StringInfoData ranges;
	XlsxMerges *merges;

	initStringInfo(&ranges);
	caller = MemoryContextSwitchTo(scratch);
	if (may_have_ranges(book))
		read_ranges(xlsx_part_open(book->archive, book->sheet_part, book->input), &ranges);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	if (ranges.len == 0)
		return NULL;

	merges = palloc(sizeof(XlsxMerges));
	*merges = (XlsxMerges){
		.input = book->input,
		.ranges = (Range *) ranges.data,
		.nranges = ranges.len / (int) sizeof(Range),
		.covers = palloc0(sizeof(Cover) * CSV_MAX_FIELDS),
	};
	qsort(merges->ranges, merges->nranges, sizeof(Range), compare_ranges);
	initStringInfo(&merges->line);
	return merges;
}

static void
clear_cover(Cover *cover)
{
	if (cover->range != NULL)
		pfree(unconstify(char *, cover->cell.data));
	cover->range = NULL;
}

void
xlsx_merges_rewind(XlsxMerges *merges)
{
	while (merges->ncovers > 0)
		clear_cover(&merges->covers[--merges->ncovers]);
	merges->next = 0;
	merges->fill_to = 0;
}

/* Take the first cell off a line, with its quotes. */
static FieldText
take_cell(FieldText *line)
{
	FieldText cell = {line->data, 0};
	bool quoted = false;
	int taken;

	for (; cell.length < line->length && (quoted || cell.data[cell.length] != ','); cell.length++)
		quoted ^= cell.data[cell.length] == '"';
	taken = Min(cell.length + 1, line->length);
	*line = (FieldText){line->data + taken, line->length - taken};
	return cell;
}

/* If a range begins at this cell, keep its value. */
static void
begin_range(XlsxMerges *merges, int64 row, int column, FieldText cell)
{
	Range here = {.first_row = (int32) row, .column = column};
	Cover *cover = &merges->covers[column];

	while (merges->next < merges->nranges && compare_ranges(&merges->ranges[merges->next], &here) < 0)
		merges->next++;
	if (merges->next == merges->nranges || compare_ranges(&merges->ranges[merges->next], &here) > 0)
		return;
	clear_cover(cover);
	cover->range = &merges->ranges[merges->next];
	cover->cell = (FieldText){
		memcpy(MemoryContextAlloc(GetMemoryChunkContext(merges), cell.length), cell.data, cell.length), cell.length};
	merges->ncovers = Max(merges->ncovers, column + 1);
}

/*
 * Spell a row from its own cells and the merged ones.  While all of its values
 * go on, the empty rows below only make it taller, and would double its record.
 * A lone value in one column is the exception, as in a list.
 */
static void
spell_row(XlsxMerges *merges, int64 row, FieldText own)
{
	StringInfo line = &merges->line;
	bool has_own = own.length > 0;
	int64 first_end = XLSX_MAX_ROWS;
	int nvalues = 0;
	int ncommas = 0;
	bool wide = false;

	resetStringInfo(line);
	merges->fill_to = row;
	for (int column = 0; own.length > 0 || column < merges->ncovers; column++)
	{
		const Cover *cover = &merges->covers[column];
		FieldText cell = take_cell(&own);
		int64 last_row = row;

		if (cell.length > 0)
			begin_range(merges, row, column, cell);
		if (cover->range != NULL && cover->range->last_row >= row)
		{
			cell = cover->cell;
			last_row = cover->range->last_row;
			wide |= cover->range->wide;
		}
		if (cell.length == 0)
			continue;

		for (; ncommas < column; ncommas++)
			appendStringInfoCharMacro(line, ',');
		appendBinaryStringInfo(line, cell.data, cell.length);
		input_check_length(merges->input, line->len, row);
		first_end = Min(first_end, last_row);
		merges->fill_to = Max(merges->fill_to, last_row);
		nvalues++;
	}
	merges->fill_from = (has_own && (nvalues > 1 || wide) ? first_end : row) + 1;
}

int64
xlsx_merges_next(XlsxMerges *merges, int64 row, FieldText *line)
{
	CHECK_FOR_INTERRUPTS();
	if (merges->fill_to > 0 && merges->fill_from <= merges->fill_to && (row == 0 || merges->fill_from < row))
	{
		row = merges->fill_from;
		line->length = 0;
	}
	if (row == 0)
		return 0;
	spell_row(merges, row, *line);
	*line = (FieldText){merges->line.data, merges->line.len};
	return row;
}
