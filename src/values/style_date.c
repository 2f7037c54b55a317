/*
 * style_date.c
 *	  Respell dates that do not begin with their year: 25/12/2026, 25.12.26, 5-Jan-26.
 *
 * Whatever could depend on the order of day, month and year is decided here.
 * The input functions see only dates that they read the same in any order.
 */
#include "postgres.h"

#include "core/guard.h"
#include "values/ascii.h"
#include "values/style.h"

const char *const date_order_names[] = {[ORDER_DMY] = "dmy", [ORDER_MDY] = "mdy", [ORDER_YMD] = "ymd"};

typedef enum DateForm
{
	DATE_FORM_PLAIN,	  /* the input function can be trusted with it */
	DATE_FORM_NUMBERS,	  /* three numbers, in an order to be settled */
	DATE_FORM_MONTH_NAME, /* a month's name, first or second, and two numbers */
	DATE_FORM_DOUBTFUL,	  /* the input function would guess */
} DateForm;

typedef struct DateParts
{
	int numbers[3];
	int digits[3]; /* 0 for a month's name */
	FieldText rest;
} DateParts;

static bool
is_date_separator(char c)
{
	return c == '/' || c == '.' || c == '-' || c == ' ' || c == ',';
}

static bool
take_part(FieldText *text, int most_digits, int *number, int *digits)
{
	*digits = field_take_number(text, most_digits, number);
	if (*digits == 0)
	{
		*number = take_month_name(text);
		return *number != 0;
	}
	if (is_letter(field_at(*text, 0)))
		(void) (field_take(text, "st") || field_take(text, "nd") || field_take(text, "rd") || field_take(text, "th"));
	return true;
}

static bool
take_parts(FieldText text, DateParts *parts)
{
	/* Six digits in a row are three parts of two. */
	bool packed = field_span(text, is_digit) == 6;

	take_weekday_name(&text);
	for (int i = 0; i < 3; i++)
	{
		text = field_skip(text, field_span(text, is_date_separator));
		if (!take_part(&text, packed ? 2 : 4, &parts->numbers[i], &parts->digits[i]))
			return false;
		if (!packed && parts->digits[i] > 0 && is_digit(field_at(text, 0)))
			return false;
	}
	parts->rest = text;
	return text.length == 0 || field_take_any(&text, " ,T");
}

/* Does the text have digits, but no word that begins with a full year?  The input function then goes by DateStyle. */
static bool
lacks_full_year(FieldText text)
{
	bool has_digits = false;

	for (int i = 1; i < text.length; i++)
	{
		if ((is_space(text.data[i - 1]) || is_letter(text.data[i - 1])) &&
			field_span(field_skip(text, i), is_digit) >= 4)
			return false;
		has_digits |= is_digit(text.data[i]);
	}
	return has_digits;
}

static inline bool
is_common_separator(char c)
{
	return c == '/' || c == '.' || c == '-';
}

/* Take one or two digits and the sign after them. */
static pg_attribute_always_inline bool
take_short_part(FieldText *text, int *number, int *digits)
{
	*digits = field_take_number(text, 2, number);
	if (*digits == 0 || !is_common_separator(field_at(*text, 0)))
		return false;
	*text = field_skip(*text, 1);
	return true;
}

/* Do quickly what take_parts() does for the commonest dates, such as 12/25/2026 and 5.1.26. */
static pg_attribute_always_inline bool
take_common_parts(FieldText text, DateParts *parts)
{
	if (!take_short_part(&text, &parts->numbers[0], &parts->digits[0]) ||
		!take_short_part(&text, &parts->numbers[1], &parts->digits[1]))
		return false;
	parts->digits[2] = field_take_number(&text, 4, &parts->numbers[2]);
	parts->rest = text;
	return parts->digits[2] > 0 && (text.length == 0 || text.data[0] == ' ');
}

/* Classify a date, and fill in its parts if it has three numbers or the name of a month. */
static DateForm
split_date(FieldText text, DateParts *parts)
{
	int leading_digits;

	text = field_trim(text);
	if (take_common_parts(text, parts))
		return DATE_FORM_NUMBERS;
	leading_digits = field_span(text, is_digit);

	/* The input function would read 1700000101, a Unix time, as a day in the year 170000. */
	if (leading_digits == 7 || leading_digits > 8)
		return field_at(text, leading_digits) == '-' ? DATE_FORM_PLAIN : DATE_FORM_DOUBTFUL;
	if (leading_digits > 2 && (leading_digits != 6 || field_at(text, 6) == '-'))
		return DATE_FORM_PLAIN;

	if (!take_parts(text, parts) || parts->digits[0] > 2 || parts->digits[1] > 2 || parts->digits[2] == 0 ||
		parts->digits[0] + parts->digits[1] == 0)
		return lacks_full_year(text) ? DATE_FORM_DOUBTFUL : DATE_FORM_PLAIN;
	return parts->digits[0] > 0 && parts->digits[1] > 0 ? DATE_FORM_NUMBERS : DATE_FORM_MONTH_NAME;
}

/* Read the parts in an order, and return whether that gives a day that exists. */
static pg_attribute_always_inline bool
read_in_order(const DateParts *parts, DateOrderStyle order, CalendarDay *day)
{
	int year_at = order == ORDER_YMD ? 0 : 2;
	int month_at = order == ORDER_MDY ? 0 : 1;
	int day_at = 3 - year_at - month_at;

	*day = (CalendarDay){parts->numbers[year_at], parts->numbers[month_at], parts->numbers[day_at]};
	if (parts->digits[year_at] == 2)
		day->year = year_in_full(day->year);
	else if (parts->digits[year_at] != 4)
		return false;
	return parts->digits[day_at] <= 2 && date_exists(day->year, day->month, day->day);
}

/* Return the orders that the parts fit, and set the day that the last of them gives. */
static ReadingFit
fit_orders(const DateParts *parts, CalendarDay *day)
{
	ReadingFit fit = {0};

	for (DateOrderStyle order = ORDER_DMY; order <= ORDER_YMD; order++)
	{
		CalendarDay reading;

		if (!read_in_order(parts, order, &reading))
			continue;
		fit.ambiguous |= fit.readings != 0 && memcmp(&reading, day, sizeof(reading)) != 0;
		fit.readings |= READING_BIT(order);
		*day = reading;
	}
	return fit;
}

/* This is fit_orders() for three numbers that end with a whole year.  No branch depends on the day or the month. */
static inline ReadingFit
fit_year_last(const DateParts *parts)
{
	static const uint8 lengths[2][MONTHS_PER_YEAR + 2] = {{0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0},
														  {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0}};
	unsigned first = parts->numbers[0];
	unsigned second = parts->numbers[1];
	unsigned year = parts->numbers[2];
	const uint8 *days = lengths[(year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))];
	bool day_first = first - 1 < days[Min(second, MONTHS_PER_YEAR + 1)];
	bool month_first = second - 1 < days[Min(first, MONTHS_PER_YEAR + 1)];

	return (ReadingFit){.readings = day_first << ORDER_DMY | month_first << ORDER_MDY,
						.ambiguous = day_first & month_first & (first != second)};
}

ReadingFit
date_fit(FieldText text)
{
	DateParts parts;
	CalendarDay day;

	if (take_common_parts(text, &parts) && parts.digits[2] == 4 && parts.numbers[2] > 0)
		return fit_year_last(&parts);
	return split_date(text, &parts) == DATE_FORM_NUMBERS ? fit_orders(&parts, &day) : (ReadingFit){0};
}

static RespellResult
read_numbers(const ValueStyle *style, const ValueType *type, const DateParts *parts, FieldText text, CalendarDay *day,
			 SluiceError **error)
{
	DateOrderStyle order = style->date_order;
	ReadingFit fit;

	if (order != ORDER_UNSETTLED && read_in_order(parts, order, day))
		return RESPELL_CHANGED;

	fit = fit_orders(parts, day);
	if (fit.readings == 0)
		*error = error_date_out_of_range(text);
	else if (order != ORDER_UNSETTLED)
		*error = error_make(ERRCODE_DATETIME_FIELD_OVERFLOW, "date \"%.*s\" does not fit \"date_order\" %s",
							text.length, text.data, date_order_names[order]);
	else if (fit.ambiguous)
	{
		*error = error_ambiguous(type, psprintf("\"%.*s\"", text.length, text.data));
		return RESPELL_AMBIGUOUS;
	}
	return *error != NULL ? RESPELL_INVALID : RESPELL_CHANGED;
}

/* The year comes last, unless it has two digits and the file is known to put it first. */
static RespellResult
read_month_name(DateOrderStyle order, const DateParts *parts, FieldText text, CalendarDay *day, SluiceError **error)
{
	if (parts->digits[0] == 0)
		order = ORDER_MDY;
	else if (order != ORDER_YMD || parts->digits[2] > 2)
		order = ORDER_DMY;

	if (read_in_order(parts, order, day))
		return RESPELL_CHANGED;
	*error = error_date_out_of_range(text);
	return RESPELL_INVALID;
}

/* An ISO date and infinity are accepted besides the template, unless the template would misread an ISO date. */
static RespellResult
respell_by_format(const DateFormat *format, FieldText text, StringInfo out, SluiceError **error)
{
	FieldText trimmed = field_trim(text);

	if (date_format_apply(format, text, out))
		return RESPELL_CHANGED;
	if (field_equals(trimmed, "infinity") || field_equals(trimmed, "-infinity") ||
		(!format->hides_iso && field_span(trimmed, is_digit) == 4 && field_at(trimmed, 4) == '-'))
		return RESPELL_UNCHANGED;
	*error = error_make(ERRCODE_INVALID_DATETIME_FORMAT, "date \"%.*s\" does not fit \"date_format\" %s", text.length,
						text.data, format->text);
	return RESPELL_INVALID;
}

/* ISO 8601 allows a comma before the fraction of a second, and logs use it.  PostgreSQL does not. */
static RespellResult
respell_fraction(FieldText text, StringInfo out)
{
	const char *comma;
	int at;

	text = field_trim(text);
	comma = memchr(text.data, ',', text.length);
	at = comma != NULL ? (int) (comma - text.data) : 0;
	if (at < (int) strlen("00:00:00") || comma[-3] != ':' || comma[-6] != ':' || !is_digit(field_at(text, at + 1)) ||
		field_span(text, is_digit) != 4)
		return RESPELL_UNCHANGED;
	appendStringInfo(out, "%.*s.%.*s", at, text.data, text.length - at - 1, comma + 1);
	return RESPELL_CHANGED;
}

/* Copy a day or month of one or two characters as two, and take the sign after it. */
static pg_attribute_always_inline const char *
copy_short_part(const char *from, char *to)
{
	bool is_single = is_common_separator(from[1]);

	to[0] = (char) (is_single ? '0' : from[0]);
	to[1] = from[!is_single];
	from += is_single ? 1 : 2;
	return is_common_separator(*from) ? from + 1 : NULL;
}

/*
 * If the text is made like 12/25/2026 or 5.1.2026 13:00, put its parts in ISO order in the buffer, and
 * point the text there.  This only moves characters.  But if a direct converter takes the result, then
 * respell_date() would have given the same, and it has no zone to respell, since it ends with a digit.
 */
bool
reorder_common_date(const ValueStyle *style, FieldText *text, char *buffer)
{
	const int year_length = 4;
	const int iso_length = sizeof("2026-12-25") - 1;
	const char *end = text->data + text->length;
	bool month_first = style->date_order == ORDER_MDY;
	const char *next;

	if (style->date_format != NULL || (!month_first && style->date_order != ORDER_DMY) ||
		text->length < (int) strlen("1/1/2026") || text->length > REORDERED_DATE_BYTES - 2 || !is_digit(end[-1]))
		return false;
	if ((next = copy_short_part(text->data, buffer + (month_first ? 5 : 8))) == NULL ||
		(next = copy_short_part(next, buffer + (month_first ? 8 : 5))) == NULL || end - next < year_length)
		return false;
	memcpy(buffer, next, year_length);
	buffer[4] = buffer[7] = '-';
	next += year_length;
	if (next < end)
	{
		if (*next != ' ')
			return false;
		memcpy(buffer + iso_length, next, end - next);
	}
	*text = (FieldText){buffer, iso_length + (int) (end - next)};
	return true;
}

/* Respell a date that is written in the style as an ISO date, and keep any time after it. */
RespellResult
respell_date(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out, SluiceError **error)
{
	DateParts parts;
	DateForm form;
	CalendarDay day = {0};
	RespellResult result;

	if (style->date_format != NULL)
		return respell_by_format(style->date_format, text, out, error);

	form = split_date(text, &parts);
	if (form == DATE_FORM_PLAIN)
		return respell_fraction(text, out);
	if (form == DATE_FORM_DOUBTFUL)
	{
		*error = error_invalid_syntax(type, text);
		(*error)->detail = "The option \"date_format\" can describe how the dates are written.";
		return RESPELL_INVALID;
	}

	if (form == DATE_FORM_NUMBERS)
		result = read_numbers(style, type, &parts, text, &day, error);
	else
		result = read_month_name(style->date_order, &parts, text, &day, error);
	if (*error == NULL)
	{
		append_iso_day(out, day);
		append_time_of_day(out, parts.rest);
	}
	return result;
}
