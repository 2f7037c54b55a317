/*
 * xlsx_sheet.c
 *	  Stream a sheet's rows, each spelled as a line of CSV.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "formats/csv_scan.h"
#include "formats/utf8.h"
#include "formats/xlsx_merge.h"
#include "formats/xlsx_sheet.h"

struct XlsxSheet
{
	const XlsxBook *book;
	XlsxPart *xml;
	XlsxMerges *merges;		  /* or NULL */
	const Bitmapset *numeric; /* the columns in which a code is a plain number */
	bool trim;
	bool met_code;
	bool pending; /* the line waits behind rows that have only merged cells */
	MemoryContext row_context;
	int64 row;
	int column; /* of the latest cell */
	StringInfoData line;
	int ncommas; /* between the line's cells */
	StringInfoData value;
};

typedef enum CellType
{
	CELL_NUMBER,
	CELL_SHARED,
	CELL_BOOLEAN,
	CELL_ERROR,
	CELL_TEXT, /* inline, a formula's, or a date in ISO spelling */
} CellType;

typedef struct Cell
{
	CellType type;
	int64 style;
	bool has_formula;
	bool has_value;
} Cell;

char *
xlsx_cell_name(int column, int64 row)
{
	char *name = psprintf(INT64_FORMAT, row);

	for (; column >= 0; column = column / XLSX_NLETTERS - 1)
		name = psprintf("%c%s", 'A' + column % XLSX_NLETTERS, name);
	return name;
}

/* ------------------------------------------------------------------- lines */

static void
begin_cell(XlsxSheet *sheet)
{
	for (; sheet->ncommas < sheet->column; sheet->ncommas++)
		appendStringInfoCharMacro(&sheet->line, ',');
}

static void
append_bare(XlsxSheet *sheet, const char *text)
{
	begin_cell(sheet);
	appendStringInfoString(&sheet->line, text);
}

static void
append_text(XlsxSheet *sheet, FieldText text)
{
	const char *start = text.data;
	const char *end = start + text.length;

	while (sheet->trim && start < end && (*start == ' ' || *start == '\t'))
		start++;
	while (sheet->trim && start < end && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	if (start == end)
		return;

	begin_cell(sheet);
	field_append_quoted((FieldText){start, (int) (end - start)}, '"', '"', &sheet->line);
}

/* A value that is no number is taken as text. */
static void
append_number(XlsxSheet *sheet, const Cell *cell)
{
	const char *value = sheet->value.data;
	XlsxStyle style = xlsx_style_of(xlsx_cell_format(sheet->book, cell->style), value);
	const char *number = xlsx_spell_number(value, style.min_digits);
	const char *text = NULL;
	const char *date = NULL;

	if (number == NULL)
		text = value;
	else if (style.shape == XLSX_NO_DATE)
		return;
	else if (style.shape == XLSX_CODE)
	{
		sheet->met_code = true;
		if (!bms_is_member(sheet->column, sheet->numeric))
			text = xlsx_spell_code(number, style.pattern);
	}
	else if (style.shape != XLSX_PLAIN)
		date = xlsx_spell_serial(strtod(value, NULL), style.shape, sheet->book->epoch_1904);

	if (text != NULL)
		append_text(sheet, (FieldText){text, (int) strlen(text)});
	else
		append_bare(sheet, date != NULL ? date : number);
}

static void
append_cell(XlsxSheet *sheet, const Cell *cell)
{
	const char *value = sheet->value.data;
	FieldText text = {value, sheet->value.len};
	const char *bare = NULL;

	if (text.length == 0)
		bare = cell->has_formula && !(cell->type == CELL_TEXT && cell->has_value) ? XLSX_UNCALCULATED : NULL;
	else if (cell->type == CELL_SHARED)
		text = xlsx_shared_string(sheet->book, xlsx_parse_index(value));
	else if (cell->type == CELL_BOOLEAN && (strcmp(value, "0") == 0 || strcmp(value, "1") == 0))
		bare = value[0] == '1' ? "TRUE" : "FALSE";
	else if (cell->type == CELL_ERROR)
		bare = value[0] == '#' && strpbrk(value, ",\r\n") == NULL ? value : "#VALUE!";

	if (bare != NULL)
		append_bare(sheet, bare);
	else if (cell->type == CELL_NUMBER && text.length > 0)
		append_number(sheet, cell);
	else
		append_text(sheet, text);
	input_check_length(sheet->book->input, sheet->line.len, sheet->row);
}

/* --------------------------------------------------------------------- XML */

static CellType
parse_type(const char *type)
{
	static const char *const names[] = {
		[CELL_NUMBER] = "n", [CELL_SHARED] = "s", [CELL_BOOLEAN] = "b", [CELL_ERROR] = "e"};
	CellType result = CELL_NUMBER;

	while (result < CELL_TEXT && strcmp(type, names[result]) != 0)
		result++;
	return result;
}

static void
read_cell(XlsxSheet *sheet, int depth)
{
	const XlsxBook *book = sheet->book;
	int column = sheet->column + 1;
	Cell cell = {0};
	bool in_value = false;
	const XmlEvent *event;

	resetStringInfo(&sheet->value);
	while ((event = xlsx_part_next(sheet->xml))->kind != XML_EVENT_END || event->depth > depth)
	{
		if (event->kind == XML_EVENT_ATTRIBUTE && event->depth == depth)
		{
			if (strcmp(event->name, "r") == 0)
				column = xlsx_parse_column(event->text);
			else if (strcmp(event->name, "t") == 0)
				cell.type = parse_type(event->text);
			else if (strcmp(event->name, "s") == 0)
				cell.style = xlsx_parse_index(event->text);
		}
		else if (xlsx_event_is(event, XML_EVENT_START, "v"))
			in_value = cell.has_value = true;
		else if (xlsx_event_is(event, XML_EVENT_START, "f"))
			cell.has_formula = true;
		else if (xlsx_event_is(event, XML_EVENT_START, "is"))
		{
			cell.type = CELL_TEXT;
			cell.has_value = true;
			resetStringInfo(&sheet->value);
			xlsx_read_text(book, sheet->xml, &sheet->value);
		}
		else if (event->kind == XML_EVENT_TEXT && in_value)
		{
			appendBinaryStringInfo(&sheet->value, event->text, event->length);
			input_check_length(book->input, sheet->value.len, sheet->row);
		}
		else if (event->kind == XML_EVENT_END && in_value)
		{
			in_value = false;
			xlsx_unescape(&sheet->value, 0);
		}
	}

	if (column <= sheet->column || column >= CSV_MAX_FIELDS)
		xlsx_corrupt(book->input->name,
					 psprintf("A cell of row " INT64_FORMAT " is out of order or out of range.", sheet->row));
	sheet->column = column;
	append_cell(sheet, &cell);
}

static void
read_row(XlsxSheet *sheet, int depth)
{
	int64 previous = sheet->row++;
	const XmlEvent *event;

	sheet->column = -1;
	sheet->ncommas = 0;
	while ((event = xlsx_part_next(sheet->xml))->kind != XML_EVENT_END || event->depth > depth)
	{
		if (xlsx_event_is(event, XML_EVENT_ATTRIBUTE, "r") && event->depth == depth)
			sheet->row = xlsx_parse_index(event->text);
		else if (xlsx_event_is(event, XML_EVENT_START, "c"))
			read_cell(sheet, event->depth);
	}
	if (sheet->row <= previous || sheet->row > XLSX_MAX_ROWS)
		xlsx_corrupt(sheet->book->input->name,
					 psprintf("The row after row " INT64_FORMAT " is out of order or out of range.", previous));
}

XlsxSheet *
xlsx_sheet_open(const XlsxBook *book, bool trim)
{
	XlsxSheet *sheet = palloc0(sizeof(XlsxSheet));

	sheet->book = book;
	sheet->merges = xlsx_merges_open(book);
	sheet->xml = xlsx_part_open(book->archive, book->sheet_part, book->input);
	sheet->trim = trim;
	sheet->row_context = AllocSetContextCreate(CurrentMemoryContext, "sluice row", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&sheet->line);
	initStringInfo(&sheet->value);
	return sheet;
}

bool
xlsx_sheet_set_numeric(XlsxSheet *sheet, const Bitmapset *columns)
{
	sheet->numeric = columns;
	if (!sheet->met_code || bms_is_empty(columns))
		return false;

	sheet->xml = xlsx_part_open(sheet->book->archive, sheet->book->sheet_part, sheet->book->input);
	sheet->row = 0;
	sheet->pending = false;
	if (sheet->merges != NULL)
		xlsx_merges_rewind(sheet->merges);
	return true;
}

int64
xlsx_sheet_next(XlsxSheet *sheet, FieldText *line)
{
	MemoryContext caller = MemoryContextSwitchTo(sheet->row_context);
	const XmlEvent *event;
	int64 row;

	MemoryContextReset(sheet->row_context);
	if (!sheet->pending)
		resetStringInfo(&sheet->line);

	/* Rows are at worksheet/sheetData/row; the anchors of drawings have that name too. */
	while (sheet->line.len == 0 && (event = xlsx_part_next(sheet->xml)) != NULL)
	{
		if (event->depth == 3 && xlsx_event_is(event, XML_EVENT_START, "row"))
			read_row(sheet, event->depth);
	}
	row = sheet->line.len > 0 ? sheet->row : 0;
	*line = (FieldText){sheet->line.data, sheet->line.len};
	if (sheet->merges != NULL)
	{
		row = xlsx_merges_next(sheet->merges, row, line);
		sheet->pending = row < sheet->row;
	}
	*line = utf8_to_database(*line, UNCONVERTED_MARKED, NULL);
	MemoryContextSwitchTo(caller);
	return row;
}
