/*
 * json_frame.c
 *	  Find the records of a JSON file: its lines, or the elements of an array.
 *
 * What lies around the array is checked a token at a time, so that it may be
 * of any size.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "utils/memutils.h"

#include "core/text.h"
#include "formats/json/json_format.h"

/* MERGED json_wrapper.c: Tell an object that is a record from one that only wraps the records.
 *
 * A file that is one object can be read as one record, or as the elements of
 * any array of objects in it, as in {"count": 2, "data": [{...}, {...}]}.  Each
 * of these candidates is judged by the columns that its names would fill. */

typedef struct Candidate
{
	JsonRecordArray array;
	Bitmapset *fills; /* the entries of "fields", followed by the columns */
} Candidate;

typedef struct Search
{
	const Input *input;
	JsonScan scan;
	Keys *keys;
	List *first_steps; /* a JsonStep for each entry of "fields" */

	/* The names that lead to the current value, with their quotes. */
	FieldText names[JSON_MAX_WRAPPERS];

	Bitmapset *object_fills;
	Bitmapset *array_fills; /* by any of the candidates */
	int narrays;
	int64 nmembers; /* of the object and those within it, outside arrays */

	/* The first two Candidates that fill columns, and the first two that fill none. */
	List *fitting;
	List *unfitting;
	Candidate *empty_array; /* the first array, if it is empty */
} Search;

/* Add what a member of this name fills.  The name has its quotes. */
static Bitmapset *
add_filled(Search *search, Bitmapset *fills, FieldText name)
{
	char *room = palloc(JSON_DECODED_ROOM(name.length));
	int column = -1;
	FieldText text;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (input_check_text(search->input, name.data, name.length) == NULL &&
		json_decode_string(name, room, &text) == NULL)
		column = keys_find_column(search->keys, text);
	pfree(room);
	foreach(cell, search->first_steps)
	{
		if (json_step_names(lfirst(cell), name))
			fills = bms_add_member(fills, foreach_current_index(cell));
	}
	return column >= 0 ? bms_add_member(fills, list_length(search->first_steps) + column) : fills;
}

static Candidate *
create_candidate(const Search *search, const char *bracket, int depth, Bitmapset *fills)
{
	Candidate *candidate = palloc(sizeof(Candidate));
	List *steps = NIL;

	for (int i = 0; i < depth; i++)
	{
		char *name = text_excerpt(search->names[i].data + 1, search->names[i].length - 2);

		steps = lappend(steps, strpbrk(name, ".[") != NULL ? psprintf("\"%s\"", name) : name);
	}
	*candidate =
		(Candidate){{.path = text_join(steps, "."), .offset = bracket - search->input->data, .depth = depth}, fills};
	return candidate;
}

/* From the end of a value to the next member or element, if there is one. */
static const char *
skip_comma(const JsonScan *scan, const char *p)
{
	p = json_skip_space(scan, p);
	return *p == ',' ? json_skip_space(scan, p + 1) : p;
}

/* What the first objects of an array fill, as far as the window shows them. */
static Bitmapset *
filled_by_elements(Search *search, const char *p)
{
	JsonScan *scan = &search->scan;
	Bitmapset *fills = NULL;

	for (int count = 0; *p == '{' && count < KEYS_SAMPLE_RECORDS; count++)
	{
		for (p = json_skip_space(scan, p + 1); *p != '}'; p = skip_comma(scan, p))
		{
			FieldText name;

			p = json_skip_name(scan, p, &name);
			if (p == NULL)
				return fills;
			fills = add_filled(search, fills, name);
			p = json_skip_value(scan, p, 0);
			if (p == NULL)
				return fills;
		}
		p = skip_comma(scan, p + 1);
	}
	return fills;
}

static void
examine_array(Search *search, const char *bracket, int depth)
{
	const char *first = json_skip_space(&search->scan, bracket + 1);

	if (search->narrays++ == 0 && *first == ']')
		search->empty_array = create_candidate(search, bracket, depth, NULL);

	/* A null in place of a record is rejected, and says nothing about the others. */
	while (memcmp(first, "null", strlen("null")) == 0)
		first = skip_comma(&search->scan, first + strlen("null"));
	if (*first == '{')
	{
		Bitmapset *fills = filled_by_elements(search, first);
		List **list = bms_is_empty(fills) ? &search->unfitting : &search->fitting;

		search->array_fills = bms_add_members(search->array_fills, fills);
		if (list_length(*list) < 2)
			*list = lappend(*list, create_candidate(search, bracket, depth, fills));
	}
}

/* Look for arrays in an object that may be cut short.  Returns what follows it, or NULL. */
static const char *
examine_object(Search *search, const char *p, int depth)
{
	JsonScan *scan = &search->scan;

	for (p = json_skip_space(scan, p + 1); *p != '}'; p = skip_comma(scan, p))
	{
		CHECK_FOR_INTERRUPTS();
		p = json_skip_name(scan, p, &search->names[depth]);
		if (p == NULL)
			return NULL;
		search->nmembers++;
		if (depth == 0)
			search->object_fills = add_filled(search, search->object_fills, search->names[0]);
		if (*p == '[')
			examine_array(search, p, depth + 1);
		p = *p == '{' && depth + 1 < JSON_MAX_WRAPPERS ? examine_object(search, p, depth + 1)
													   : json_skip_value(scan, p, depth + 1);
		if (p == NULL)
			return NULL;
	}
	return p + 1;
}

void
json_ask_for_record(const Input *input, const char *path, const char *other)
{
	ereport(
		ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
		errmsg("cannot tell which objects of file \"%s\" are records", input->name),
		errdetail("They could be the elements of \"%s\", or %s.", path, other),
		errhint(
			"Set the option \"record\" to the path of the array of records, or to \"$\" if the outermost object is a record."));
}

/*
 * An array that fills no column is out, unless nothing fills any.  The object
 * and an array rule each other out only by filling all the other's columns and
 * more.  Returns NULL for the object.
 */
static const Candidate *
choose_candidate(const Search *search, bool has_columns)
{
	bool object_fills = !bms_is_empty(search->object_fills);
	BMS_Comparison arrays = bms_subset_compare(search->array_fills, search->object_fills);
	List *left = search->fitting != NIL ? search->fitting : search->unfitting;
	const Candidate *first;

	if (arrays == BMS_SUBSET1)
		return NULL;
	if (left == NIL)
		return has_columns && search->narrays == 1 ? search->empty_array : NULL;

	first = linitial(left);
	if (list_length(left) > 1)
		json_ask_for_record(search->input, first->array.path,
							psprintf("those of \"%s\"", ((const Candidate *) lsecond(left))->array.path));
	if (object_fills && arrays != BMS_SUBSET2)
		json_ask_for_record(search->input, first->array.path, "the object around it, which also names columns");
	return first;
}

/* Bring the first object into the window, or a sample of it.  Returns false if another value follows it. */
static bool
is_only_value(Body *body, bool *whole)
{
	const Input *input = body->input;

	for (;;)
	{
		JsonScan scan = {.end = input->data + input->length};
		const char *after = json_skip_value(&scan, input->data, 0);

		*whole = after != NULL;
		if (*whole && json_skip_space(&scan, after) < scan.end)
			return false;
		if (input->at_end || input->length >= KEYS_SAMPLE_BYTES)
			return true;
		body_require(body, input->length + 1);
	}
}

static const Candidate *
search_object(const TextRequest *request)
{
	const Input *input = request->input;
	Search search = {.input = input, .scan.end = input->data + input->length, .keys = keys_create(request)};
	const Candidate *chosen;
	ListCell *cell;

	foreach(cell, request->options->fields)
	{
		List *steps = json_path_parse(((const FieldPath *) lfirst(cell))->path, "fields");

		/* The path "$" takes the object whole. */
		if (steps == NIL)
			return NULL;
		search.first_steps = lappend(search.first_steps, linitial(steps));
	}
	examine_object(&search, input->data, 0);
	chosen = choose_candidate(&search, request->columns != NULL);

	/* Under "create", which sets "strict", no columns tell an order with its lines from a page of results with its number. */
	if (chosen != NULL && request->columns == NULL && request->options->strict && search.nmembers > chosen->array.depth)
		ereport(NOTICE,
				errmsg("reading the elements of \"%s\" in file \"%s\", and skipping the rest of the object around them",
					   chosen->array.path, input->name),
				errhint("Set the option \"record\" to \"$\" if the outermost object is the record."));
	return chosen;
}

/* What lies before the array must be valid, since the reader goes straight to it. */
static bool
is_valid_up_to(const Input *input, Size offset)
{
	JsonScan scan = {.end = input->data + input->length};

	return json_skip_value(&scan, input->data, 0) != NULL || scan.fault > input->data + offset;
}

JsonRecordArray *
json_find_record_array(Body *body)
{
	JsonRecordArray *array = NULL;
	const Candidate *chosen;
	MemoryContext scratch;
	MemoryContext caller;
	bool whole;

	if (!is_only_value(body, &whole))
		return NULL;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice json wrapper", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	chosen = search_object(body->request);
	MemoryContextSwitchTo(caller);
	if (chosen != NULL && is_valid_up_to(body->input, chosen->array.offset))
	{
		array = palloc(sizeof(JsonRecordArray));
		*array = chosen->array;
		array->path = pstrdup(array->path);
		array->proven = whole;
		reasons_add(body->request->reasons,
					"The records are the elements of \"%s\", because the file is one object around that array.",
					array->path);
	}
	MemoryContextDelete(scratch);
	return array;
}

/* MERGED json_frame.c */

/* How many names to keep for the hint about a path that leads nowhere. */
#define MAX_HINTED_NAMES 50

static inline const char *
here(const JsonFramer *framer)
{
	return framer->body.input->data + framer->cursor.position;
}

static inline bool
window_is_spent(const JsonFramer *framer)
{
	return framer->cursor.position == body_length(&framer->body);
}

static void
advance(JsonFramer *framer, const char *to)
{
	JsonCursor *cursor = &framer->cursor;
	const char *p = here(framer);

	cursor->position += to - p;
	for (; p < to; p++)
	{
		cursor->line += *p == '\r' || (*p == '\n' && !cursor->after_cr);
		cursor->after_cr = *p == '\r';
	}
}

static void
consume(JsonFramer *framer)
{
	input_consume(framer->body.input, framer->cursor.position);
	framer->consumed += (int64) framer->cursor.position;
	framer->cursor.position = 0;
}

void
json_frame_refill(JsonFramer *framer)
{
	CHECK_FOR_INTERRUPTS();
	consume(framer);
	body_refill(&framer->body, framer->cursor.line);
}

/* Start a scan at the next token; false if the window ends first. */
static bool
find_token(JsonFramer *framer)
{
	const Input *input = framer->body.input;

	framer->scan = (JsonScan){.end = input->data + input->length};
	advance(framer, json_skip_space(&framer->scan, here(framer)));
	return !window_is_spent(framer) || input->at_end;
}

/* Might a scan that stopped at "after", or failed, go otherwise with more text? */
static bool
is_cut_short(const JsonFramer *framer, const char *after)
{
	const JsonScan *scan = &framer->scan;

	return !framer->body.input->at_end &&
		   (after != NULL ? after == scan->end : scan->end - scan->fault <= JSON_LONGEST_TOKEN);
}

/* ----------------------------------------------------------------- records */

static FrameStatus
next_line(JsonFramer *framer, RawRecord *raw, bool *ascii)
{
	const Input *input = framer->body.input;

	while (!window_is_spent(framer))
	{
		const char *text = here(framer);
		const char *stop = json_find_unprintable(text);
		uint32 length = stop - text;
		uint32 full_length = length + 1 + (*stop == '\r');
		JsonScan scan;

		*ascii = *stop == '\n' || (*stop == '\r' && stop[1] == '\n');
		if (unlikely(!*ascii) &&
			!body_measure_line(&framer->body, framer->cursor.position,
							   body_length(&framer->body) - framer->cursor.position, &length, &full_length))
			return FRAME_NEEDS_MORE;
		if (unlikely(length > input->max_record_size))
		{
			framer->too_long = length;
			return FRAME_STOP;
		}
		*raw = (RawRecord){framer->cursor.line++, text, length};
		framer->cursor.position += full_length;
		scan.end = text + length;
		if (likely(json_skip_space(&scan, text) < scan.end))
			return FRAME_RECORD;
	}
	return input->at_end ? FRAME_STOP : FRAME_NEEDS_MORE;
}

static FrameStatus
next_value(JsonFramer *framer, RawRecord *raw)
{
	JsonCursor *cursor = &framer->cursor;
	bool in_array = framer->framing == FRAMING_ARRAY;
	const char *after;

	if (!find_token(framer))
		return FRAME_NEEDS_MORE;
	if (in_array ? *here(framer) == ']' && cursor->place != ARRAY_AFTER_COMMA : window_is_spent(framer))
		return FRAME_STOP;
	if (in_array && cursor->place == ARRAY_AFTER_ELEMENT)
	{
		if (*here(framer) != ',')
			return FRAME_STOP;
		advance(framer, here(framer) + 1);
		cursor->place = ARRAY_AFTER_COMMA;
		if (!find_token(framer))
			return FRAME_NEEDS_MORE;
	}

	if (!in_array && *here(framer) != '{')
		after = json_fault(&framer->scan, here(framer), "an object");
	else
		after = json_skip_value(&framer->scan, here(framer), framer->depth);
	if (is_cut_short(framer, after))
		return FRAME_NEEDS_MORE;
	if (after == NULL)
		return FRAME_STOP;
	*raw = (RawRecord){cursor->line, here(framer), after - here(framer)};
	if (raw->length > framer->body.input->max_record_size)
	{
		framer->too_long = raw->length;
		return FRAME_STOP;
	}
	advance(framer, after);
	cursor->place = ARRAY_AFTER_ELEMENT;
	return FRAME_RECORD;
}

FrameStatus
json_frame_next(JsonFramer *framer, RawRecord *raw, bool *ascii)
{
	*ascii = false;
	return framer->framing == FRAMING_LINES ? next_line(framer, raw, ascii) : next_value(framer, raw);
}

/* ---------------------------------------------------- around the records */

static void
raise_fault(JsonFramer *framer)
{
	const JsonScan *scan = &framer->scan;

	advance(framer, scan->fault);
	ereport(ERROR, errcode(scan->expected != NULL ? ERRCODE_BAD_COPY_FILE_FORMAT : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("invalid JSON on line " INT64_FORMAT " of file \"%s\", at byte " INT64_FORMAT ": %s",
				   framer->cursor.line, framer->body.input->name,
				   framer->consumed + (int64) framer->cursor.position + 1, json_fault_message(scan)),
			framer->framing == FRAMING_SEQUENCE ? errhint("If each line is one record, set \"format\" to \"jsonl\".")
												: 0);
}

static void
refuse_token(JsonFramer *framer, const char *expected)
{
	json_fault(&framer->scan, here(framer), expected);
	raise_fault(framer);
}

/* The first byte of the next token; zero at the end of the file. */
static char
peek(JsonFramer *framer)
{
	while (!find_token(framer))
		json_frame_refill(framer);
	return *here(framer);
}

/* Pass a scalar or, if asked for its name, a member's name and colon. */
static void
pass_token(JsonFramer *framer, FieldText *name)
{
	for (;;)
	{
		const char *after;

		peek(framer);
		after = name != NULL ? json_skip_name(&framer->scan, here(framer), name)
							 : json_skip_value(&framer->scan, here(framer), 0);
		if (is_cut_short(framer, after))
			json_frame_refill(framer);
		else if (after == NULL)
			raise_fault(framer);
		else
		{
			advance(framer, after);
			return;
		}
	}
}

/* Enter the next value, if it is an object or an array. */
static bool
enter(JsonFramer *framer)
{
	char opener = peek(framer);

	if (opener != '{' && opener != '[')
		return false;
	if (framer->depth == JSON_MAX_DEPTH)
		refuse_token(framer, NULL);
	framer->closers[framer->depth++] = opener == '{' ? '}' : ']';
	advance(framer, here(framer) + 1);
	return true;
}

/* Move to the next value in the innermost container, or leave it and return false. */
static bool
next_item(JsonFramer *framer, bool first, FieldText *name)
{
	char closer = framer->closers[framer->depth - 1];
	char next = peek(framer);

	*name = (FieldText){0};
	if (next == closer)
	{
		advance(framer, here(framer) + 1);
		framer->depth--;
		return false;
	}
	if (!first && next != ',')
		refuse_token(framer, closer == '}' ? "\",\" or \"}\"" : "\",\" or \"]\"");
	if (!first)
		advance(framer, here(framer) + 1);
	if (closer == '}')
		pass_token(framer, name);
	return true;
}

static void
pass_value(JsonFramer *framer)
{
	FieldText name;

	if (!enter(framer))
		pass_token(framer, NULL);
	else
	{
		for (bool first = true; next_item(framer, first, &name); first = false)
			pass_value(framer);
	}
}

static void
take_step(JsonFramer *framer, const JsonStep *step)
{
	bool entered = enter(framer);
	List *others = NIL;
	FieldText name;

	for (int64 index = 0; entered && next_item(framer, index == 0, &name); index++)
	{
		if (name.data != NULL ? json_step_names(step, name) : index == step->index)
			return;
		if (name.data != NULL && list_length(others) < MAX_HINTED_NAMES)
			others = lappend(others, text_excerpt(name.data + 1, name.length - 2));
		pass_value(framer);
	}
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("file \"%s\" has nothing at path \"%s\" of option \"record\"", framer->body.input->name,
				   framer->body.request->options->record),
			others != NIL && step->name != NULL ? errhint_nearest(step->name, others) : 0);
}

/* If the file's object only wraps the records, move to their array. */
static void
enter_wrapper(JsonFramer *framer)
{
	consume(framer);
	framer->found = json_find_record_array(&framer->body);
	if (framer->found == NULL)
		return;
	advance(framer, here(framer) + framer->found->offset);
	framer->depth = framer->found->depth;
	memset(framer->closers, '}', framer->depth);
}

/* Pass a value of a wrapper that lay beyond the sample.  It must not turn out to hold other records. */
static void
pass_unseen_value(JsonFramer *framer)
{
	char opener = peek(framer);
	FieldText name;

	if (framer->depth + (opener == '{') > JSON_MAX_WRAPPERS || !enter(framer))
	{
		pass_value(framer);
		return;
	}
	for (bool first = true; next_item(framer, first, &name); first = false)
	{
		if (opener == '{')
			pass_unseen_value(framer);
		else if (peek(framer) != '{')
			pass_value(framer);
		else
			json_ask_for_record(framer->body.input, framer->found->path,
								psprintf("those of the array on line " INT64_FORMAT, framer->cursor.line));
	}
}

void
json_frame_open(JsonFramer *framer, const TextRequest *request, bool lines)
{
	const char *record = request->options->record;
	List *steps = record != NULL ? json_path_parse(record, "record") : NIL;
	ListCell *cell;

	*framer = (JsonFramer){.framing = lines ? FRAMING_LINES : FRAMING_ARRAY};
	framer->cursor.line = body_open(&framer->body, request);
	if (lines)
		return;

	foreach(cell, steps)
		take_step(framer, lfirst(cell));
	if (record == NULL && peek(framer) == '{')
		enter_wrapper(framer);
	if (peek(framer) == '[')
		enter(framer);
	else if (steps == NIL)
		framer->framing = FRAMING_SEQUENCE;
	else
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("value at path \"%s\", on line " INT64_FORMAT " of file \"%s\", is not an array", record,
					   framer->cursor.line, request->input->name),
				errhint("Set the option \"record\" to the path of the array of records."));
	consume(framer);
}

void
json_frame_finish(JsonFramer *framer)
{
	FieldText name;

	input_check_length(framer->body.input, framer->too_long, framer->cursor.line);
	if (framer->scan.fault != NULL)
		raise_fault(framer);
	while (framer->depth > 0)
	{
		if (!next_item(framer, false, &name))
			continue;
		if (framer->found != NULL && !framer->found->proven)
			pass_unseen_value(framer);
		else
			pass_value(framer);
	}
	if (framer->framing == FRAMING_ARRAY)
		peek(framer);
	if (framer->found != NULL && *here(framer) == '{')
		json_ask_for_record(framer->body.input, framer->found->path,
							"the outermost objects, of which the file has several");
	if (!window_is_spent(framer))
		refuse_token(framer, "the end of the file");
	consume(framer);
	body_finish(&framer->body, framer->cursor.line);
}
