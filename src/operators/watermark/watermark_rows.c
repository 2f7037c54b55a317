/*
 * watermark_rows.c
 *	  The set of rows that a run has delivered, among those that the next will read again.
 *
 * A row is a 64-bit key.  Keys are either hashes, of which equal ones are counted, or serial numbers, which are unique and
 * kept as ranges.  A set that grows too large keeps only the number of its lowest rows.  A late row is the least likely to
 * fall among those, and the number shows if one does.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "operators/watermark/watermark_internal.h"

#define HEX_DIGITS (2 * sizeof(int64))

typedef struct RowSetEntry
{
	int64 key;
	union
	{
		int64 last;	 /* of a range that begins at the key */
		int64 rank;	 /* of a hash, until the set is saved */
		int64 taken; /* at the first of equal hashes: how many row_set_take() has matched */
	};
} RowSetEntry;

struct RowSet
{
	bool serial;
	bool overflowed;
	CountedRows counted;
	int count;
	int capacity;
	RowSetEntry *entries;
};

RowSet *
row_set_create(bool serial)
{
	RowSet *set = palloc(sizeof(RowSet));

	*set = (RowSet){.serial = serial, .capacity = 64};
	set->entries = palloc(set->capacity * sizeof(RowSetEntry));
	return set;
}

void
row_set_clear(RowSet *set)
{
	set->count = 0;
	set->overflowed = false;
	set->counted = (CountedRows){0};
}

static int
compare_entries(const void *a, const void *b)
{
	int64 left = ((const RowSetEntry *) a)->key;
	int64 right = ((const RowSetEntry *) b)->key;

	return (left > right) - (left < right);
}

/* Sort the entries, and join ranges that touch. */
static void
sort_entries(RowSet *set)
{
	int kept = 0;

	qsort(set->entries, set->count, sizeof(RowSetEntry), compare_entries);
	if (!set->serial || set->count == 0)
		return;
	for (int i = 1; i < set->count; i++)
	{
		RowSetEntry *previous = &set->entries[kept];
		RowSetEntry next = set->entries[i];

		if (next.key <= previous->last || next.key - 1 == previous->last)
			previous->last = Max(previous->last, next.last);
		else
			set->entries[++kept] = next;
	}
	set->count = kept + 1;
}

static int
compare_ranks(const void *a, const void *b)
{
	int64 left = ((const RowSetEntry *) a)->rank;
	int64 right = ((const RowSetEntry *) b)->rank;

	return (left > right) - (left < right);
}

/* If the set is over the limit, replace at least its lower half by a count. A range's "last" serves as its rank. */
static void
enforce_limit(RowSet *set)
{
	int dropped = 0;
	int64 middle;

	if (set->serial)
		sort_entries(set);
	if (set->count <= ROW_SET_LIMIT)
		return;
	qsort(set->entries, set->count, sizeof(RowSetEntry), compare_ranks);
	middle = set->entries[set->count / 2].rank;
	if (middle == ROW_SET_UNRANKED)
	{
		set->overflowed = true;
		return;
	}
	set->counted.cut = middle + 1;
	for (; dropped < set->count && set->entries[dropped].rank <= middle; dropped++)
		set->counted.rows += set->serial ? set->entries[dropped].last - set->entries[dropped].key + 1 : 1;
	set->count -= dropped;
	memmove(set->entries, set->entries + dropped, set->count * sizeof(RowSetEntry));
}

static void
add_entry(RowSet *set, RowSetEntry entry)
{
	if (set->count == set->capacity && !set->overflowed)
	{
		enforce_limit(set);
		if (!set->overflowed && set->count > set->capacity / 2 && (set->serial || set->count == set->capacity))
		{
			set->capacity *= 2;
			set->entries = repalloc(set->entries, set->capacity * sizeof(RowSetEntry));
		}
	}
	if (set->counted.rows > 0 && entry.rank < set->counted.cut)
		set->counted.rows += set->serial ? entry.last - entry.key + 1 : 1;
	else if (!set->overflowed)
		set->entries[set->count++] = entry;
}

/* Add a row. The rank decides which rows are only counted when the set is full. A serial number is its own rank. */
void
row_set_add(RowSet *set, int64 key, int64 rank)
{
	add_entry(set, (RowSetEntry){.key = key, .rank = set->serial ? key : rank});
}

void
row_set_add_all(RowSet *set, const RowSet *other)
{
	set->overflowed |= other->overflowed;
	for (int i = 0; i < other->count; i++)
		add_entry(set, other->entries[i]);
}

bool
row_set_overflowed(const RowSet *set)
{
	return set->overflowed || (!set->serial && set->count > ROW_SET_LIMIT);
}

static char *
write_key(char *text, int64 key)
{
	uint64 bytes = pg_hton64(key);

	return text + hex_encode((const char *) &bytes, sizeof(bytes), text);
}

static int64
read_key(const char *text)
{
	uint64 bytes;

	hex_decode(text, HEX_DIGITS, (char *) &bytes);
	return (int64) pg_ntoh64(bytes);
}

/*
 * Return the set as text, or NULL if it has overflowed. Call row_set_counted() afterwards, since this may count
 * more rows.
 */
char *
row_set_save(RowSet *set)
{
	char *text;
	char *end;

	if (!set->overflowed)
		enforce_limit(set);
	if (set->overflowed || set->count > ROW_SET_LIMIT)
		return NULL;
	sort_entries(set);
	text = end = palloc(set->count * HEX_DIGITS * (set->serial ? 2 : 1) + 1);
	for (int i = 0; i < set->count; i++)
	{
		end = write_key(end, set->entries[i].key);
		if (set->serial)
			end = write_key(end, set->entries[i].last);
	}
	*end = '\0';
	return text;
}

CountedRows
row_set_counted(const RowSet *set)
{
	return set->counted;
}

RowSet *
row_set_load(bool serial, const char *text)
{
	RowSet *set = row_set_create(serial);
	Size width = HEX_DIGITS * (serial ? 2 : 1);

	for (Size left = strlen(text); left >= width; left -= width, text += width)
		add_entry(set, (RowSetEntry){.key = read_key(text), .last = serial ? read_key(text + HEX_DIGITS) : 0});
	return set;
}

/* Is the key in a loaded set? A hash matches as many times as it was added. */
bool
row_set_take(RowSet *set, int64 key)
{
	RowSetEntry *entries = set->entries;
	int first = 0;
	int end = set->count;
	int64 next;

	/* Find the first entry that does not lie below the key. */
	while (first < end)
	{
		int middle = first + (end - first) / 2;

		if ((set->serial ? entries[middle].last : entries[middle].key) < key)
			first = middle + 1;
		else
			end = middle;
	}
	if (first == set->count)
		return false;
	if (set->serial)
		return entries[first].key <= key;

	next = first + entries[first].taken;
	if (next == set->count || entries[next].key != key)
		return false;
	entries[first].taken++;
	return true;
}

/* Does a loaded set of hashes have one that row_set_take() has not matched? */
bool
row_set_has_untaken(const RowSet *set)
{
	int64 taken = 0;

	for (int i = 0; i < set->count; i++)
		taken += set->entries[i].taken;
	return taken < set->count;
}
