/*
 * json_wrapper.c
 *	  Tell an object that is a record from one that only wraps the records.
 *
 * A file that is one object can be read as one record, or as the elements of
 * any array of objects in it, as in {"count": 2, "data": [{...}, {...}]}.  Each
 * of these candidates is judged by the columns that its names would fill.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "utils/memutils.h"

#include "core/text.h"
#include "formats/json_path.h"
#include "formats/json_wrapper.h"
#include "formats/keys.h"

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
search_object(const ReadRequest *request)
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
