/*
 * style_number.h
 *	  What stands around a number's digits: its sign, a currency, a percent sign.
 */
#ifndef SLUICE_STYLE_NUMBER_H
#define SLUICE_STYLE_NUMBER_H

#include "values/style.h"

typedef struct NumberAffixes
{
	bool negative;
	bool accounting; /* the sign is a pair of parentheses, or comes last */
	bool hundredths; /* it has a percent sign, and the style makes that a fraction */
	bool has_unit;	 /* a currency or a percent sign that the style allows */
} NumberAffixes;

/* Return the text without the affixes that the style allows.  What is left need not be a number. */
extern FieldText strip_affixes(const ValueStyle *style, FieldText text, NumberAffixes *affixes);

/* The currency sign that the input function of money reads by itself. */
extern const char *money_symbol(void);

/* The error for a number with a currency or a percent sign that the style does not allow, or NULL. */
extern SluiceError *refuse_unit(const ValueStyle *style, const ValueType *type, FieldText text);

#endif /* SLUICE_STYLE_NUMBER_H */
