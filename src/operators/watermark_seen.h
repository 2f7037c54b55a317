/*
 * watermark_seen.h
 *	  The rows that a run has delivered, among those that the next will read again.
 *
 * A row is a 64-bit key.  Keys are either hashes, of which equal ones are counted,
 * or serial numbers, which are unique and kept as ranges.
 *
 * A set that grows too large forgets its lowest rows and keeps only their number.
 * A late row is the least likely to fall among those, and the number shows if one does.
 */
#ifndef SLUICE_OPERATORS_WATERMARK_SEEN_H
#define SLUICE_OPERATORS_WATERMARK_SEEN_H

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

#endif /* SLUICE_OPERATORS_WATERMARK_SEEN_H */
