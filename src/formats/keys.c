/*
 * keys.c
 *	  Bind columns in formats where each record names its own values.
 *
 * Any record may name any column.  The first records are looked at beforehand
 * only so that a file which does not fit fails at once, to settle which of two
 * like names a column takes, and to find columns where none are declared.  A
 * name that first appears after them rejects its record if it has no place.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "core/columns.h"
#include "core/document.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/keys.h"

/* Names may be data, so only so many bytes of them are remembered. */
#define MAX_REMEMBERED ((Size) 4 * 1024 * 1024)

#define EXTRA_HINT "Map it to a column with \"rename\" or \"fields\", or set \"extra_columns\" to \"ignore\"."

typedef struct Key
{
	FieldText name; /* terminated */
	int column;		/* or -1 */
	bool excused;
	bool observed;
} Key;

struct Keys
{
	const ReadRequest *request;
	MemoryContext context;
	MemoryContext scratch;
	NameMatcher *matcher;
	HTAB *known;
	Size remembered;
	List *observed; /* of Key, in the file's order */
	bool *has_path; /* for each column */
	Key **owners;	/* for each column, the first name that has it; or NULL */
	int *field_of_column;
};

static uint32
hash_name(const void *key, Size size)
{
	const FieldText *name = key;

	return hash_bytes((const unsigned char *) name->data, name->length);
}

static int
compare_names(const void *left, const void *right, Size size)
{
	return !fields_are_same(*(const FieldText *) left, *(const FieldText *) right);
}

Keys *
keys_create(const ReadRequest *request)
{
	Keys *keys = palloc0(sizeof(Keys));
	HASHCTL control = {.keysize = sizeof(FieldText), .entrysize = sizeof(Key), .hash = hash_name, .match = compare_names, .hcxt = CurrentMemoryContext};
	TupleDesc columns = request->columns;
	ListCell *cell;

	keys->request = request;
	keys->context = CurrentMemoryContext;
	keys->scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice keys", ALLOCSET_DEFAULT_SIZES);
	keys->matcher = names_create_matcher(columns, request->options->renames);
	keys->known = hash_create("sluice keys", 64, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	if (columns == NULL)
		return keys;

	keys->has_path = palloc0(sizeof(bool) * columns->natts);
	keys->owners = palloc0(sizeof(Key *) * columns->natts);
	keys->field_of_column = palloc(sizeof(int) * columns->natts);
	for (int column = 0; column < columns->natts; column++)
		keys->field_of_column[column] = column;
	foreach(cell, request->options->fields)
		keys->has_path[columns_find(columns, ((const FieldPath *) lfirst(cell))->column)] = true;
	return keys;
}

static Key *
find_key(const Keys *keys, FieldText name)
{
	return hash_search(keys->known, &name, HASH_FIND, NULL);
}

static Key *
remember(Keys *keys, FieldText name, int column)
{
	char *copy = MemoryContextAllocZero(keys->context, name.length + 1);
	Key *key;

	name.data = memcpy(copy, name.data, name.length);
	key = hash_search(keys->known, &name, HASH_ENTER, NULL);
	*key = (Key){.name = name, .column = column};
	keys->remembered += sizeof(Key) + name.length;
	return key;
}

/* Each name's column, until the next call.  A path in "fields" outranks any name. */
static int *
match_names(Keys *keys, const FieldText *names, int count)
{
	MemoryContext caller;
	int *columns;

	MemoryContextReset(keys->scratch);
	caller = MemoryContextSwitchTo(keys->scratch);
	columns = names_match(keys->matcher, names, count).column_of_field;
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < count; i++)
	{
		if (columns[i] >= 0 && keys->has_path[columns[i]])
			columns[i] = -1;
	}
	return columns;
}

void
keys_excuse(Keys *keys, const char *name)
{
	FieldText text = field_of_string(name);

	if (find_key(keys, text) == NULL)
		remember(keys, text, *match_names(keys, &text, 1))->excused = true;
}

static bool
is_extra(const Keys *keys, const Key *key)
{
	return key->column < 0 && !key->excused && keys->request->columns != NULL && !keys->request->options->ignore_extra_columns;
}

static void
refuse_extra(const Keys *keys, const Key *key, int64 line)
{
	const ReadRequest *request = keys->request;
	const char *name = text_excerpt(key->name.data, key->name.length);
	ListCell *cell;

	foreach(cell, request->withheld)
	{
		const SluiceError *why = lfirst(cell);

		if (pg_strcasecmp(why->column_name, name) == 0)
			ereport(ERROR,
					errcode(why->sqlerrcode),
					errmsg("%s", why->message),
					errdetail("The record on line " INT64_FORMAT " of file \"%s\" names it.", line, request->input->name),
					errhint("Leave it out, or set \"extra_columns\" to \"ignore\"."));
	}
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("record on line " INT64_FORMAT " of file \"%s\" has a name that matches no column: \"%s\"", line, request->input->name, name),
			errhint(EXTRA_HINT));
}

/* The user may map any number of names to one column. */
static bool
is_renamed_to(const Keys *keys, int column)
{
	ListCell *cell;

	foreach(cell, keys->request->options->renames)
	{
		if (strcmp(((const HeaderRename *) lfirst(cell))->column, column_name(keys->request->columns, column)) == 0)
			return true;
	}
	return false;
}

/*
 * Records may spell a name in several ways, but "Change" in one and "Change %"
 * in another cannot share a column.  Leave it to the closer of the two, and
 * return the other; or NULL.
 */
static Key *
contest_column(Keys *keys, Key *key)
{
	int column = key->column;
	Key *owner = column >= 0 ? keys->owners[column] : NULL;
	MemoryContext caller;
	const int *columns;
	bool alike;

	if (owner == NULL || owner->column != column)
		return NULL;
	columns = match_names(keys, (FieldText[]){owner->name, key->name}, 2);
	caller = MemoryContextSwitchTo(keys->scratch);
	alike = names_are_alike(owner->name, key->name) || is_renamed_to(keys, column);
	MemoryContextSwitchTo(caller);
	if (alike)
		return NULL;
	owner->column = columns[0];
	key->column = columns[1];
	return owner->column != column ? owner : key;
}

static void
note_owner(Keys *keys, Key *key)
{
	if (key->column >= 0 && (keys->owners[key->column] == NULL || keys->owners[key->column]->column != key->column))
		keys->owners[key->column] = key;
}

static void
check_observed(const Keys *keys, const Key *key, int64 line)
{
	if (key->column == NAME_AMBIGUOUS)
		names_refuse_ambiguous(keys->request, key->name, line);
	if (is_extra(keys, key))
		refuse_extra(keys, key, line);
}

/* Has a name of the record, other than a repeat of this one, got the column? */
static bool
is_given_to_other(const FieldText *names, const int *columns, int count, int position, int column)
{
	for (int i = 0; column >= 0 && i < count; i++)
	{
		if (columns[i] == column)
			return !fields_are_same(names[i], names[position]);
	}
	return false;
}

/* Match a record's names together, so that of "_id" and "id" the closer wins. */
static void
observe_new_names(Keys *keys, const FieldText *names, int count, int64 line)
{
	const int *columns = match_names(keys, names, count);
	List *fresh = NIL;
	ListCell *cell;

	for (int i = 0; i < count && keys->remembered < MAX_REMEMBERED; i++)
	{
		Key *key = find_key(keys, names[i]);

		if (key == NULL)
			key = remember(keys, names[i], columns[i]);
		else if (columns[i] != key->column && is_given_to_other(names, columns, count, i, key->column))
			key->column = columns[i];
		check_observed(keys, key, line);
		if (!key->observed)
			fresh = lappend(fresh, key);
		key->observed = true;
	}
	foreach(cell, fresh)
	{
		Key *loser = contest_column(keys, lfirst(cell));
		MemoryContext caller = MemoryContextSwitchTo(keys->context);

		keys->observed = lappend(keys->observed, lfirst(cell));
		MemoryContextSwitchTo(caller);
		if (loser != NULL)
			check_observed(keys, loser, line);
		note_owner(keys, lfirst(cell));
	}
	list_free(fresh);
}

void
keys_observe(Keys *keys, const FieldText *names, int count, int64 line)
{
	count = Min(count, CSV_MAX_FIELDS);
	for (int i = 0; i < count && keys->remembered < MAX_REMEMBERED; i++)
	{
		const Key *key = find_key(keys, names[i]);

		if (key == NULL || !key->observed)
		{
			observe_new_names(keys, names, count, line);
			return;
		}
	}
}

List *
keys_describe(const Keys *keys)
{
	FieldText *names = palloc(sizeof(FieldText) * list_length(keys->observed));
	int count = 0;
	List *columns;
	ListCell *cell;

	foreach(cell, keys->observed)
	{
		const Key *key = lfirst(cell);

		if (!key->excused)
			names[count++] = key->name;
	}
	columns = names_derive(keys->matcher, names, count);
	foreach(cell, keys->request->options->fields)
	{
		const FieldPath *field = lfirst(cell);

		if (text_position_in(field->column, columns) < 0)
			columns = lappend(columns, pstrdup(field->column));
	}
	return columns;
}

FormatReader
keys_settle(Keys *keys)
{
	bool any = keys->request->options->fields != NIL;
	ListCell *cell;

	foreach(cell, keys->observed)
		any |= ((const Key *) lfirst(cell))->column >= 0;
	if (!any && keys->observed != NIL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("first records of file \"%s\" name none of the columns", keys->request->input->name),
				errhint("Map their names to columns with \"rename\" or \"fields\", or check the option \"record\"."));
	return (FormatReader){.has_header = true, .nfields = keys->request->columns->natts, .field_of_column = keys->field_of_column};
}

int
keys_column(Keys *keys, FieldText name, SluiceError **error)
{
	Key late = {.name = name};
	Key *key = find_key(keys, name);

	if (key == NULL)
	{
		const Key *loser;

		late.column = *match_names(keys, &name, 1);
		key = &late;

		/* Earlier records have been stored under the other name. */
		loser = contest_column(keys, &late);
		if (loser != NULL && loser != &late)
			ereport(ERROR,
					errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("names \"%s\" and \"%s\" in file \"%s\" match the same column",
						   text_excerpt(loser->name.data, loser->name.length), text_excerpt(name.data, name.length), keys->request->input->name),
					errhint("Map the names to columns with \"rename\"."));
		if (keys->remembered < MAX_REMEMBERED)
		{
			key = remember(keys, name, late.column);
			note_owner(keys, key);
		}
	}

	if (key->column == NAME_AMBIGUOUS)
	{
		*error = error_make(ERRCODE_AMBIGUOUS_COLUMN, "cannot tell which column the name \"%s\" stands for", text_excerpt(name.data, name.length));
		(*error)->hint = "Map it to a column with \"rename\".";
		return -1;
	}
	if (is_extra(keys, key))
	{
		*error = error_make(ERRCODE_UNDEFINED_COLUMN, "name \"%s\" matches no column", text_excerpt(name.data, name.length));
		(*error)->hint = EXTRA_HINT;
	}
	return key->column;
}

void
keys_note_unread(Keys *keys, PathEvidence *path, FieldText unread, int64 line)
{
	path->unread = MemoryContextStrdup(keys->context, text_excerpt(unread.data, unread.length));
	path->line = line;
}

void
keys_check_path(const Keys *keys, const PathEvidence *path)
{
	if (!path->found && path->unread != NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("no record of file \"%s\" has anything at path \"%s\"", keys->request->input->name, path->field->path),
				errdetail("In its place, the record on line " INT64_FORMAT " has \"%s\", which nothing reads.", path->line, path->unread),
				errhint("Correct the path of column \"%s\" in the option \"fields\", or end it with \"?\" if a file may lack it.", path->field->column));
}

/* Only the names that lost their column to a closer one cannot be matched again alone. */
Jsonb *
keys_save(const Keys *keys)
{
	List *unbound = NIL;
	ListCell *cell;

	foreach(cell, keys->observed)
	{
		const Key *key = lfirst(cell);

		if (key->column < 0)
			unbound = lappend(unbound, doc_string(key->name.data));
	}
	return doc_array(unbound);
}

FormatReader
keys_restore(Keys *keys, Jsonb *saved)
{
	ListCell *cell;

	foreach(cell, doc_elements(saved))
	{
		const char *text = doc_text(lfirst(cell));
		FieldText name = field_of_string(text);

		if (find_key(keys, name) == NULL)
			remember(keys, name, -1);
	}
	return (FormatReader){.nfields = keys->request->columns->natts, .field_of_column = keys->field_of_column};
}
