/*
 * watermark_seen.c
 *	  The rows that a run has delivered, among those that the next will read again.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "operators/watermark_seen.h"

#define HEX_DIGITS (2 * sizeof(int64))

typedef struct Entry
{
	int64 key;
	union
	{
		int64 last;	 /* of a range that begins at the key */
		int64 rank;	 /* of a hash, until the set is saved */
		int64 taken; /* at the first of equal hashes: how many seen_take() has matched */
	};
} Entry;

struct Seen
{
	bool serial;
	bool overflowed;
	Forgotten forgotten;
	int count;
	int capacity;
	Entry *entries;
};

Seen *
seen_create(bool serial)
{
	Seen *seen = palloc(sizeof(Seen));

	*seen = (Seen){.serial = serial, .capacity = 64};
	seen->entries = palloc(seen->capacity * sizeof(Entry));
	return seen;
}

void
seen_clear(Seen *seen)
{
	seen->count = 0;
	seen->overflowed = false;
	seen->forgotten = (Forgotten){0};
}

static int
compare_entries(const void *a, const void *b)
{
	int64 left = ((const Entry *) a)->key;
	int64 right = ((const Entry *) b)->key;

	return (left > right) - (left < right);
}

/* Sort the entries, and join ranges that touch. */
static void
tidy(Seen *seen)
{
	int kept = 0;

	qsort(seen->entries, seen->count, sizeof(Entry), compare_entries);
	if (!seen->serial || seen->count == 0)
		return;
	for (int i = 1; i < seen->count; i++)
	{
		Entry *previous = &seen->entries[kept];
		Entry next = seen->entries[i];

		if (next.key <= previous->last || next.key - 1 == previous->last)
			previous->last = Max(previous->last, next.last);
		else
			seen->entries[++kept] = next;
	}
	seen->count = kept + 1;
}

static int
compare_ranks(const void *a, const void *b)
{
	int64 left = ((const Entry *) a)->rank;
	int64 right = ((const Entry *) b)->rank;

	return (left > right) - (left < right);
}

/* Forget at least the lower half of a set that is over the limit.  A range's "last" serves as its rank. */
static void
enforce_limit(Seen *seen)
{
	int dropped = 0;
	int64 middle;

	if (seen->serial)
		tidy(seen);
	if (seen->count <= SEEN_LIMIT)
		return;
	qsort(seen->entries, seen->count, sizeof(Entry), compare_ranks);
	middle = seen->entries[seen->count / 2].rank;
	if (middle == SEEN_UNRANKED)
	{
		seen->overflowed = true;
		return;
	}
	seen->forgotten.cut = middle + 1;
	for (; dropped < seen->count && seen->entries[dropped].rank <= middle; dropped++)
		seen->forgotten.rows += seen->serial ? seen->entries[dropped].last - seen->entries[dropped].key + 1 : 1;
	seen->count -= dropped;
	memmove(seen->entries, seen->entries + dropped, seen->count * sizeof(Entry));
}

static void
add_entry(Seen *seen, Entry entry)
{
	if (seen->count == seen->capacity && !seen->overflowed)
	{
		enforce_limit(seen);
		if (!seen->overflowed && seen->count > seen->capacity / 2 && (seen->serial || seen->count == seen->capacity))
		{
			seen->capacity *= 2;
			seen->entries = repalloc(seen->entries, seen->capacity * sizeof(Entry));
		}
	}
	if (seen->forgotten.rows > 0 && entry.rank < seen->forgotten.cut)
		seen->forgotten.rows += seen->serial ? entry.last - entry.key + 1 : 1;
	else if (!seen->overflowed)
		seen->entries[seen->count++] = entry;
}

void
seen_add(Seen *seen, int64 key, int64 rank)
{
	add_entry(seen, (Entry){.key = key, .rank = seen->serial ? key : rank});
}

void
seen_add_all(Seen *seen, const Seen *other)
{
	seen->overflowed |= other->overflowed;
	for (int i = 0; i < other->count; i++)
		add_entry(seen, other->entries[i]);
}

bool
seen_overflowed(const Seen *seen)
{
	return seen->overflowed || (!seen->serial && seen->count > SEEN_LIMIT);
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

char *
seen_save(Seen *seen)
{
	char *text;
	char *end;

	if (!seen->overflowed)
		enforce_limit(seen);
	if (seen->overflowed || seen->count > SEEN_LIMIT)
		return NULL;
	tidy(seen);
	text = end = palloc(seen->count * HEX_DIGITS * (seen->serial ? 2 : 1) + 1);
	for (int i = 0; i < seen->count; i++)
	{
		end = write_key(end, seen->entries[i].key);
		if (seen->serial)
			end = write_key(end, seen->entries[i].last);
	}
	*end = '\0';
	return text;
}

Forgotten
seen_forgotten(const Seen *seen)
{
	return seen->forgotten;
}

Seen *
seen_load(bool serial, const char *text)
{
	Seen *seen = seen_create(serial);
	Size width = HEX_DIGITS * (serial ? 2 : 1);

	for (Size left = strlen(text); left >= width; left -= width, text += width)
		add_entry(seen, (Entry){.key = read_key(text), .last = serial ? read_key(text + HEX_DIGITS) : 0});
	return seen;
}

bool
seen_take(Seen *seen, int64 key)
{
	Entry *entries = seen->entries;
	int first = 0;
	int end = seen->count;
	int64 next;

	/* Find the first entry that does not lie below the key. */
	while (first < end)
	{
		int middle = first + (end - first) / 2;

		if ((seen->serial ? entries[middle].last : entries[middle].key) < key)
			first = middle + 1;
		else
			end = middle;
	}
	if (first == seen->count)
		return false;
	if (seen->serial)
		return entries[first].key <= key;

	next = first + entries[first].taken;
	if (next == seen->count || entries[next].key != key)
		return false;
	entries[first].taken++;
	return true;
}

bool
seen_has_untaken(const Seen *seen)
{
	int64 taken = 0;

	for (int i = 0; i < seen->count; i++)
		taken += seen->entries[i].taken;
	return taken < seen->count;
}
