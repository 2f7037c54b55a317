/*
 * self_references.c
 *	  Order the records for a table that references itself, so that parents come first.
 *
 * A SelfRefBuffer keeps all the records, on disk if need be.  Both ends of each reference are cast
 * to the key's type and hashed, and the records are sorted topologically by those hashes.  That
 * decides only the order of writing: the table's own foreign keys still check each row.
 *
 * One round is enough when the records show who is whose parent.  They may not, since a key may
 * repeat, or come from a default or a trigger.  Then the records that find no parent are tried
 * again in another round.  When a round changes nothing, the next is the last.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/batch.h"
#include "core/guard.h"
#include "core/spill.h"
#include "table/constraints/self_references.h"

/* -------------------------------------------------------- topological sort */

/*
 * This is Tarjan's search for strongly connected components, in bounded memory.  Its two stacks are
 * threaded through the vertices, which like the hash table of keys may be on disk.  Vertices are
 * numbered from 1, so that 0 means none.
 */

/* A record's own key and the one that it references, for one foreign key.  Both are hashes, and zero means none. */
typedef struct RecordLink
{
	uint64 key;
	uint64 parent;
} RecordLink;

#define TAKEN PG_INT64_MAX

typedef struct Vertex
{
	int64 record; /* the caller's number for it */
	int64 depth;  /* its height on the stack; 0 until visited, then TAKEN */
	int64 lowest; /* the least depth that it is known to reach */
	int64 child;  /* the vertex that the search came from */
	int64 below;  /* the next one down the stack */
	int next_link;
	RecordLink links[FLEXIBLE_ARRAY_MEMBER];
} Vertex;

typedef struct KeyBucket
{
	uint64 key;
	int64 vertex;
} KeyBucket;

typedef struct TopoSort
{
	int nlinks;
	Size vertex_size;
	SpillArray *vertices;
	int64 nvertices;
	SpillArray *buckets;
	int64 nbuckets;

	int64 last_start; /* all vertices up to this one have been visited */
	int64 current;	  /* where the search is, or 0 */
	int64 top;		  /* of the stack of vertices that are visited but not taken */
	int64 height;
	Vertex *vertex; /* these two are space to load vertices into */
	Vertex *other;
} TopoSort;

static TopoSort *
toposort_create(int nlinks, Size budget)
{
	TopoSort *sort = palloc0(sizeof(TopoSort));

	sort->nlinks = nlinks;
	sort->vertex_size = offsetof(Vertex, links) + nlinks * sizeof(RecordLink);
	sort->vertices = spill_array_create(budget / 3 * 2);
	sort->buckets = spill_array_create(budget / 3);
	sort->vertex = palloc(sort->vertex_size);
	sort->other = palloc(sort->vertex_size);
	return sort;
}

static void
toposort_destroy(TopoSort *sort)
{
	spill_array_destroy(sort->vertices);
	spill_array_destroy(sort->buckets);
	pfree(sort->vertex);
	pfree(sort->other);
	pfree(sort);
}

static Vertex *
load_vertex(TopoSort *sort, int64 number, Vertex *buffer)
{
	CHECK_FOR_INTERRUPTS();
	spill_array_read(sort->vertices, (number - 1) * (int64) sort->vertex_size, buffer, sort->vertex_size);
	return buffer;
}

static void
save_vertex(TopoSort *sort, int64 number, Vertex *vertex)
{
	spill_array_write(sort->vertices, (number - 1) * (int64) sort->vertex_size, vertex, sort->vertex_size);
}

static void
toposort_add(TopoSort *sort, int64 record, const RecordLink *links)
{
	Vertex *vertex = sort->vertex;

	memset(vertex, 0, offsetof(Vertex, links));
	vertex->record = record;
	memcpy(vertex->links, links, sort->nlinks * sizeof(RecordLink));
	save_vertex(sort, ++sort->nvertices, vertex);
}

/* Return the first vertex with a key, or 0.  *offset gets the position where its bucket is or would be. */
static int64
find_key(TopoSort *sort, uint64 key, int64 *offset)
{
	for (uint64 position = key % sort->nbuckets;; position = (position + 1) % sort->nbuckets)
	{
		KeyBucket bucket;

		*offset = (int64) (position * sizeof(KeyBucket));
		spill_array_read(sort->buckets, *offset, &bucket, sizeof(KeyBucket));
		if (bucket.vertex == 0 || bucket.key == key)
			return bucket.vertex;
	}
}

/* Build the hash table, after the last vertex.  Returns false if a key repeats; its first vertex is the parent. */
static bool
toposort_index(TopoSort *sort)
{
	bool distinct = true;

	sort->nbuckets = 2 * sort->nvertices * sort->nlinks + 1;
	for (int64 number = 1; number <= sort->nvertices; number++)
	{
		const Vertex *vertex = load_vertex(sort, number, sort->vertex);

		for (int i = 0; i < sort->nlinks; i++)
		{
			KeyBucket bucket = {vertex->links[i].key, number};
			int64 offset;

			if (bucket.key == 0)
				continue;
			if (find_key(sort, bucket.key, &offset) == 0)
				spill_array_write(sort->buckets, offset, &bucket, sizeof(KeyBucket));
			else
				distinct = false;
		}
	}
	return distinct;
}

static void
push_vertex(TopoSort *sort, int64 number, Vertex *vertex)
{
	vertex->depth = vertex->lowest = ++sort->height;
	vertex->child = sort->current;
	vertex->below = sort->top;
	save_vertex(sort, number, vertex);
	sort->current = sort->top = number;
}

/* Go on to the current vertex's next parent if that is new, or else note how deep in the stack it is. */
static void
follow_next_link(TopoSort *sort, Vertex *vertex)
{
	uint64 key = vertex->links[vertex->next_link++].parent;
	int64 offset;
	int64 number = key == 0 ? 0 : find_key(sort, key, &offset);
	Vertex *parent = number == 0 ? NULL : load_vertex(sort, number, sort->other);

	if (parent != NULL && parent->depth != 0)
		vertex->lowest = Min(vertex->lowest, parent->depth);
	save_vertex(sort, sort->current, vertex);
	if (parent != NULL && parent->depth == 0)
		push_vertex(sort, number, parent);
}

/*
 * Find the next group and return its size, or 0 at the end.  A group is one record, or all that are
 * each other's ancestors.  Records keep their order, except that a parent moves ahead of its first
 * child.
 */
static int64
toposort_next_group(TopoSort *sort)
{
	for (;;)
	{
		Vertex *vertex;
		Vertex *child;

		while (sort->current == 0)
		{
			if (sort->last_start == sort->nvertices)
				return 0;
			vertex = load_vertex(sort, ++sort->last_start, sort->vertex);
			if (vertex->depth == 0)
				push_vertex(sort, sort->last_start, vertex);
		}

		vertex = load_vertex(sort, sort->current, sort->vertex);
		if (vertex->next_link < sort->nlinks)
		{
			follow_next_link(sort, vertex);
			continue;
		}

		sort->current = vertex->child;
		if (vertex->lowest == vertex->depth)
			return sort->height - vertex->depth + 1;
		child = load_vertex(sort, vertex->child, sort->other);
		child->lowest = Min(child->lowest, vertex->lowest);
		save_vertex(sort, vertex->child, child);
	}
}

/* Pop a record of the group that was found.  Call this once for each. */
static int64
toposort_take(TopoSort *sort)
{
	Vertex *vertex = load_vertex(sort, sort->top, sort->vertex);

	Assert(sort->height > 0 && vertex->depth == sort->height);
	vertex->depth = TAKEN;
	save_vertex(sort, sort->top, vertex);
	sort->top = vertex->below;
	sort->height--;
	return vertex->record;
}

/* ------------------------------------------------------ hashing references */

/* How to hash one column of a key from an incoming record. */
typedef struct HashedPart
{
	int field;		 /* or NO_FIELD */
	ExprState *cast; /* or NULL */
	TypeCacheEntry *type;
	Oid collation;
} HashedPart;

typedef struct SelfReference
{
	int nparts;
	HashedPart key[INDEX_MAX_KEYS];	   /* the referenced columns */
	HashedPart parent[INDEX_MAX_KEYS]; /* the referencing ones */
} SelfReference;

typedef struct SelfReferences
{
	List *references;
	int count;
	bool exact; /* the table will see the very keys that the records have */
	ExprContext *context;

	/* The records that are being hashed, and "count" links for each. */
	const SluiceBatch *batch;
	RecordLink *links;
} SelfReferences;

/* Return the ForeignKeyCacheInfo of each enforced foreign key by which a row may reference one of the same table. */
List *
self_references_of(Relation relation)
{
	Oid table = RelationGetRelid(relation);
	List *holders = lappend_oid(relation->rd_rel->relispartition ? get_partition_ancestors(table) : NIL, table);
	List *result = NIL;
	ListCell *cell;

	foreach(cell, RelationGetFKeyList(relation))
	{
		const ForeignKeyCacheInfo *key = lfirst(cell);

		if (foreign_key_is_enforced(key) && list_member_oid(holders, key->confrelid))
			result = lappend(result, copyObjectImpl(key));
	}
	return result;
}

/* Prepare to hash a column's field as a value of the referenced column "key".  Clears self->exact in any doubt. */
static HashedPart
make_part(SelfReferences *self, const Target *target, int column, Form_pg_attribute key)
{
	int32 typmod = key->atttypmod;
	Oid type = getBaseTypeAndTypmod(key->atttypid, &typmod);
	HashedPart part = {target->field_of[column], NULL, lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC_FINFO),
					   key->attcollation};
	Form_pg_attribute field;
	CaseTestExpr *value;
	Node *cast;

	if (part.field == NO_FIELD || !OidIsValid(part.type->hash_extended_proc))
		self->exact = false;
	if (part.field == NO_FIELD)
		return part;
	field = TupleDescAttr(target->fields, part.field);
	if (target_attribute(target, column)->atthasdef)
		self->exact = false;
	if (field->atttypid == key->atttypid && field->atttypmod == key->atttypmod)
		return part;

	value = makeNode(CaseTestExpr);
	value->typeId = field->atttypid;
	value->typeMod = field->atttypmod;
	value->collation = field->attcollation;
	cast = coerce_to_target_type(NULL, (Node *) value, value->typeId, type, typmod, COERCION_EXPLICIT,
								 COERCE_IMPLICIT_CAST, -1);
	self->exact = false;
	if (cast == NULL)
		part.field = NO_FIELD;
	else
	{
		assign_expr_collations(NULL, cast);
		part.cast = ExecInitExpr(expression_planner((Expr *) cast), NULL);
	}
	return part;
}

static SelfReferences *
self_references_create(const Target *target)
{
	Relation relation = target->relation;
	List *keys = self_references_of(relation);
	SelfReferences *self;
	ListCell *cell;

	if (keys == NIL)
		return NULL;
	self = palloc0(sizeof(SelfReferences));
	self->count = list_length(keys);
	self->context = CreateStandaloneExprContext();
	self->exact = relation->rd_rel->relkind == RELKIND_RELATION && relation->rd_rules == NULL &&
				  (relation->trigdesc == NULL || !relation->trigdesc->trig_insert_before_row);

	foreach(cell, keys)
	{
		const ForeignKeyCacheInfo *info = lfirst(cell);
		SelfReference *reference = palloc(sizeof(SelfReference));

		reference->nparts = info->nkeys;
		for (int i = 0; i < info->nkeys; i++)
		{
			/* By name, as a partition may number its columns differently. */
			int column =
				get_attnum(RelationGetRelid(relation), get_attname(info->confrelid, info->confkey[i], false)) - 1;
			FormData_pg_attribute key = *TupleDescAttr(target->columns, column);

			reference->key[i] = make_part(self, target, column, &key);
			reference->parent[i] = make_part(self, target, info->conkey[i] - 1, &key);
		}
		self->references = lappend(self->references, reference);
	}
	return self;
}

/* Return a key's hash, or zero if a part is NULL or unknown.  The seed keeps different foreign keys apart. */
static uint64
hash_parts(const SelfReferences *self, int row, const HashedPart *parts, int nparts, int seed)
{
	ExprContext *context = self->context;
	uint64 hash = seed;

	for (const HashedPart *part = parts; part < parts + nparts; part++)
	{
		Datum value;
		bool is_null = part->field == NO_FIELD || sluice_row_nulls(self->batch, row)[part->field];

		if (is_null)
			return 0;
		value = sluice_row_values(self->batch, row)[part->field];
		if (part->cast != NULL)
		{
			context->caseValue_datum = value;
			context->caseValue_isNull = false;
			value = ExecEvalExpr(part->cast, context, &is_null);
			if (is_null)
				return 0;
		}
		if (OidIsValid(part->type->hash_extended_proc))
			hash = hash_combine64(hash,
								  DatumGetUInt64(FunctionCall2Coll(&part->type->hash_extended_proc_finfo,
																   part->collation, value, UInt64GetDatum(hash + 1))));
		else
			hash =
				hash_combine64(hash, hash_bytes_uint32_extended(
										 datum_image_hash(value, part->type->typbyval, part->type->typlen), hash + 1));
	}
	return Max(hash, 1);
}

static void
link_row(void *arg, int row)
{
	const SelfReferences *self = arg;
	RecordLink *links = self->links + (Size) row * self->count;

	for (int i = 0; i < self->count; i++)
	{
		const SelfReference *reference = list_nth(self->references, i);

		links[i].key = hash_parts(self, row, reference->key, reference->nparts, i);
		links[i].parent = hash_parts(self, row, reference->parent, reference->nparts, i);
	}
}

static RecordLink *
self_references_link(SelfReferences *self, const SluiceBatch *batch)
{
	self->batch = batch;
	self->links = palloc0((Size) batch->nrows * self->count * sizeof(RecordLink));

	/* A value that cannot be cast links to nothing, and is refused when it is written. */
	ResetExprContext(self->context);
	guard_rows(link_row, self, batch->nrows, false, palloc(batch->nrows * sizeof(SluiceError *)));
	return self->links;
}

/* -------------------------------------------------------------- the buffer */

typedef struct SelfRefRound
{
	SpillArray *records; /* a PackedBatch for each record, whose offset is its number in the sort */
	int64 bytes;
	int64 count;
	TopoSort *sort;
} SelfRefRound;

struct SelfRefBuffer
{
	const Target *target;
	SelfReferences *references;
	MemoryContext memory;
	Size budget;

	SelfRefRound filling;  /* takes new records, and those to be tried again */
	SelfRefRound draining; /* gives them out in order */
	bool is_last_round;
	bool gave_cycle;
	int64 group; /* the size of a group that is found but not yet taken, or 0 */
};

/* Each of its two parts gets a quarter of the budget, because two rounds exist at a time. */
static SelfRefRound
round_create(const SelfRefBuffer *buffer)
{
	MemoryContext caller = MemoryContextSwitchTo(buffer->memory);
	SelfRefRound round = {
		.records = spill_array_create(buffer->budget / 4),
		.sort = toposort_create(buffer->references->count, buffer->budget / 4),
	};

	MemoryContextSwitchTo(caller);
	return round;
}

static void
round_destroy(SelfRefRound *round)
{
	spill_array_destroy(round->records);
	toposort_destroy(round->sort);
}

/* Make a buffer for a bound target, or return NULL if the table does not reference itself. */
SelfRefBuffer *
self_ref_buffer_create(const Target *target)
{
	SelfReferences *references = self_references_create(target);
	SelfRefBuffer *buffer;

	if (references == NULL)
		return NULL;
	buffer = palloc0(sizeof(SelfRefBuffer));
	buffer->target = target;
	buffer->references = references;
	buffer->memory = CurrentMemoryContext;
	buffer->budget = target->memory_limit;
	buffer->filling = round_create(buffer);
	buffer->draining = round_create(buffer);
	return buffer;
}

void
self_ref_buffer_destroy(SelfRefBuffer *buffer)
{
	round_destroy(&buffer->filling);
	round_destroy(&buffer->draining);
}

void
self_ref_buffer_put(SelfRefBuffer *buffer, const SluiceBatch *batch)
{
	SelfRefRound *round = &buffer->filling;
	const RecordLink *links = self_references_link(buffer->references, batch);

	for (int row = 0; row < batch->nrows; row++)
	{
		SluiceBatch record = batch_slice(batch, row, 1);
		PackedBatch *packed = batch_pack(&record, buffer->target->fields);

		toposort_add(round->sort, round->bytes, links + (Size) row * buffer->references->count);
		spill_array_write(round->records, round->bytes, packed, packed->size);
		round->bytes += (int64) packed->size;
		round->count++;
		pfree(packed);
	}
}

static void
begin_round(SelfRefBuffer *buffer)
{
	bool stalled = buffer->filling.count == buffer->draining.count;
	bool distinct;

	round_destroy(&buffer->draining);
	buffer->draining = buffer->filling;
	buffer->filling = round_create(buffer);
	distinct = toposort_index(buffer->draining.sort);
	buffer->is_last_round = stalled || (distinct && buffer->references->exact);
}

/* Add the group's next record to a batch, and return its size. */
static Size
take_record(SelfRefBuffer *buffer, SluiceBatch *batch)
{
	SelfRefRound *round = &buffer->draining;
	int64 offset = toposort_take(round->sort);
	PackedBatch header;
	PackedBatch *packed;

	spill_array_read(round->records, offset, &header, sizeof(header));
	packed = palloc_extended(header.size, MCXT_ALLOC_HUGE);
	spill_array_read(round->records, offset, packed, header.size);
	batch_rebase(packed, buffer->target->fields);
	batch_append_rows(batch, &packed->batch, 0, 1);
	return header.size;
}

static Size
row_size(int nfields)
{
	return nfields * (sizeof(Datum) + sizeof(bool)) + sizeof(SluiceOrigin);
}

static void
check_cycle_size(const SelfRefBuffer *buffer, Size bytes)
{
	if (bytes > Min(buffer->budget, MaxAllocSize))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("a cycle of %lld records that refer to each other does not fit in memory",
					   (long long) buffer->group),
				errhint("Raise \"sluice.memory_limit\"."));
}

static const SluiceBatch *
take_cycle(SelfRefBuffer *buffer)
{
	int nfields = buffer->target->fields->natts;
	Size bytes = buffer->group * row_size(nfields);
	SluiceBatch *batch;

	check_cycle_size(buffer, bytes);
	batch = batch_create(nfields, (int) buffer->group);
	while (batch->nrows < buffer->group)
	{
		bytes += take_record(buffer, batch);
		check_cycle_size(buffer, bytes);
	}
	buffer->group = 0;
	return batch;
}

/*
 * Once all records are in, return the next ones to write, in the current memory context, or NULL at
 * the end.  They are either one whole cycle, or up to "rows_wanted" records; that is taken to be at
 * least a batch.
 */
const SluiceBatch *
self_ref_buffer_next(SelfRefBuffer *buffer, int64 rows_wanted)
{
	int nfields = buffer->target->fields->natts;
	Size max_bytes = Min(buffer->budget / 4, MaxAllocSize);
	int capacity = (int) Max(SLUICE_BATCH_ROWS, Min(rows_wanted, (int64) (max_bytes / row_size(nfields))));
	SluiceBatch *batch;
	Size bytes = 0;

	while (buffer->group == 0 && (buffer->group = toposort_next_group(buffer->draining.sort)) == 0)
	{
		if (buffer->filling.count == 0)
			return NULL;
		begin_round(buffer);
	}

	/* A cycle goes alone, because another row's failure would make the writer split it. */
	buffer->gave_cycle = buffer->group > 1;
	if (buffer->gave_cycle)
		return take_cycle(buffer);

	batch = batch_create(nfields, capacity);
	while (buffer->group == 1 && batch->nrows < capacity && bytes < max_bytes)
	{
		bytes += take_record(buffer, batch);
		buffer->group = toposort_next_group(buffer->draining.sort);
	}
	return batch;
}

/* Are the latest records a cycle, which must be written by one statement? */
bool
self_ref_buffer_gave_cycle(const SelfRefBuffer *buffer)
{
	return buffer->gave_cycle;
}

/* Offer back a record that failed.  Returns true if it will come again in the next round. */
bool
self_ref_buffer_retry(SelfRefBuffer *buffer, const SluiceBatch *batch, int row, const SluiceError *error)
{
	SluiceBatch record = batch_slice(batch, row, 1);

	if (buffer->is_last_round || error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION)
		return false;
	self_ref_buffer_put(buffer, &record);
	return true;
}
