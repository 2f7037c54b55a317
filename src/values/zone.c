/*
 * zone.c
 *	  Respell time zones as people write them: GMT+0100, UTC+02:00, IST.
 *
 * The input functions take any word with a number for a POSIX zone, whose hours
 * count westward, so that GMT+0100 is a hundred hours behind Greenwich.  They
 * also know one meaning of each abbreviation, so that IST is always Israel's.
 * Such a zone is replaced here with a plain offset, or is an error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "values/ascii.h"
#include "values/style.h"

/* This is far more than the input functions take, apart from spaces. */
#define MAX_VALUE_LENGTH 1024

/* An entry of the option "zones". */
typedef struct GivenZone
{
	const char *abbreviation;
	const char *offset;
} GivenZone;

typedef struct SharedAbbreviation
{
	const char *name;
	const char *regions;
	const char *chosen_by; /* the set of timezone_abbreviations that exists to give it a meaning */
} SharedAbbreviation;

/* The abbreviations in PostgreSQL's sets that mean several offsets today. */
static const SharedAbbreviation shared_abbreviations[] = {
	{"ACT", "Acre and central Australia", NULL},
	{"AMST", "the Amazon and Armenia", NULL},
	{"AMT", "the Amazon and Armenia", NULL},
	{"AST", "Atlantic Canada and Arabia", NULL},
	{"BST", "Britain, Bangladesh and Bougainville", NULL},
	{"CCT", "China and the Cocos Islands", NULL},
	{"CDT", "North America and Cuba", NULL},
	{"CST", "North America, China, Cuba and Australia", "Australia"},
	{"EAST", "Easter Island and Australia", "Australia"},
	{"IST", "India, Ireland and Israel", "India"},
	{"NFT", "Newfoundland and Norfolk Island", NULL},
	{"PST", "North America and the Philippines", NULL},
	{"WAST", "West Africa and Western Australia", NULL},
};

/* The state while one date or time is copied to "out". */
typedef struct ZoneScan
{
	const ValueStyle *style;
	bool applied; /* the zone will change the value */
	FieldText text;
	FieldText rest;
	bool has_offset;
	StringInfo out;
} ZoneScan;

ZoneUse
zone_use_of_type(Oid base_type)
{
	Oid inner;

	if (base_type == TIMESTAMPTZOID || base_type == TIMETZOID)
		return ZONE_APPLIED;
	if (base_type == DATEOID || base_type == TIMEOID || base_type == TIMESTAMPOID)
		return ZONE_IGNORED;

	inner = get_element_type(base_type);
	if (!OidIsValid(inner))
		inner = type_is_multirange(base_type) ? get_multirange_range(base_type) : get_range_subtype(base_type);
	return OidIsValid(inner) && zone_use_of_type(getBaseType(inner)) >= ZONE_APPLIED ? ZONE_IN_ELEMENTS : ZONE_NONE;
}

/* Check the option "zones", which may be NULL, and return it as ValueStyle keeps it. */
List *
zones_from_option(Jsonb *option)
{
	const char *hint = "Write it like {\"IST\": \"+05:30\", \"CST\": \"-06:00\"}.";
	List *zones = NIL;
	ListCell *cell;

	if (option == NULL)
		return NIL;
	if (doc_type(option) != jbvObject)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"zones\" must be an object from abbreviations to offsets"), errhint("%s", hint));
	foreach(cell, doc_keys(option))
	{
		GivenZone *zone = palloc(sizeof(GivenZone));
		FieldText name = field_of_string(lfirst(cell));
		char *offset = doc_text(doc_field(option, name.data));
		int seconds;

		if (name.length == 0 || field_span(name, is_letter) < name.length ||
			!is_digit(field_at(field_of_string(offset), 1)) || DecodeTimezone(offset, &seconds) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid entry in option \"zones\": \"%s\": \"%s\"", name.data, offset),
					errhint("%s", hint));
		*zone = (GivenZone){name.data, offset};
		zones = lappend(zones, zone);
	}
	return zones;
}

/* ----------------------------------------------------------- abbreviations */

/* Return roughly when the value's year begins.  A time without a date belongs to the past twelve months. */
static pg_time_t
start_of_year(FieldText text)
{
	for (int i = 0; i < text.length; i++)
	{
		FieldText rest = field_skip(text, i);
		int digits = field_span(rest, is_digit);
		int year;

		/* After a point come fractions of a second, and eight digits are a whole date. */
		if (digits >= 4 && (i == 0 || text.data[i - 1] != '.'))
		{
			field_take_number(&rest, digits <= 6 ? digits : 4, &year);
			return (pg_time_t) (date2j(year, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
		}
		i += digits;
	}
	return timestamptz_to_time_t(GetCurrentTransactionStartTimestamp()) - SECS_PER_YEAR;
}

/* Does TimeZone go by that name in the value's year?  Other years prove nothing: BST was once Alaska's. */
static bool
session_zone_uses(const char *abbreviation, FieldText text, long *seconds_east)
{
	pg_time_t time = start_of_year(text);

	for (int month = 0; month <= MONTHS_PER_YEAR; month++, time += SECS_PER_YEAR / MONTHS_PER_YEAR)
	{
		const struct pg_tm *local = pg_localtime(&time, session_timezone);

		if (local != NULL && strcmp(local->tm_zone, abbreviation) == 0)
		{
			*seconds_east = local->tm_gmtoff;
			return true;
		}
	}
	return false;
}

/* Has timezone_abbreviations been set to choose its meaning?  A set that does not come with PostgreSQL always has. */
static bool
setting_chooses(const SharedAbbreviation *shared)
{
	const char *set = GetConfigOption("timezone_abbreviations", false, false);

	if (shared->chosen_by != NULL && strcmp(set, shared->chosen_by) == 0)
		return true;
	return strcmp(set, "Default") != 0 && strcmp(set, "Australia") != 0 && strcmp(set, "India") != 0;
}

/* An offset must be separated from what precedes it, and the direct converter takes one space. */
static void
begin_offset(ZoneScan *scan)
{
	if (scan->out->len > 0 && scan->out->data[scan->out->len - 1] != ' ')
		appendStringInfoChar(scan->out, ' ');
}

/*
 * Copy an abbreviation, or its offset from the option "zones" or from TimeZone.  Returns an error if it is
 * ambiguous.
 */
static SluiceError *
put_abbreviation(ZoneScan *scan, FieldText word)
{
	ListCell *cell;

	foreach(cell, scan->style->zones)
	{
		const GivenZone *zone = lfirst(cell);

		if (field_equals(word, zone->abbreviation))
		{
			begin_offset(scan);
			appendStringInfoString(scan->out, zone->offset);
			return NULL;
		}
	}
	for (size_t i = 0; scan->applied && i < lengthof(shared_abbreviations); i++)
	{
		const SharedAbbreviation *shared = &shared_abbreviations[i];
		SluiceError *error;
		long east;

		if (!field_equals(word, shared->name))
			continue;
		if (session_zone_uses(shared->name, scan->text, &east))
		{
			begin_offset(scan);
			appendStringInfo(scan->out, "%c%02ld:%02ld", east < 0 ? '-' : '+', labs(east) / SECS_PER_HOUR,
							 labs(east) / SECS_PER_MINUTE % MINS_PER_HOUR);
			if (east % SECS_PER_MINUTE != 0)
				appendStringInfo(scan->out, ":%02ld", labs(east) % SECS_PER_MINUTE);
			return NULL;
		}
		if (setting_chooses(shared))
			break;
		error = error_make(ERRCODE_INVALID_DATETIME_FORMAT, "time zone \"%s\" is ambiguous in \"%s\"", shared->name,
						   text_excerpt(scan->text.data, scan->text.length));
		error->detail = psprintf("It is used in %s.", shared->regions);
		error->hint =
			scan->style->no_options
				? "Set TimeZone to a zone that uses it."
				: "Give its offset in the option \"zones\", as in {\"IST\": \"+05:30\"}, or set TimeZone to a zone that uses it.";
		return error;
	}
	appendBinaryStringInfo(scan->out, word.data, word.length);
	return NULL;
}

/* ------------------------------------------------------------------- words */

static bool
is_name_character(char c)
{
	return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == '/' || c == '_' || c == '.' || c == ':';
}

static bool
has_digit(FieldText text)
{
	for (int i = 0; i < text.length; i++)
	{
		if (is_digit(text.data[i]))
			return true;
	}
	return false;
}

/* Take the sign of an offset, and return it; or return NUL. */
static char
take_offset_sign(FieldText *text)
{
	FieldText rest = *text;
	char sign = field_take(&rest, UTF8_MINUS_SIGN) ? '-' : field_take_any(&rest, "+-");

	if (sign == '\0' || !is_digit(field_at(rest, 0)))
		return '\0';
	*text = rest;
	return sign;
}

/* Return the kind of keyword that the input functions take a word for, such as MONTH; or UNKNOWN_FIELD. */
static int
keyword_type(FieldText word, int *value)
{
	char lower[TOKMAXLEN + 1] = {0};

	for (int i = 0; i < Min(word.length, TOKMAXLEN); i++)
		lower[i] = (char) pg_ascii_tolower(word.data[i]);
	return DecodeSpecial(0, lower, value);
}

/* Is it made like CET, whose last letter means "time"? */
static bool
is_abbreviation(FieldText word)
{
	return word.length >= 3 && field_span(word, is_capital) == word.length && word.data[word.length - 1] == 'T';
}

/* Is it one of the names in the time zone database that have digits? */
static bool
is_numbered_zone(FieldText name)
{
	static const char *const names[] = {"EST5EDT", "CST6CDT", "MST7MDT", "PST8PDT", "GMT0", "UTC0", NULL};

	return field_is_among(name, names) || field_starts_with(name, "Etc/");
}

static SluiceError *
unknown_word_error(const ZoneScan *scan, FieldText word)
{
	return error_make(ERRCODE_INVALID_DATETIME_FORMAT, "cannot tell what \"%s\" means in \"%s\"",
					  text_excerpt(word.data, word.length), text_excerpt(scan->text.data, scan->text.length));
}

/* Move the word at the front of the rest to the output, or the offset that replaces it. */
static SluiceError *
put_word(ZoneScan *scan)
{
	FieldText word = {scan->rest.data, field_span(scan->rest, is_letter)};
	FieldText after = field_skip(scan->rest, word.length);
	FieldText offset = field_skip(after, field_at(after, 0) == ' ');
	char sign = take_offset_sign(&offset);
	int value;
	int type = keyword_type(word, &value);
	FieldText name;

	if (type != UNKNOWN_FIELD)
	{
		/* PostgreSQL 15 lets these replace the date beside them. */
		if (type == RESERV && (value == DTK_EPOCH || value == DTK_LATE) && has_digit(scan->text))
			return unknown_word_error(scan, word);
		appendBinaryStringInfo(scan->out, word.data, word.length);

		/* PM-05 would be a POSIX zone too. */
		if (type != MONTH && type != DOW && sign != '\0' && field_at(after, 0) != ' ')
			begin_offset(scan);
		scan->rest = after;
		return NULL;
	}

	/* No POSIX zone has four digits of hours, but CET-1 and CET+1 are both in use for the same zone. */
	if (sign != '\0' && (field_equals(word, "GMT") || field_equals(word, "UTC") || field_equals(word, "UT") ||
						 (is_abbreviation(word) && field_span(offset, is_digit) == 4)))
	{
		begin_offset(scan);
		appendStringInfoChar(scan->out, sign);
		scan->rest = offset;
		scan->has_offset = true;
		return NULL;
	}

	name = (FieldText){word.data, field_span(scan->rest, is_name_character)};
	scan->rest = field_skip(scan->rest, name.length);
	if (name.length == word.length)
		return put_abbreviation(scan, word);
	if (scan->applied && has_digit(name) && !is_numbered_zone(name))
	{
		SluiceError *error = unknown_word_error(scan, name);

		error->hint = "Write a zone as an offset, such as +01:00 or UTC+1, or by its name.";
		return error;
	}
	appendBinaryStringInfo(scan->out, name.data, name.length);
	return NULL;
}

/* After an offset, JavaScript and mail name the zone in parentheses, and Go adds its abbreviation. */
static bool
only_names_zone(FieldText text)
{
	if (text.data[0] == '(')
		return text.data[text.length - 1] == ')';
	return is_abbreviation(text) || field_equals(text, "UTC");
}

static SluiceError *
put_value(const ValueStyle *style, bool applied, FieldText text, StringInfo out)
{
	ZoneScan scan = {.style = style, .applied = applied, .text = text, .rest = text, .out = out};
	SluiceError *error = NULL;
	bool after_time = false;

	while (scan.rest.length > 0 && error == NULL)
	{
		char c = scan.rest.data[0];

		CHECK_FOR_INTERRUPTS();
		if (c == ' ' && scan.has_offset && scan.rest.length > 1 && only_names_zone(field_skip(scan.rest, 1)))
			break;
		if (is_letter(c))
		{
			error = put_word(&scan);
			continue;
		}
		after_time |= c == ':';
		scan.has_offset |= after_time && (c == '+' || c == '-') && is_digit(field_at(scan.rest, 1));
		appendStringInfoCharMacro(out, c);
		scan.rest = field_skip(scan.rest, 1);
	}
	return error;
}

static bool
is_within_element(char c)
{
	return c != '"' && c != ',';
}

/* Append the text with its zone spelled so that the input function cannot mistake it, or set *error. */
RespellResult
respell_zone(const ValueStyle *style, ZoneUse use, FieldText text, StringInfo out, SluiceError **error)
{
	FieldText rest = field_trim(text);

	text = rest;
	while (rest.length > 0)
	{
		FieldText value = {rest.data,
						   use == ZONE_IN_ELEMENTS ? Max(field_span(rest, is_within_element), 1) : rest.length};

		/* Some words make us search the whole value, which must not take quadratic time. */
		if (value.length > MAX_VALUE_LENGTH)
			*error = error_make(ERRCODE_INVALID_DATETIME_FORMAT, "value \"%s\" is too long for a date or time",
								text_excerpt(value.data, value.length));
		else
			*error = put_value(style, use != ZONE_IGNORED, value, out);
		if (*error != NULL)
			return RESPELL_INVALID;
		rest = field_skip(rest, value.length);
	}
	return fields_are_same(text, (FieldText){out->data, out->len}) ? RESPELL_UNCHANGED : RESPELL_CHANGED;
}
