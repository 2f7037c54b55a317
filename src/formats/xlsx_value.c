/*
 * xlsx_value.c
 *	  Spell a workbook's values as text.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "lib/stringinfo.h"
#include "utils/datetime.h"

#include "formats/xlsx_value.h"
#include "values/date_format.h"

#define DIGITS "0123456789"

#define MS_PER_DAY (SECS_PER_DAY * INT64CONST(1000))
#define SERIAL_OF_YEAR_10000 2958466

/* The 1900 calendar counts a 29 February that never was. */
#define FALSE_LEAP_DAY 60

/* ----------------------------------------------------------------- numbers */

static char *
spell_rounded(double value, int min_digits)
{
	char digits[32];
	int ndigits = DBL_DIG;
	int whole;
	StringInfoData out;

	/* From d.dddde+x, keep the digits and the place of the point. */
	snprintf(digits, sizeof(digits), "%.*e", DBL_DIG - 1, fabs(value));
	whole = (int) strtol(digits + DBL_DIG + 2, NULL, 10) + 1;
	memmove(digits + 1, digits + 2, DBL_DIG - 1);
	while (ndigits > 1 && digits[ndigits - 1] == '0')
		ndigits--;

	initStringInfo(&out);
	if (value < 0)
		appendStringInfoChar(&out, '-');
	for (int place = Min(0, whole - Max(min_digits, 1)); place < Max(ndigits, whole); place++)
	{
		if (place == whole)
			appendStringInfoChar(&out, '.');
		appendStringInfoCharMacro(&out, place >= 0 && place < ndigits ? digits[place] : '0');
	}
	return out.data;
}

const char *
xlsx_spell_number(const char *text, int min_digits)
{
	const char *digits = text + (text[0] == '-');
	Size length = strspn(digits, DIGITS);
	char *end;
	double value;

	/* Other programs write long identifiers in full, and rounding would change them. */
	if (length >= (Size) Max(min_digits, 1) && digits[length] == '\0')
		return text;

	value = strtod(text, &end);
	if (end == text || *end != '\0' || !isfinite(value) || text[strspn(text, DIGITS "+-.eE ")] != '\0')
		return NULL;
	return spell_rounded(value, min_digits);
}

/* --------------------------------------------------------- dates and times */

static void
append_clock(StringInfo out, int64 ms)
{
	appendStringInfo(out, "%02d:%02d:%02d", (int) (ms / 3600000), (int) (ms / 60000 % 60), (int) (ms / 1000 % 60));
	if (ms % 1000 != 0)
		appendStringInfo(out, ".%03d", (int) (ms % 1000));
}

static CalendarDay
day_of_serial(int serial, bool epoch_1904)
{
	CalendarDay day = {1900, 2, 29};

	if (epoch_1904)
		j2date(date2j(1904, 1, 1) + serial, &day.year, &day.month, &day.day);
	else if (serial != FALSE_LEAP_DAY)
		j2date(date2j(1899, 12, 31) + serial - (serial > FALSE_LEAP_DAY), &day.year, &day.month, &day.day);
	return day;
}

const char *
xlsx_spell_serial(double serial, XlsxShape shape, bool epoch_1904)
{
	StringInfoData out;
	int64 ms;

	if (fabs(serial) >= SERIAL_OF_YEAR_10000 || (serial < 0 && shape != XLSX_DURATION))
		return NULL;

	/* A spreadsheet shows no less than a millisecond; what is finer is rounding error. */
	ms = llround(fabs(serial) * (double) MS_PER_DAY);
	initStringInfo(&out);
	if (shape == XLSX_DURATION || (ms < MS_PER_DAY && (shape == XLSX_CLOCK || !epoch_1904)))
	{
		if (serial < 0)
			appendStringInfoChar(&out, '-');
		append_clock(&out, ms);
		return out.data;
	}

	append_iso_day(&out, day_of_serial((int) (ms / MS_PER_DAY), epoch_1904));
	if (ms % MS_PER_DAY != 0 || shape == XLSX_CLOCK)
	{
		appendStringInfoChar(&out, ' ');
		append_clock(&out, ms % MS_PER_DAY);
	}
	return out.data;
}
