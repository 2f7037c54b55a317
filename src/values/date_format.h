/*
 * date_format.h
 *	  Read and print dates by a template such as DD.MM.YYYY HH24:MI.
 */
#ifndef SLUICE_DATE_FORMAT_H
#define SLUICE_DATE_FORMAT_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"
#include "pgtime.h"

#include "values/field.h"

typedef struct DateFormat
{
	const char *text;
	bool hides_iso; /* it would read an ISO date differently: YYYY-DD-MM */
	bool has_day;
	bool has_hour;
	bool has_meridiem;
	bool has_zone;
	int nitems;
	struct DateFormatItem *items;
} DateFormat;

typedef struct CalendarDay
{
	int year;
	int month;
	int day;
} CalendarDay;

/* Raises an error for a template that it does not understand. */
extern DateFormat *date_format_compile(const char *text);

/* Append the ISO spelling, if the text fits and names a day that exists. */
extern bool date_format_apply(const DateFormat *format, FieldText text, StringInfo out);

/*
 * Append the parts of a time that the template has; the zone is in seconds west
 * of UTC.  Returns false if date_format_apply() would not read them back.
 */
extern bool date_format_print(const DateFormat *format, const struct pg_tm *time, fsec_t microseconds, int zone,
							  StringInfo out);

/* Raises an error for a template in which the parts cannot be told apart once they are printed. */
extern void date_format_check_printable(const DateFormat *format);

/* Take an English name, or three letters or more of one.  A month gives 1 to 12; failure gives 0. */
extern int take_month_name(FieldText *text);
extern int take_weekday_name(FieldText *text);

/* Two digits are a year from 1970 to 2069, as in PostgreSQL. */
static inline int
year_in_full(int year)
{
	return year + (year < 70 ? 2000 : 1900);
}

extern void append_iso_day(StringInfo out, CalendarDay day);

/* Append what follows a date, if it could be a time: nothing, or something set apart from it. */
extern bool append_time_of_day(StringInfo out, FieldText rest);

#endif /* SLUICE_DATE_FORMAT_H */
