/*
 * style_boolean.c
 *	  The words that spreadsheets write for true and false in other languages.
 */
#include "postgres.h"

#include "values/ascii.h"
#include "values/style.h"

/* No word means the opposite in another of these languages, so none needs settling. */
static const char *const true_words[] = {"wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant",
										 "sand", "sann", "pravda",	  "ja",			"oui",	NULL};
static const char *const false_words[] = {"falsch",	  "faux", "falso", "onwaar", "falskt", "falsk", "usann",
										  "nepravda", "nein", "nee",   "nej",	 "non",	   NULL};

static bool
is_among(FieldText text, const char *const *words)
{
	for (; *words != NULL; words++)
	{
		if (field_equals(text, *words))
			return true;
	}
	return false;
}

Verdict
respell_boolean(FieldText text, StringInfo out)
{
	text = field_trim(text);
	if (is_among(text, true_words))
		appendStringInfoChar(out, 't');
	else if (is_among(text, false_words))
		appendStringInfoChar(out, 'f');
	else
		return VERDICT_UNCHANGED;
	return VERDICT_RESPELLED;
}
