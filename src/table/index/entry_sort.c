/*
 * entry_sort.c
 *	  Sort B-tree entries in memory, into the order of their index.
 *
 * The entries are sorted by their first column, each group of equals by the next, and at last by
 * heap TID.  So each value is taken out of its entry once, where tuplesort would do that for every
 * comparison of a later column.  Most columns can then be sorted as plain integers.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"

#include "table/index/entry_sort.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/* Fewer entries than this are not worth dividing into buckets. */
#define FEWEST_FOR_BUCKETS 64
#define BUCKET_BITS 8
#define NBUCKETS (1 << BUCKET_BITS)

typedef struct SortColumn
{
	SortSupportData exact;
	SortSupportData quick; /* with abbreviated keys, if the type has them */
	bool has_integers;	   /* "quick" compares Datums as integers */
} SortColumn;

typedef struct EntrySort
{
	TupleDesc descriptor;
	int ncolumns;
	SortColumn *columns;
} EntrySort;

#define ST_SORT quicksort_integers
#define ST_ELEMENT_TYPE SortedEntry
#define ST_COMPARE(a, b) (((a)->key > (b)->key) - ((a)->key < (b)->key))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT quicksort_values
#define ST_ELEMENT_TYPE SortedEntry
#define ST_COMPARE_ARG_TYPE SortSupportData
#define ST_COMPARE(a, b, order) ApplySortComparator((Datum) (a)->key, false, (Datum) (b)->key, false, order)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void sort_from_column(const EntrySort *sort, int column, SortedEntry *entries, Size count);

static inline void
swap_entries(SortedEntry *a, SortedEntry *b)
{
	SortedEntry saved = *a;

	*a = *b;
	*b = saved;
}

/* Move the entries into buckets by eight bits of their keys, and set where each bucket ends. */
static void
fill_buckets(SortedEntry *entries, Size count, int shift, Size *ends)
{
	Size next[NBUCKETS];
	Size total = 0;

	memset(ends, 0, NBUCKETS * sizeof(Size));
	for (Size i = 0; i < count; i++)
		ends[(entries[i].key >> shift) % NBUCKETS]++;
	for (int bucket = 0; bucket < NBUCKETS; bucket++)
	{
		next[bucket] = total;
		ends[bucket] = total += ends[bucket];
	}

	/* Each swap settles one entry.  Not following the displaced one lets the processor overlap their cache misses. */
	for (Size settled = 0; settled < count;)
	{
		CHECK_FOR_INTERRUPTS();
		for (int bucket = 0; bucket < NBUCKETS; bucket++)
		{
			for (Size i = next[bucket]; i < ends[bucket]; i++, settled++)
				swap_entries(&entries[i], &entries[next[(entries[i].key >> shift) % NBUCKETS]++]);
		}
	}
}

/* This is a radix sort in place, from the highest bit in which the keys differ. */
static void
sort_integers(SortedEntry *entries, Size count)
{
	Size ends[NBUCKETS];
	uint64 differing = 0;
	bool is_sorted = true;

	if (count < FEWEST_FOR_BUCKETS)
	{
		quicksort_integers(entries, count);
		return;
	}
	for (Size i = 1; i < count; i++)
	{
		differing |= entries[i].key ^ entries[0].key;
		is_sorted &= entries[i - 1].key <= entries[i].key;
	}
	if (is_sorted)
		return;

	fill_buckets(entries, count, Max(pg_leftmost_one_pos64(differing) + 1 - BUCKET_BITS, 0), ends);
	for (Size bucket = 0, start = 0; bucket < NBUCKETS; start = ends[bucket++])
	{
		if (ends[bucket] - start > 1)
			sort_integers(entries + start, ends[bucket] - start);
	}
}

/* Return an unsigned integer that sorts as the value does, or as its abbreviation does. */
static inline uint64
integer_for(SortSupport quick, Datum value)
{
	uint64 integer;

	if (quick->abbrev_converter != NULL)
		value = quick->abbrev_converter(value, quick);
	if (quick->comparator == ssup_datum_unsigned_cmp)
		integer = (uint64) value;
	else if (quick->comparator == ssup_datum_int32_cmp)
		integer = (uint64) (int64) DatumGetInt32(value) ^ SIGN_BIT;
	else
		integer = (uint64) DatumGetInt64(value) ^ SIGN_BIT;
	return quick->ssup_reverse ? ~integer : integer;
}

/* Set each entry's key to its value in a column, and move the NULLs to the front.  Returns how many they are. */
static Size
load_column(const EntrySort *sort, int column, SortedEntry *entries, Size count)
{
	Size nnulls = 0;

	for (Size i = 0; i < count; i++)
	{
		bool is_null;

		CHECK_FOR_INTERRUPTS();
		entries[i].key = (uint64) index_getattr(entries[i].entry, column + 1, sort->descriptor, &is_null);
		if (is_null)
			swap_entries(&entries[i], &entries[nnulls++]);
	}
	return nnulls;
}

/* Sort entries whose keys are loaded and not NULL, with the type's comparison function. */
static void
sort_by_values(const EntrySort *sort, int column, SortedEntry *entries, Size count)
{
	SortSupport order = &sort->columns[column].exact;

	quicksort_values(entries, count, order);
	for (Size start = 0, end = 1; start < count; start = end++)
	{
		CHECK_FOR_INTERRUPTS();
		while (end < count && order->comparator((Datum) entries[start].key, (Datum) entries[end].key, order) == 0)
			end++;
		sort_from_column(sort, column + 1, entries + start, end - start);
	}
}

/* The same, for a column that has integers.  Equal abbreviations leave the order to the values. */
static void
sort_by_integers(const EntrySort *sort, int column, SortedEntry *entries, Size count)
{
	SortSupport quick = &sort->columns[column].quick;

	for (Size i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		entries[i].key = integer_for(quick, (Datum) entries[i].key);
	}
	sort_integers(entries, count);
	for (Size start = 0, end = 1; start < count; start = end++)
	{
		while (end < count && entries[start].key == entries[end].key)
			end++;
		if (end - start == 1)
			continue;
		if (quick->abbrev_converter == NULL)
			sort_from_column(sort, column + 1, entries + start, end - start);
		else
		{
			load_column(sort, column, entries + start, end - start);
			sort_by_values(sort, column, entries + start, end - start);
		}
	}
}

/* Sort entries that are equal in all the columns before this one. */
static void
sort_from_column(const EntrySort *sort, int column, SortedEntry *entries, Size count)
{
	SortedEntry *nulls = entries;
	SortedEntry *others = entries;
	Size nnulls;

	if (count < 2)
		return;
	if (column == sort->ncolumns)
	{
		for (Size i = 0; i < count; i++)
			entries[i].key = (uint64) ItemPointerGetBlockNumber(&entries[i].entry->t_tid) << 16 |
							 ItemPointerGetOffsetNumber(&entries[i].entry->t_tid);
		sort_integers(entries, count);
		return;
	}

	nnulls = load_column(sort, column, entries, count);
	if (sort->columns[column].exact.ssup_nulls_first)
		others += nnulls;
	else
	{
		for (Size i = 0; i < Min(nnulls, count - nnulls); i++)
			swap_entries(&entries[i], &entries[count - 1 - i]);
		nulls += count - nnulls;
	}
	sort_from_column(sort, column + 1, nulls, nnulls);
	if (sort->columns[column].has_integers)
		sort_by_integers(sort, column, others, count - nnulls);
	else
		sort_by_values(sort, column, others, count - nnulls);
}

static void
prepare_order(SortSupport order, Relation index, int column, bool abbreviate)
{
	Oid type = index->rd_opcintype[column];
	Oid support = get_opfamily_proc(index->rd_opfamily[column], type, type, BTSORTSUPPORT_PROC);

	*order = (SortSupportData){
		.ssup_cxt = CurrentMemoryContext,
		.ssup_collation = index->rd_indcollation[column],
		.ssup_reverse = (index->rd_indoption[column] & INDOPTION_DESC) != 0,
		.ssup_nulls_first = (index->rd_indoption[column] & INDOPTION_NULLS_FIRST) != 0,
		.abbreviate = abbreviate,
	};
	if (OidIsValid(support))
		OidFunctionCall1(support, PointerGetDatum(order));
	if (order->comparator == NULL)
		PrepareSortSupportComparisonShim(index_getprocid(index, column + 1, BTORDER_PROC), order);
}

/* Sort entries by key and then by heap TID.  This leaves a little memory behind in the current context. */
void
entries_sort(Relation index, SortedEntry *entries, Size count)
{
	EntrySort sort = {.descriptor = RelationGetDescr(index), .ncolumns = IndexRelationGetNumberOfKeyAttributes(index)};

	sort.columns = palloc(sort.ncolumns * sizeof(SortColumn));
	for (int i = 0; i < sort.ncolumns; i++)
	{
		SortColumn *column = &sort.columns[i];

		prepare_order(&column->exact, index, i, false);
		prepare_order(&column->quick, index, i, true);
		column->has_integers =
			column->quick.comparator == ssup_datum_unsigned_cmp || column->quick.comparator == ssup_datum_int32_cmp;
#if SIZEOF_DATUM >= 8
		column->has_integers |= column->quick.comparator == ssup_datum_signed_cmp;
#endif
	}
	sort_from_column(&sort, 0, entries, count);
}
