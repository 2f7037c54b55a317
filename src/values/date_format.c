/*
 * date_format.c
 *	  Read and print dates by a template such as DD.MM.YYYY HH24:MI.
 *
 * The patterns are to_timestamp()'s, but that function forgives too much: it
 * ignores text left over, and takes 26 for the year 26 where YYYY is asked for.
 * Nor does to_char() print them as they are read, so reading and printing share one template.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datetime.h"

#include "values/ascii.h"
#include "values/date_format.h"

typedef enum DatePart
{
	PART_YEAR,
	PART_MONTH,
	PART_DAY,
	PART_HOUR,
	PART_MINUTE,
	PART_SECOND,
	PART_FRACTION,
	PART_MERIDIEM,
	PART_ZONE,
	PART_WEEKDAY,
	PART_LITERAL,
} DatePart;

typedef struct DateFormatItem
{
	const char *pattern;
	DatePart part;
	int min_digits;
	int max_digits; /* 0 for a word */
	char literal;

	/* For printing. */
	const char *spelling; /* in the template, whose case a word follows */
	bool unpadded;		  /* after FM */
} DateFormatItem;

/* A pattern comes before those that it begins with. */
static const DateFormatItem patterns[] = {
	{"YYYY", PART_YEAR, 4, 4, 0, NULL, false},	 {"YY", PART_YEAR, 2, 2, 0, NULL, false},
	{"MONTH", PART_MONTH, 0, 0, 0, NULL, false}, {"MON", PART_MONTH, 0, 0, 0, NULL, false},
	{"MM", PART_MONTH, 1, 2, 0, NULL, false},	 {"DD", PART_DAY, 1, 2, 0, NULL, false},
	{"DAY", PART_WEEKDAY, 0, 0, 0, NULL, false}, {"DY", PART_WEEKDAY, 0, 0, 0, NULL, false},
	{"HH24", PART_HOUR, 1, 2, 0, NULL, false},	 {"HH12", PART_HOUR, 1, 2, 0, NULL, false},
	{"HH", PART_HOUR, 1, 2, 0, NULL, false},	 {"MI", PART_MINUTE, 1, 2, 0, NULL, false},
	{"SS", PART_SECOND, 1, 2, 0, NULL, false},	 {"MS", PART_FRACTION, 1, 3, 0, NULL, false},
	{"US", PART_FRACTION, 1, 6, 0, NULL, false}, {"AM", PART_MERIDIEM, 0, 0, 0, NULL, false},
	{"PM", PART_MERIDIEM, 0, 0, 0, NULL, false}, {"TZH:TZM", PART_ZONE, 0, 0, 0, NULL, false},
	{"TZHTZM", PART_ZONE, 0, 0, 0, NULL, false}, {"TZH", PART_ZONE, 0, 0, 0, NULL, false},
	{"TZ", PART_ZONE, 0, 0, 0, NULL, false},	 {"OF", PART_ZONE, 0, 0, 0, NULL, false},
};

/* What a value has given for each part. */
typedef struct DateMatch
{
	int numbers[PART_LITERAL];
	FieldText texts[PART_LITERAL];
} DateMatch;

/* Is there such a day in the calendar? */
bool
date_exists(int year, int month, int day)
{
	return year >= 1 && month >= 1 && month <= MONTHS_PER_YEAR && day >= 1 && day <= day_tab[isleap(year)][month - 1];
}

static int
take_name(FieldText *text, const char *const *names, int count)
{
	int length = field_span(*text, is_letter);

	for (int i = 0; length >= 3 && i < count; i++)
	{
		if (pg_strncasecmp(text->data, names[i], length) == 0)
		{
			*text = field_skip(*text, length);
			return i + 1;
		}
	}
	return 0;
}

static const char *const month_names[] = {"January", "February", "March",	  "April",	 "May",		 "June",
										  "July",	 "August",	 "September", "October", "November", "December"};
static const char *const weekday_names[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
											"Friday", "Saturday", "Sunday"};

/* Take an English name, or three letters or more of one.  A month gives 1 to 12; failure gives 0. */
int
take_month_name(FieldText *text)
{
	return take_name(text, month_names, lengthof(month_names));
}

int
take_weekday_name(FieldText *text)
{
	return take_name(text, weekday_names, lengthof(weekday_names));
}

/* Append a number of at most six digits, and a separator unless it is NUL. */
static void
append_padded(StringInfo out, int number, int width, char separator)
{
	char digits[8];

	appendBinaryStringInfo(out, digits, pg_ultostr_zeropad(digits, number, width) - digits);
	if (separator != '\0')
		appendStringInfoCharMacro(out, separator);
}

static inline void
put_two_digits(char *to, unsigned number)
{
	to[0] = (char) ('0' + number / 10);
	to[1] = (char) ('0' + number % 10);
}

/* Append a day that exists, and whose year has at most four digits. */
void
append_iso_day(StringInfo out, CalendarDay day)
{
	static const char pattern[] = "0000-00-00";
	char *to;

	Assert(day.year <= 9999 && date_exists(day.year, day.month, day.day));
	if (out->maxlen - out->len < (int) sizeof(pattern))
		enlargeStringInfo(out, sizeof(pattern));
	to = memcpy(out->data + out->len, pattern, sizeof(pattern));
	put_two_digits(to, day.year / 100);
	put_two_digits(to + 2, day.year % 100);
	put_two_digits(to + 5, day.month);
	put_two_digits(to + 8, day.day);
	out->len += sizeof(pattern) - 1;
}

/* Append what follows a date, if it could be a time: nothing, or something set apart from it. */
bool
append_time_of_day(StringInfo out, FieldText rest)
{
	if (rest.length == 0)
		return true;
	if (!field_take_any(&rest, " ,T"))
		return false;
	rest = field_trim(rest);
	appendStringInfoChar(out, ' ');
	appendBinaryStringInfo(out, rest.data, rest.length);
	return true;
}

static void
report_invalid_format(const char *text, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for option \"date_format\": \"%s\"", text), errdetail_internal("%s", detail),
		errhint(
			"Use the patterns YYYY, YY, MM, Mon, Month, DD, Dy, Day, HH24, HH12, MI, SS, MS, US, AM, TZ and OF, and put other letters in double quotes."));
}

static bool
take_pattern(FieldText *rest, DateFormatItem *item)
{
	bool unpadded = field_take(rest, "FM");
	const char *spelling = rest->data;

	for (size_t i = 0; i < lengthof(patterns); i++)
	{
		if (field_take(rest, patterns[i].pattern))
		{
			*item = patterns[i];
			item->spelling = spelling;
			item->unpadded = unpadded;
			return true;
		}
	}
	return false;
}

/* Check the parts, and insist on every digit where only their number tells two parts apart. */
static void
finish_format(DateFormat *format)
{
	bool seen[PART_LITERAL] = {0};

	for (int i = 0; i < format->nitems; i++)
	{
		DateFormatItem *item = &format->items[i];

		if (item->part == PART_LITERAL)
			continue;
		if (seen[item->part])
			report_invalid_format(format->text, psprintf("Pattern \"%s\" repeats an earlier part.", item->pattern));
		seen[item->part] = true;
		if (item->part == PART_DAY && seen[PART_YEAR] && !seen[PART_MONTH])
			format->hides_iso = true;
		if ((item->part == PART_MINUTE || item->part == PART_SECOND) && format->items[0].part == PART_YEAR &&
			!seen[item->part - 1])
			format->hides_iso = true;
		if (i > 0 && item[-1].max_digits > 0 && item->max_digits > 0)
		{
			item[-1].min_digits = item[-1].max_digits;
			item->min_digits = item->max_digits;
		}
	}
	if (!seen[PART_YEAR] || !seen[PART_MONTH])
		report_invalid_format(format->text, "A format needs a year and a month.");
	for (DatePart part = PART_MINUTE; part <= PART_MERIDIEM; part++)
	{
		if (seen[part] && !seen[part == PART_MERIDIEM ? PART_HOUR : part - 1])
			report_invalid_format(format->text, "A time needs its larger parts: the hour, then minutes, then seconds.");
	}
	format->has_day = seen[PART_DAY];
	format->has_hour = seen[PART_HOUR];
	format->has_meridiem = seen[PART_MERIDIEM];
	format->has_zone = seen[PART_ZONE];
}

/* Parse a template, or raise an error for one that is not valid. */
DateFormat *
date_format_compile(const char *text)
{
	DateFormat *format = palloc0(sizeof(DateFormat));
	FieldText rest = field_trim(field_of_string(text));
	bool quoted = false;

	format->text = text;
	format->items = palloc(rest.length * sizeof(DateFormatItem));
	while (rest.length > 0)
	{
		char c;

		if (!quoted && take_pattern(&rest, &format->items[format->nitems]))
		{
			format->nitems++;
			continue;
		}
		c = field_at(rest, 0);
		if (c == '\0' || (!quoted && is_letter(c) && c != 'T'))
			report_invalid_format(text, psprintf("There is no pattern at \"%.*s\".", rest.length, rest.data));
		if (c == '"')
			quoted = !quoted;
		else
			format->items[format->nitems++] = (DateFormatItem){.part = PART_LITERAL, .literal = c};
		rest = field_skip(rest, 1);
	}
	finish_format(format);
	return format;
}

static bool
is_zone_character(char c)
{
	return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == ':' || c == '/' || c == '_';
}

static bool
take_item(const DateFormatItem *item, FieldText *text, int *number)
{
	if (item->max_digits > 0)
	{
		int digits = field_take_number(text, item->max_digits, number);

		if (item->part == PART_YEAR && digits == 2)
			*number = year_in_full(*number);
		return digits >= item->min_digits;
	}

	switch (item->part)
	{
		case PART_MONTH:
			*number = take_month_name(text);
			return *number != 0;
		case PART_WEEKDAY:
			return take_weekday_name(text) != 0;
		case PART_MERIDIEM:
			return field_take(text, "AM") || field_take(text, "PM");
		default:
			/* A zone, which the input function checks. */
			*number = is_digit(field_at(*text, 0)) ? 0 : field_span(*text, is_zone_character);
			*text = field_skip(*text, *number);
			return *number > 0;
	}
}

/* A space matches any number of them, since formats pad names and days with spaces. */
static bool
take_literal(char literal, FieldText *text)
{
	int length = literal == ' ' ? field_span(*text, is_space) : field_at(*text, 0) == literal;

	*text = field_skip(*text, length);
	return length > 0;
}

static void
append_given(StringInfo out, char separator, FieldText text)
{
	if (text.length == 0)
		return;
	appendStringInfoChar(out, separator);
	appendBinaryStringInfo(out, text.data, text.length);
}

/* Match a value against the template, and leave what follows it in "rest". */
static bool
match_items(const DateFormat *format, FieldText text, DateMatch *match, FieldText *rest)
{
	*match = (DateMatch){.numbers[PART_DAY] = 1};
	text = field_trim(text);
	for (int i = 0; i < format->nitems; i++)
	{
		const DateFormatItem *item = &format->items[i];
		const char *start = text.data;

		if (item->part == PART_LITERAL)
		{
			/* One format serves a file's dates and its timestamps. */
			if (text.length == 0 && i + 1 < format->nitems && item[1].part == PART_HOUR)
				break;
			if (item->literal == ' ' && i > 0 && item[-1].literal == ' ')
				continue;
			if (!take_literal(item->literal, &text))
				return false;
			continue;
		}
		if (!take_item(item, &text, &match->numbers[item->part]))
			return false;
		match->texts[item->part] = (FieldText){start, text.data - start};
	}
	*rest = text;
	return true;
}

/* Append the ISO spelling, if the text fits and names a day that exists. */
bool
date_format_apply(const DateFormat *format, FieldText text, StringInfo out)
{
	DateMatch match;
	CalendarDay day;

	if (!match_items(format, text, &match, &text))
		return false;
	day = (CalendarDay){match.numbers[PART_YEAR], match.numbers[PART_MONTH], match.numbers[PART_DAY]};
	if (!date_exists(day.year, day.month, day.day))
		return false;
	append_iso_day(out, day);
	if (match.texts[PART_HOUR].length > 0)
	{
		appendStringInfoChar(out, ' ');
		append_padded(out, match.numbers[PART_HOUR], 2, ':');
		append_padded(out, match.numbers[PART_MINUTE], 2, ':');
		append_padded(out, match.numbers[PART_SECOND], 2, '\0');
		append_given(out, '.', match.texts[PART_FRACTION]);
		append_given(out, ' ', match.texts[PART_MERIDIEM]);
	}
	append_given(out, ' ', match.texts[PART_ZONE]);
	return match.texts[PART_HOUR].length > 0 ? text.length == 0 : append_time_of_day(out, text);
}

/* ---------------------------------------------------------------- printing */

/* As in to_char(), MON gives JAN, Mon gives Jan and mon gives jan. */
static void
print_word(const DateFormatItem *item, const char *word, StringInfo out)
{
	bool in_full = strcmp(item->pattern, "MONTH") == 0 || strcmp(item->pattern, "DAY") == 0;

	for (int i = 0; word[i] != '\0' && (in_full || i < 3); i++)
	{
		bool upper = item->spelling[0] == item->pattern[0] && (i == 0 || item->spelling[1] == item->pattern[1]);

		appendStringInfoChar(out, (char) (upper ? pg_ascii_toupper(word[i]) : pg_ascii_tolower(word[i])));
	}
}

/* A zone is always printed as its whole offset, since an abbreviation such as IST can mean several. */
static void
print_zone(const DateFormatItem *item, int zone, StringInfo out)
{
	int minutes = abs(zone) / SECS_PER_MINUTE % MINS_PER_HOUR;
	int seconds = abs(zone) % SECS_PER_MINUTE;

	appendStringInfo(out, "%c%02d", zone <= 0 ? '+' : '-', abs(zone) / SECS_PER_HOUR);
	if (seconds != 0)
		appendStringInfo(out, ":%02d:%02d", minutes, seconds);
	else if (strcmp(item->pattern, "TZHTZM") == 0)
		appendStringInfo(out, "%02d", minutes);
	else if (minutes != 0 || strcmp(item->pattern, "TZH:TZM") == 0)
		appendStringInfo(out, ":%02d", minutes);
}

/* "number" is the value of the item's part. */
static void
print_item(const DateFormatItem *item, int number, StringInfo out)
{
	if (item->part == PART_FRACTION)
		append_padded(out, item->max_digits == 3 ? number / 1000 : number, item->max_digits, '\0');
	else if (item->max_digits > 0)
		append_padded(out, item->max_digits == 2 ? number % 100 : number,
					  item->unpadded ? item->min_digits : item->max_digits, '\0');
	else if (item->part == PART_MONTH)
		print_word(item, month_names[number - 1], out);
	else if (item->part == PART_WEEKDAY)
		print_word(item, weekday_names[number], out);
	else if (item->part == PART_MERIDIEM)
		print_word(item, number ? "PM" : "AM", out);
	else
		print_zone(item, number, out);
}

/*
 * Append the parts of a time that the template has; the zone is in seconds west
 * of UTC.  Returns false if date_format_apply() would not read them back.
 */
bool
date_format_print(const DateFormat *format, const struct pg_tm *time, fsec_t microseconds, int zone, StringInfo out)
{
	const int numbers[PART_LITERAL] = {
		[PART_YEAR] = time->tm_year,
		[PART_MONTH] = time->tm_mon,
		[PART_DAY] = time->tm_mday,
		[PART_HOUR] = format->has_meridiem ? (time->tm_hour + 11) % 12 + 1 : time->tm_hour,
		[PART_MINUTE] = time->tm_min,
		[PART_SECOND] = time->tm_sec,
		[PART_FRACTION] = microseconds,
		[PART_MERIDIEM] = time->tm_hour >= 12,
		[PART_ZONE] = zone,
		[PART_WEEKDAY] = date2j(time->tm_year, time->tm_mon, time->tm_mday) % 7,
	};
	int lengths[PART_LITERAL] = {0};
	int first = out->len;
	DateMatch match;
	FieldText rest;

	if (time->tm_year < 1 || time->tm_year > 9999)
		return false;
	for (const DateFormatItem *item = format->items; item < format->items + format->nitems; item++)
	{
		int start = out->len;

		if (item->part == PART_LITERAL)
		{
			appendStringInfoChar(out, item->literal);
			continue;
		}
		print_item(item, numbers[item->part], out);
		lengths[item->part] = out->len - start;
	}

	/* A part may run into the next, and two digits may not tell the century. */
	if (!match_items(format, (FieldText){out->data + first, out->len - first}, &match, &rest) || rest.length > 0)
		return false;
	for (int part = 0; part < PART_LITERAL; part++)
	{
		if (match.texts[part].length != lengths[part])
			return false;
	}
	return match.numbers[PART_YEAR] == time->tm_year;
}

/* Raises an error for a template in which the parts cannot be told apart once they are printed. */
void
date_format_check_printable(const DateFormat *format)
{
	const struct pg_tm sample = {.tm_year = 2001, .tm_mon = 2, .tm_mday = 3, .tm_hour = 4, .tm_min = 5, .tm_sec = 6};

	if (!date_format_print(format, &sample, 0, 0, makeStringInfo()))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("dates written with \"date_format\" \"%s\" could not be read back", format->text),
				errhint("Put a space after a name or a zone, so that it does not run into what follows."));
}
