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

#include "lib/stringinfo.h"

#include "values/date_format.h"
#include "values/value_type.h"

/* Runs save the numbers of these two, so add only at the end. */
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
	PERCENT_REFUSED,
	PERCENT_NUMBER,	  /* 12 */
	PERCENT_FRACTION, /* 0.12 */
} PercentStyle;

/* A reading is one of the two marks, or one of the three orders. */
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
	List *zones;				   /* what abbreviations stand for; see zone.c */
	const char *currency;		   /* the one that a number may have, or NULL */
	PercentStyle percent;
	List *null_markers; /* C strings; those for the whole file are the format's business */
	bool fixed;			/* no option can change it */
} ValueStyle;

static inline bool
style_lacks_date_order(const ValueStyle *style, const ValueType *type)
{
	return type->family == FAMILY_DATE && style->date_order == ORDER_UNSETTLED && style->date_format == NULL;
}

/* Do the options leave the reading of such a column to its values?  Then the style assumes none. */
static inline bool
style_open(ValueStyle *style, const ValueType *type, bool numbers_are_native)
{
	if (!value_type_is_number(type) || style->decimal != DECIMAL_UNSETTLED || numbers_are_native)
		return style_lacks_date_order(style, type);
	style->decimal = DECIMAL_OPEN;
	return true;
}

/* The reading that a column of this type has, or 0. */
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

typedef enum Verdict
{
	VERDICT_UNCHANGED,
	VERDICT_RESPELLED,
	VERDICT_AMBIGUOUS, /* an error that only an option can prevent */
	VERDICT_INVALID,
} Verdict;

/* Each appends a new spelling to "out", or sets *error, as its verdict says. */
extern Verdict respell_number(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out,
							  SluiceError **error);
extern Verdict respell_date(const ValueStyle *style, const ValueType *type, FieldText text, StringInfo out,
							SluiceError **error);
extern Verdict respell_boolean(FieldText text, StringInfo out);

/* What one value says about the reading of its column. */
typedef struct Fit
{
	int readings;	/* those that it fits; none if it is invalid, or needs no reading */
	bool ambiguous; /* they give different values */
	int grouping;	/* the reading in which a point or comma of it separates thousands; or 0 */
} Fit;

extern Fit number_fit(const ValueStyle *style, const ValueType *type, FieldText text);
extern Fit date_fit(FieldText text);

/* The error for a number or date that only an option can settle.  The example has its quotes. */
extern SluiceError *error_ambiguous(const ValueType *type, const char *example);

#endif /* SLUICE_STYLE_H */
