/*
 * watermark_scale.h
 *	  The values of a watermark column: compared, saved and moved back.
 */
#ifndef SLUICE_OPERATORS_WATERMARK_SCALE_H
#define SLUICE_OPERATORS_WATERMARK_SCALE_H

#include "fmgr.h"
#include "utils/jsonb.h"

typedef struct Scale
{
	Oid column_type; /* under any domain */
	Oid type;		 /* of a mark: the same, but bigint for every integer */
	PGFunction compare;
} Scale;

/* A place on a scale.  One that is not set lies below all others. */
typedef struct Mark
{
	bool set;
	Datum value;
} Mark;

#define NO_MARK ((Mark){0})

/* Raises an error for a type that cannot be a watermark. */
extern Scale scale_of(Oid type);
extern bool scale_is_number(const Scale *scale);

/* NULL, NaN and the infinities have no place.  The mark may point into the value. */
extern Mark scale_place(const Scale *scale, Datum value, bool isnull);
extern Mark scale_copy(const Scale *scale, Mark mark);

extern int scale_compare(const Scale *scale, Mark a, Mark b);
extern Mark scale_higher(const Scale *scale, Mark a, Mark b);
extern Mark scale_lower(const Scale *scale, Mark a, Mark b);

/* An integer that sorts as a set mark does, except that close numerics may share one. */
extern int64 scale_rank(const Scale *scale, Mark mark);

/* A set mark as text, and any as an object's field; exact whatever the session's settings. */
extern char *scale_text(const Scale *scale, Mark mark);
extern Jsonb *scale_save(const Scale *scale, Jsonb *object, const char *key, Mark mark);
extern Mark scale_load(const Scale *scale, Jsonb *object, const char *key);

/* A margin is a number, or an interval for dates and timestamps. */
extern Datum scale_parse_margin(const Scale *scale, const char *text);
extern Mark scale_subtract(const Scale *scale, Mark mark, Datum margin);

#endif /* SLUICE_OPERATORS_WATERMARK_SCALE_H */
