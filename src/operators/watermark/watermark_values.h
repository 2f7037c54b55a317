/*
 * watermark_values.h
 *	  The rows that a run has delivered, among those that the next will read again.
 *
 * A row is a 64-bit key.  Keys are either hashes, of which equal ones are counted,
 * or serial numbers, which are unique and kept as ranges.
 *
 * A set that grows too large forgets its lowest rows and keeps only their number.
 * A late row is the least likely to fall among those, and the number shows if one does.
 */
#ifndef SLUICE_WATERMARK_VALUES_H
#define SLUICE_WATERMARK_VALUES_H

#include "fmgr.h"
#include "utils/jsonb.h"

/* MERGED watermark_scale.h: The values of a watermark column: compared, saved and moved back. */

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

/* MERGED watermark_hash.h: Hash a value so that a later run, also in a restored database, gets the same. */

/* Leaves garbage in the current memory context. */
extern uint64 watermark_hash(Oid type, Datum value, bool isnull, uint64 seed);

/* The most hashes or ranges in a set. */
#define SEEN_LIMIT 2000000

typedef struct Seen Seen;

extern Seen *seen_create(bool serial);
extern void seen_clear(Seen *seen);

/* The rank of a row that must never be forgotten.  A set with too many of those only remembers that it has overflowed. */
#define SEEN_UNRANKED PG_INT64_MAX

/* The rows of a rank below "cut", which were only counted. */
typedef struct Forgotten
{
	int64 cut;
	int64 rows;
} Forgotten;

/* A serial number is its own rank. */
extern void seen_add(Seen *seen, int64 key, int64 rank);
extern void seen_add_all(Seen *seen, const Seen *other);
extern bool seen_overflowed(const Seen *seen);

/* NULL if it has overflowed.  Saving may forget more rows. */
extern char *seen_save(Seen *seen);
extern Forgotten seen_forgotten(const Seen *seen);
extern Seen *seen_load(bool serial, const char *text);

/* For a loaded set: is the key in it?  A hash is, as many times as it was added. */
extern bool seen_take(Seen *seen, int64 key);

/* For a loaded set of hashes: is there one that seen_take() has not matched? */
extern bool seen_has_untaken(const Seen *seen);

#endif /* SLUICE_WATERMARK_VALUES_H */
