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
	bool hides_iso; /* it would read an ISO date differently, as YYYY-DD-MM does */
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

extern DateFormat *date_format_compile(const char *text);
extern bool date_format_apply(const DateFormat *format, FieldText text, StringInfo out);
extern bool date_format_print(const DateFormat *format, const struct pg_tm *time, fsec_t microseconds, int zone,
							  StringInfo out);
extern void date_format_check_printable(const DateFormat *format);
extern int take_month_name(FieldText *text);
extern int take_weekday_name(FieldText *text);

/* Two digits are a year from 1970 to 2069, as in PostgreSQL. */
static inline int
year_in_full(int year)
{
	return year + (year < 70 ? 2000 : 1900);
}

extern bool date_exists(int year, int month, int day);
extern void append_iso_day(StringInfo out, CalendarDay day);
extern bool append_time_of_day(StringInfo out, FieldText rest);

#endif /* SLUICE_DATE_FORMAT_H */
