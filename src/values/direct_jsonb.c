/*
 * direct_jsonb.c
 *	  Convert a JSON text to jsonb without its input function.
 *
 * Like every direct converter, this gives the very bytes that the input function
 * would, or declines.  It declines what is invalid, large or deep, and also
 * repeated keys, exponents and \u escapes.  utils/jsonb.h describes the format.
 *
 * A container begins with an entry for each of its members, and an object's keys
 * are sorted.  So the text is first parsed into a tree, which is then written.
 */
#include "postgres.h"

#include "utils/jsonb.h"

#include "compat.h"
#include "values/ascii.h"
#include "values/direct.h"

#define MAX_NODES 1024
#define MAX_DEPTH 32

typedef struct JsonNode
{
	JEntry kind;			/* such as JENTRY_ISSTRING */
	uint32 header;			/* a container's flags and count */
	FieldText text;			/* of a number, or of a string without its escapes */
	struct JsonNode *first; /* a container's first element or key, or a key's value */
	struct JsonNode *next;	/* the next element or key */
} JsonNode;

typedef struct JsonTree
{
	FieldText rest;
	int nnodes;
	int nunescaped;
	JsonNode nodes[MAX_NODES];
	char unescaped[MAX_NESTED_LENGTH];
} JsonTree;

typedef struct JsonbBuffer
{
	char *next;
	const char *limit;
} JsonbBuffer;

/* ----------------------------------------------------------------- parsing */

static JsonNode *parse_value(JsonTree *tree, int depth);

/* Skip white space, and return the next character, or NUL at the end. */
static inline char
peek(JsonTree *tree)
{
	char c;

	while ((c = field_at(tree->rest, 0)) == ' ' || c == '\t' || is_line_break(c))
		tree->rest = field_skip(tree->rest, 1);
	return c;
}

static inline bool
take(JsonTree *tree, char c)
{
	if (peek(tree) != c)
		return false;
	tree->rest = field_skip(tree->rest, 1);
	return true;
}

static inline bool
take_word(JsonTree *tree, const char *word)
{
	int length = (int) strlen(word);

	if (tree->rest.length < length || memcmp(tree->rest.data, word, length) != 0)
		return false;
	tree->rest = field_skip(tree->rest, length);
	return true;
}

static inline bool
stands_for_itself(char c)
{
	return c != '"' && c != '\\' && (unsigned char) c >= ' ';
}

/* Parse a string that has escapes, from just after its opening quote. */
static bool
parse_escaped_string(JsonTree *tree, FieldText *result)
{
	static const char escapes[] = "\"\\/bfnrt";
	static const char meanings[] = "\"\\/\b\f\n\r\t";
	char *start = tree->unescaped + tree->nunescaped;
	int length = 0;

	for (;;)
	{
		char c = field_at(tree->rest, 0);

		if (stands_for_itself(c))
			tree->rest = field_skip(tree->rest, 1);
		else if (field_take_any(&tree->rest, "\""))
			break;
		else if (field_take_any(&tree->rest, "\\") && (c = field_take_any(&tree->rest, escapes)) != '\0')
			c = meanings[strchr(escapes, c) - escapes];
		else
			return false;
		start[length++] = c;
	}
	tree->nunescaped += length;
	*result = (FieldText){start, length};
	return true;
}

static inline bool
parse_string(JsonTree *tree, FieldText *result)
{
	*result = (FieldText){tree->rest.data, field_span(tree->rest, stands_for_itself)};
	if (field_at(tree->rest, result->length) != '"')
		return parse_escaped_string(tree, result);
	tree->rest = field_skip(tree->rest, result->length + 1);
	return true;
}

/* JSON wants digits on both sides of a point, and allows no leading zero. */
static inline bool
parse_number(JsonTree *tree, FieldText *result)
{
	FieldText rest = field_skip(tree->rest, field_at(tree->rest, 0) == '-');
	int digits = field_span(rest, is_digit);

	if (digits == 0 || (digits > 1 && rest.data[0] == '0'))
		return false;
	rest = field_skip(rest, digits);
	if (field_at(rest, 0) == '.')
	{
		digits = field_span(field_skip(rest, 1), is_digit);
		if (digits == 0)
			return false;
		rest = field_skip(rest, digits + 1);
	}
	*result = (FieldText){tree->rest.data, tree->rest.length - rest.length};
	tree->rest = rest;
	return true;
}

static bool
parse_elements(JsonTree *tree, JsonNode *array, int depth)
{
	JsonNode **link = &array->first;

	array->header = JB_FARRAY;
	if (take(tree, ']'))
		return true;
	do
	{
		if ((*link = parse_value(tree, depth)) == NULL)
			return false;
		link = &(*link)->next;
		array->header++;
	} while (take(tree, ','));
	return take(tree, ']');
}

/* Keys are ordered by their length, and then by their bytes. */
static inline int
compare_keys(FieldText a, FieldText b)
{
	return a.length != b.length ? a.length - b.length : memcmp(a.data, b.data, a.length);
}

static bool
parse_members(JsonTree *tree, JsonNode *object, int depth)
{
	object->header = JB_FOBJECT;
	if (take(tree, '}'))
		return true;
	do
	{
		JsonNode *key = peek(tree) == '"' ? parse_value(tree, depth) : NULL;
		JsonNode **link = &object->first;
		int order = 1;

		if (key == NULL || !take(tree, ':') || (key->first = parse_value(tree, depth)) == NULL)
			return false;
		while (*link != NULL && (order = compare_keys(key->text, (*link)->text)) > 0)
			link = &(*link)->next;
		if (order == 0)
			return false;
		key->next = *link;
		*link = key;
		object->header++;
	} while (take(tree, ','));
	return take(tree, '}');
}

/* Returns NULL to decline the text. */
static JsonNode *
parse_value(JsonTree *tree, int depth)
{
	char first = peek(tree);
	JsonNode *node;
	bool parsed;

	if (tree->nnodes == MAX_NODES || depth == MAX_DEPTH)
		return NULL;
	node = &tree->nodes[tree->nnodes++];
	*node = (JsonNode){0};
	switch (first)
	{
		case '"':
			node->kind = JENTRY_ISSTRING;
			parsed = take(tree, '"') && parse_string(tree, &node->text);
			break;
		case '[':
			node->kind = JENTRY_ISCONTAINER;
			parsed = take(tree, '[') && parse_elements(tree, node, depth + 1);
			break;
		case '{':
			node->kind = JENTRY_ISCONTAINER;
			parsed = take(tree, '{') && parse_members(tree, node, depth + 1);
			break;
		case 't':
			node->kind = JENTRY_ISBOOL_TRUE;
			parsed = take_word(tree, "true");
			break;
		case 'f':
			node->kind = JENTRY_ISBOOL_FALSE;
			parsed = take_word(tree, "false");
			break;
		case 'n':
			node->kind = JENTRY_ISNULL;
			parsed = take_word(tree, "null");
			break;
		default:
			node->kind = JENTRY_ISNUMERIC;
			parsed = parse_number(tree, &node->text);
			break;
	}
	return parsed ? node : NULL;
}

/* ----------------------------------------------------------------- writing */

static bool write_container(JsonbBuffer *out, const JsonNode *container);

/* Pad with zeros for a numeric or a container.  Returns false unless there is room for that many bytes. */
static inline bool
align_for(JsonbBuffer *out, int size)
{
	if (out->limit - out->next < size + ALIGNOF_INT)
		return false;
	memset(out->next, 0, ALIGNOF_INT);
	out->next = (char *) INTALIGN(out->next);
	return true;
}

static inline bool
write_node(JsonbBuffer *out, const JsonNode *node)
{
	if (node->kind == JENTRY_ISCONTAINER)
		return write_container(out, node);
	if (node->kind == JENTRY_ISSTRING)
	{
		if (out->limit - out->next < node->text.length)
			return false;
		memcpy(out->next, node->text.data, node->text.length);
		out->next += node->text.length;
	}
	else if (node->kind == JENTRY_ISNUMERIC)
	{
		Datum number;

		if (!align_for(out, DIRECT_NUMERIC_ROOM) ||
			!direct_parse_numeric(node->text, &(DirectState){.typmod = -1, .decimal_mark = '.', .arena = out->next},
								  &number))
			return false;
		out->next += VARSIZE(DatumGetPointer(number));
	}
	return true;
}

/* An object has entries for all its keys, and then for all their values. */
static bool
write_container(JsonbBuffer *out, const JsonNode *container)
{
	int npasses = (container->header & JB_FOBJECT) ? 2 : 1;
	int size = (int) (sizeof(uint32) + sizeof(JEntry) * npasses * (container->header & JB_CMASK));
	JsonbContainer *result;
	const char *data;
	int index = 0;

	if (!align_for(out, size))
		return false;
	result = (JsonbContainer *) out->next;
	result->header = container->header;
	data = out->next += size;
	for (int pass = 0; pass < npasses; pass++)
	{
		for (const JsonNode *member = container->first; member != NULL; member = member->next, index++)
		{
			const JsonNode *node = pass == 0 ? member : member->first;
			const char *start = out->next;

			if (!write_node(out, node))
				return false;
			result->children[index] =
				node->kind | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | (out->next - data) : out->next - start);
		}
	}
	return true;
}

/* The arena must have nested_room() for the text. */
bool
direct_parse_jsonb(FieldText text, DirectState *state, Datum *value)
{
	JsonTree tree;
	JsonbBuffer out = {state->arena + VARHDRSZ, state->arena + nested_room(text) - ALIGNOF_INT};
	JsonNode *root;
	JsonNode wrapper;

	if (text.length > MAX_NESTED_LENGTH)
		return false;
	tree.rest = text;
	tree.nnodes = tree.nunescaped = 0;
	root = parse_value(&tree, 0);
	(void) peek(&tree);
	if (root == NULL || tree.rest.length > 0)
		return false;

	/* A lone scalar is stored as an array of one. */
	wrapper = (JsonNode){.header = JB_FARRAY | JB_FSCALAR | 1, .first = root};
	if (!write_container(&out, root->kind == JENTRY_ISCONTAINER ? root : &wrapper))
		return false;
	SET_VARSIZE(state->arena, out.next - state->arena);
	*value = PointerGetDatum(state->arena);
	state->arena = (char *) INTALIGN(out.next);
	return true;
}
