/*
 * named_values.c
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
#include "core/guard.h"
#include "core/text.h"
#include "formats/text/named_values.h"

/* Names may be data, so only so many bytes of them are remembered. */
#define MAX_REMEMBERED ((Size) 4 * 1024 * 1024)

#define EXTRA_HINT "Map it to a column with \"rename\" or \"fields\", or set \"extra_columns\" to \"ignore\"."

/* In place of an inner name that claims a column: a name matches it in full, or several short names do. */
#define CLAIM_TAKEN ""
#define CLAIM_CONTESTED "?"

typedef struct Key
{
	FieldText name; /* terminated */
	int column;		/* or -1 */
	bool excused;
	bool taken_whole; /* by a path */
	bool observed;

	/* For an inner name: as it was when it first needed a column, and where. */
	InnerName inner;
	int64 line;
	bool reported; /* as left out */
} Key;

struct Keys
{
	const TextRequest *request;
	MemoryContext context;
	MemoryContext scratch;
	NameMatcher *matcher;
	HTAB *known;
	Size remembered;
	List *observed; /* of Key, in the file's order */
	bool *has_path; /* for each column */
	Key **owners;	/* for each column, the first name that has it; or NULL */
	int *field_of_column;

	/* For each column, the one inner name that may take it by its short name; NULL for any. */
	const char **claims;
	bool fills_every_column;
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
keys_create(const TextRequest *request)
{
	Keys *keys = palloc0(sizeof(Keys));
	HASHCTL control = {.keysize = sizeof(FieldText),
					   .entrysize = sizeof(Key),
					   .hash = hash_name,
					   .match = compare_names,
					   .hcxt = CurrentMemoryContext};
	TupleDesc columns = request->columns;
	ListCell *cell;

	keys->request = request;
	keys->context = CurrentMemoryContext;
	keys->scratch = AllocSetContextCreate(CurrentMemoryContext, "sluice keys", ALLOCSET_DEFAULT_SIZES);
	keys->matcher = names_create_matcher(columns, request->scan->renames);
	keys->known = hash_create("sluice keys", 64, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	if (columns == NULL)
		return keys;

	keys->has_path = palloc0(sizeof(bool) * columns->natts);
	keys->owners = palloc0(sizeof(Key *) * columns->natts);
	keys->claims = palloc0(sizeof(char *) * columns->natts);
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

/* The column for the rest of a value, where a path's column has taken its name. */
static char *
name_of_rest(const char *name)
{
	return psprintf("%s_rest", name);
}

void
keys_excuse(Keys *keys, const char *name, bool whole)
{
	FieldText text = field_of_string(name);
	FieldText rest = field_of_string(name_of_rest(name));
	Key *key = find_key(keys, text);

	if (key == NULL)
		key = remember(keys, text, *match_names(keys, &text, 1));
	if (key->column < 0 && !whole)
		key->column = *match_names(keys, &rest, 1);
	key->excused = true;
	key->taken_whole |= whole;
}

bool
keys_is_entered(const Keys *keys, FieldText name)
{
	const Key *key = find_key(keys, name);

	return key != NULL && key->excused && !key->taken_whole;
}

static bool
is_extra(const Keys *keys, const Key *key)
{
	return key->column < 0 && !key->excused && keys->request->columns != NULL &&
		   !keys->request->options->ignore_extra_columns;
}

static void
refuse_extra(const Keys *keys, const Key *key, int64 line)
{
	const TextRequest *request = keys->request;
	const char *name = text_excerpt(key->name.data, key->name.length);
	ListCell *cell;

	foreach(cell, request->scan->withheld)
	{
		const SluiceError *why = lfirst(cell);

		if (pg_strcasecmp(why->column_name, name) == 0)
			ereport(
				ERROR, errcode(why->sqlerrcode), errmsg("%s", why->message),
				errdetail("The record on line " INT64_FORMAT " of file \"%s\" names it.", line, request->input->name),
				errhint("Leave it out, or set \"extra_columns\" to \"ignore\"."));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("record on line " INT64_FORMAT " of file \"%s\" has a name that matches no column: \"%s\"", line,
				   request->input->name, name),
			errhint(EXTRA_HINT));
}

/* The user may map any number of names to one column. */
static bool
is_renamed_to(const Keys *keys, int column)
{
	ListCell *cell;

	foreach(cell, keys->request->scan->renames)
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
		report_ambiguous_name(keys->request, key->name, line);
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

/* The key of a name that comes alone.  It is *spare if no more can be remembered. */
static Key *
require_key(Keys *keys, FieldText name, Key *spare)
{
	Key *key = find_key(keys, name);
	const Key *loser;

	if (key != NULL)
		return key;
	*spare = (Key){.name = name, .column = *match_names(keys, &name, 1)};

	/* Earlier records have been stored under the other name. */
	loser = contest_column(keys, spare);
	if (loser != NULL && loser != spare)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("names \"%s\" and \"%s\" in file \"%s\" match the same column",
					   text_excerpt(loser->name.data, loser->name.length), text_excerpt(name.data, name.length),
					   keys->request->input->name),
				errhint("Map the names to columns with \"rename\"."));
	if (keys->remembered >= MAX_REMEMBERED)
		return spare;
	key = remember(keys, name, spare->column);
	note_owner(keys, key);
	return key;
}

void
keys_observe_inner(Keys *keys, const InnerName *inner, int64 line)
{
	Key spare;
	Key *key = require_key(keys, inner->name, &spare);
	MemoryContext caller;

	if (key == &spare)
		return;
	caller = MemoryContextSwitchTo(keys->context);
	if (!key->observed)
		keys->observed = lappend(keys->observed, key);
	key->observed = true;
	if (inner->required && !key->inner.required)
	{
		key->inner = (InnerName){.name = key->name, .required = true, .is_remark = inner->is_remark};
		if (inner->short_name.data != NULL)
			key->inner.short_name = field_of_string(pnstrdup(inner->short_name.data, inner->short_name.length));
		key->line = line;
	}
	MemoryContextSwitchTo(caller);
}

static int
column_of_short_name(Keys *keys, const InnerName *inner)
{
	return inner->short_name.data != NULL ? keys_find_column(keys, inner->short_name) : -1;
}

static bool
is_every_column_claimed(const Keys *keys)
{
	for (int column = 0; column < keys->request->columns->natts; column++)
	{
		if (!keys->has_path[column] &&
			(keys->claims[column] == NULL || strcmp(keys->claims[column], CLAIM_CONTESTED) == 0))
			return false;
	}
	return true;
}

/* Note who wants each column, and raise an error for an inner name that is left without one. */
static void
settle_inner_names(Keys *keys)
{
	ListCell *cell;

	foreach(cell, keys->observed)
	{
		const Key *key = lfirst(cell);
		int column = key->column >= 0 ? key->column : column_of_short_name(keys, &key->inner);

		if (key->column >= 0)
			keys->claims[column] = CLAIM_TAKEN;
		else if (column >= 0 && keys->claims[column] == NULL)
			keys->claims[column] = key->name.data;
		else if (column >= 0 && strcmp(keys->claims[column], CLAIM_TAKEN) != 0)
			keys->claims[column] = CLAIM_CONTESTED;
	}
	keys->fills_every_column = is_every_column_claimed(keys);
	foreach(cell, keys->observed)
	{
		Key *key = lfirst(cell);
		SluiceError *error = NULL;

		if (key->inner.required)
			key->column = keys_inner_column(keys, &key->inner, &error);
		if (error != NULL)
			refuse_extra(keys, key, key->line);
	}
}

static bool
is_column_of_path(const Keys *keys, const char *name)
{
	ListCell *cell;

	foreach(cell, keys->request->options->fields)
	{
		if (strcmp(((const FieldPath *) lfirst(cell))->column, name) == 0)
			return true;
	}
	return false;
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

		if (!key->taken_whole)
			names[count++] = key->name;
	}
	columns = names_derive(keys->matcher, names, count);
	foreach(cell, columns)
	{
		if (keys_is_entered(keys, names[foreach_current_index(cell)]) && is_column_of_path(keys, lfirst(cell)))
			lfirst(cell) = name_of_rest(lfirst(cell));
	}
	foreach(cell, keys->request->options->fields)
	{
		const FieldPath *field = lfirst(cell);

		if (text_position_in(field->column, columns) < 0)
			columns = lappend(columns, pstrdup(field->column));
	}
	return columns;
}

TextParser
keys_settle(Keys *keys)
{
	bool any = keys->request->options->fields != NIL;
	Bitmapset *unnamed = NULL;
	ListCell *cell;

	settle_inner_names(keys);
	foreach(cell, keys->observed)
		any |= ((const Key *) lfirst(cell))->column >= 0;
	if (!any && keys->observed != NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("first records of file \"%s\" name none of the columns", keys->request->input->name),
				errhint("Map their names to columns with \"rename\" or \"fields\", or check the option \"record\"."));

	for (int column = 0; column < keys->request->columns->natts; column++)
	{
		if (keys->claims[column] == NULL)
			unnamed = bms_add_member(unnamed, column);
	}
	return (TextParser){.has_header = true,
						.nfields = keys->request->columns->natts,
						.field_of_column = keys->field_of_column,
						.unnamed = unnamed};
}

int
keys_find_column(Keys *keys, FieldText name)
{
	Key spare;
	int column = require_key(keys, name, &spare)->column;

	return Max(column, -1);
}

int
keys_column(Keys *keys, FieldText name, SluiceError **error)
{
	Key spare;
	const Key *key = require_key(keys, name, &spare);

	if (key->column == NAME_AMBIGUOUS)
	{
		*error = error_make(ERRCODE_AMBIGUOUS_COLUMN, "cannot tell which column the name \"%s\" stands for",
							text_excerpt(name.data, name.length));
		(*error)->hint = "Map it to a column with \"rename\".";
		return -1;
	}
	if (is_extra(keys, key))
	{
		*error =
			error_make(ERRCODE_UNDEFINED_COLUMN, "name \"%s\" matches no column", text_excerpt(name.data, name.length));
		(*error)->hint = EXTRA_HINT;
	}
	else if (key->column < 0 && !key->excused)
		note_ignored_name(keys->request, name);
	return key->column;
}

int
keys_inner_column(Keys *keys, const InnerName *inner, SluiceError **error)
{
	int column = keys_find_column(keys, inner->name);
	Key *key;

	if (column >= 0 || !inner->required)
		return column;
	column = column_of_short_name(keys, inner);
	if (column >= 0 &&
		(keys->claims[column] == NULL || fields_are_same(field_of_string(keys->claims[column]), inner->name)))
		return column;
	if (!inner->is_remark || !keys->fills_every_column || keys->request->options->strict)
		return keys_column(keys, inner->name, error);

	key = find_key(keys, inner->name);
	if (key != NULL && !key->reported && is_extra(keys, key))
	{
		key->reported = true;
		ereport(NOTICE,
				errmsg("\"%s\" in file \"%s\" is not loaded, because it has no column",
					   text_excerpt(key->name.data, key->name.length), keys->request->input->name),
				errhint("Add a column for it, or set \"extra_columns\" to \"ignore\"."));
	}
	return -1;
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
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("no record of file \"%s\" has anything at path \"%s\"", keys->request->input->name,
				   path->field->path),
			errdetail("In its place, the record on line " INT64_FORMAT " has \"%s\", which nothing reads.", path->line,
					  path->unread),
			errhint(
				"Correct the path of column \"%s\" in the option \"fields\", or end it with \"?\" if a file may lack it.",
				path->field->column));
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

TextParser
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
	return (TextParser){.nfields = keys->request->columns->natts, .field_of_column = keys->field_of_column};
}

Jsonb *
keys_save_claims(const Keys *keys)
{
	TupleDesc columns = keys->request->columns;
	List *claims = NIL;

	for (int column = 0; column < columns->natts; column++)
	{
		if (keys->claims[column] != NULL)
			claims = lappend(claims, doc_array(list_make2(doc_string(column_name(columns, column)),
														  doc_string(keys->claims[column]))));
	}
	return doc_array(claims);
}

void
keys_restore_claims(Keys *keys, Jsonb *saved)
{
	ListCell *cell;

	foreach(cell, doc_elements(saved))
	{
		List *claim = doc_elements(lfirst(cell));
		int column = columns_find(keys->request->columns, doc_text(linitial(claim)));

		if (column >= 0)
			keys->claims[column] = doc_text(lsecond(claim));
	}
	keys->fills_every_column = is_every_column_claimed(keys);
}
