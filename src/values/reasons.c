/*
 * reasons.c
 *	  What was decided about a file and why, for sluice.describe() to say.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "core/text.h"
#include "values/reasons.h"

void
reasons_add(Reasons *reasons, const char *format, ...)
{
	MemoryContext caller;
	StringInfoData sentence;
	int needed = 0;

	if (reasons == NULL)
		return;
	caller = MemoryContextSwitchTo(reasons->context);
	initStringInfo(&sentence);
	do
	{
		va_list args;

		enlargeStringInfo(&sentence, needed);
		va_start(args, format);
		needed = appendStringInfoVA(&sentence, format, args);
		va_end(args);
	} while (needed > 0);

	if (text_position_in(sentence.data, reasons->sentences) < 0)
		reasons->sentences = lappend(reasons->sentences, sentence.data);
	MemoryContextSwitchTo(caller);
}
