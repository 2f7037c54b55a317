/*
 * direct_string.c
 *	  Direct converters for the string types, boolean and uuid.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "compat.h"
#include "values/ascii.h"
#include "values/direct.h"

static pg_attribute_always_inline Datum
store_string(FieldText text, int padding, DirectState *state)
{
	char *result = state->arena;
	int size = VARHDRSZ + text.length + padding;

	SET_VARSIZE(result, size);
	memcpy(result + VARHDRSZ, text.data, text.length);
	memset(result + VARHDRSZ + text.length, ' ', padding);
	state->arena += INTALIGN(size);
	return PointerGetDatum(result);
}

static pg_attribute_always_inline bool
parse_text(FieldText text, DirectState *state, Datum *value)
{
	*value = store_string(text, 0, state);
	return true;
}

static pg_attribute_always_inline bool
parse_varchar(FieldText text, DirectState *state, Datum *value)
{
	int limit = state->typmod - VARHDRSZ;

	if (limit >= 0 && text.length > limit && pg_mbstrlen_with_len(text.data, text.length) > limit)
		return false;
	return parse_text(text, state, value);
}

static pg_attribute_always_inline bool
parse_bpchar(FieldText text, DirectState *state, Datum *value)
{
	int width = state->typmod - VARHDRSZ;
	int padding = width < 0 ? 0 : width - pg_mbstrlen_with_len(text.data, text.length);

	if (padding < 0)
		return false;
	*value = store_string(text, padding, state);
	return true;
}

static pg_attribute_always_inline bool
parse_boolean(FieldText text, DirectState *state, Datum *value)
{
	uint64 word;
	bool truth;

	if (text.length < 1 || text.length > 5)
		return false;

	/* The usual words cost no branch on which of the two it is. */
	word = load_short_word(text.data, text.length);
	truth = (word == load_word("true\0\0\0")) | (word == 't');
	if (unlikely(!(truth | (word == load_word("false\0\0")) | (word == 'f'))))
	{
		char copy[6] = {0};
		bool parsed;

		memcpy(copy, text.data, text.length);
		if (!parse_bool_with_len(copy, text.length, &parsed))
			return false;
		truth = parsed;
	}
	*value = BoolGetDatum(truth);
	return true;
}

/* One more than a hexadecimal digit's value, or zero.  A table spares a branch that cannot be predicted. */
static const uint8 hex_digits[256] = {['0'] = 1, 2,	 3,	 4,	 5,	 6,			 7,	 8,	 9,	 10, ['A'] = 11,
									  12,		 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};

/* 32 digits, either bare or in groups of 8-4-4-4-12. */
static pg_attribute_always_inline bool
parse_uuid(FieldText text, DirectState *state, Datum *value)
{
	const unsigned char *next = (const unsigned char *) text.data;
	bool grouped = text.length == 2 * UUID_LEN + 4;

	if (!grouped && text.length != 2 * UUID_LEN)
		return false;
	for (int i = 0; i < UUID_LEN; i++, next += 2)
	{
		if (grouped && (i == 4 || i == 6 || i == 8 || i == 10) && *next++ != '-')
			return false;
		if (hex_digits[next[0]] == 0 || hex_digits[next[1]] == 0)
			return false;
		state->arena[i] = (char) ((hex_digits[next[0]] - 1) << 4 | (hex_digits[next[1]] - 1));
	}
	*value = PointerGetDatum(state->arena);
	state->arena += UUID_LEN;
	return true;
}

static pg_attribute_always_inline bool
parse_nothing(FieldText text, DirectState *state, Datum *value)
{
	return false;
}

int
direct_text(DirectColumn *column)
{
	return direct_loop(column, parse_text);
}

int
direct_varchar(DirectColumn *column)
{
	return direct_loop(column, parse_varchar);
}

int
direct_bpchar(DirectColumn *column)
{
	return direct_loop(column, parse_bpchar);
}

int
direct_bool(DirectColumn *column)
{
	return direct_loop(column, parse_boolean);
}

int
direct_uuid(DirectColumn *column)
{
	return direct_loop(column, parse_uuid);
}

int
direct_none(DirectColumn *column)
{
	return direct_loop(column, parse_nothing);
}
