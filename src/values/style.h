/*
 * style.h
 *	  How a file spells numbers, dates and booleans.
 *
 * A style comes from the options, or from the evidence of the values.  A value
 * in that style is respelled the way PostgreSQL reads it, and only if the
 * direct converter has declined it, so plain values pay nothing.
 */
#ifndef SLUICE_STYLE_H
#define SLUICE_STYLE_H

#include "values/date_format.h"
#include "values/direct.h"

/* Runs store the numbers of the next two enums, so add values only at their ends. */
typedef enum DecimalStyle
{
	DECIMAL_UNSETTLED, /* a point, but 1,234 is ambiguous */
	DECIMAL_POINT,
	DECIMAL_COMMA,
	DECIMAL_OPEN, /* either mark, so 1.234 is ambiguous too */
} DecimalStyle;

typedef enum DateOrderStyle
{
	ORDER_UNSETTLED,
	ORDER_DMY,
	ORDER_MDY,
	ORDER_YMD,
} DateOrderStyle;

/* What 12% is read as. */
typedef enum PercentStyle
{
	PERCENT_NOT_ALLOWED,
	PERCENT_NUMBER,	  /* 12 */
	PERCENT_FRACTION, /* 0.12 */
} PercentStyle;

/*
 * A "reading" is one way to read a column: DECIMAL_POINT or DECIMAL_COMMA for numbers, and one of the three
 * orders for dates.  Zero means none.  A set of readings is a bit mask.
 */
#define READINGS (ORDER_YMD + 1)
#define READING_BIT(reading) (1 << (reading))
#define READING_SETS READING_BIT(READINGS)

/* The name of an order, as both the date_order option and DateStyle take it. */
extern const char *const date_order_names[];

typedef struct ValueStyle
{
	DecimalStyle decimal;
	DateOrderStyle date_order;
	const DateFormat *date_format; /* or NULL */
	List *zones;				   /* what abbreviations mean; see zone.c */
	const char *currency;		   /* the one that a number may have, or NULL */
	PercentStyle percent;
	List *null_markers; /* C strings; the format applies those for the whole file */
	bool no_options;	/* the node has no options for styles, so no error may advise one */
} ValueStyle;

static inline bool
style_lacks_date_order(const ValueStyle *style, const ValueType *type)
{
	return type->family == FAMILY_DATE && style->date_order == ORDER_UNSETTLED && style->date_format == NULL;
}

/* Return whether the options leave it to the values to choose a reading.  If so, make the style assume none. */
static inline bool
style_open(ValueStyle *style, const ValueType *type, bool numbers_are_native)
{
	if (!value_type_is_number(type) || style->decimal != DECIMAL_UNSETTLED || numbers_are_native)
		return style_lacks_date_order(style, type);
	style->decimal = DECIMAL_OPEN;
	return true;
}

/* Return the reading that a column of this type has, or 0. */
static inline int
style_reading(const ValueStyle *style, const ValueType *type)
{
	if (type->family == FAMILY_DATE)
		return style->date_order;
	return style->decimal == DECIMAL_OPEN ? 0 : style->decimal;
}

static inline void
style_set_reading(ValueStyle *style, const ValueType *type, int reading)
{
	if (type->family == FAMILY_DATE)
		style->date_order = reading;
	else
		style->decimal = reading;
}

/* A respell_*() function appends the new spelling to "out" for the second of these, and sets *error for the last two. */
typedef enum RespellResult
{
	RESPELL_UNCHANGED,
	RESPELL_CHANGED,
	RESPELL_AMBIGUOUS, /* an error that only an option can prevent */
	RESPELL_INVALID,
} RespellResult;

/* What one value says about the reading of its column. */
typedef struct ReadingFit
{
	int readings;	/* those that it fits; none if it is invalid, or needs no reading */
	bool ambiguous; /* they give different values */
	int grouping;	/* the reading in which a point or comma of it separates thousands; or 0 */
} ReadingFit;

/* What is written around the digits of a number. */
typedef struct NumberAffixes
{
	bool negative;
	bool accounting; /* the sign is a pair of parentheses, or comes last */
	bool hundredths; /* it has a percent sign, and the style makes that a fraction */
	bool has_unit;	 /* a currency or a percent sign that the style allows */
} NumberAffixes;

/* What a type does with a zone in its input. */
typedef enum ZoneUse
{
	ZONE_NONE,
	ZONE_IGNORED,	  /* date, time and timestamp */
	ZONE_APPLIED,	  /* timetz and timestamptz */
	ZONE_IN_ELEMENTS, /* arrays and ranges of those two */
} ZoneUse;

/* style.c */
extern RespellResult respell_boolean(FieldText text, StringInfo out);
extern SluiceError *error_invalid_syntax(const ValueType *type, FieldText text);
extern SluiceError *error_date_out_of_range(FieldText text);
extern SluiceError *error_ambiguous(const ValueType *type, const char *example);

/* style_number.c */
extern FieldText strip_affixes(const ValueStyle *style, FieldText text, NumberAffixes *affixes);
extern ReadingFit number_fit(const ValueStyle *style, const ValueType *type, FieldText text);
extern RespellResult respell_number(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out,
									SluiceError **error);

/* style_date.c */
extern ReadingFit date_fit(FieldText text);

/* Room for a date with a time, a fraction and an offset. */
#define REORDERED_DATE_BYTES 48

extern bool reorder_common_date(const ValueStyle *style, FieldText *text, char *buffer);
extern RespellResult respell_date(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out,
								  SluiceError **error);

/* zone.c */
extern ZoneUse zone_use_of_type(Oid base_type);
extern List *zones_from_option(Jsonb *option);
extern RespellResult respell_zone(const ValueStyle *style, ZoneUse use, FieldText text, StringInfo out,
								  SluiceError **error);

#endif /* SLUICE_STYLE_H */
