/*
 * self_references.c
 *	  Tell from incoming records which of them refer to which.
 *
 * Both ends of a reference are cast to the key's type and hashed.  The result
 * only decides the order of writing: the table still judges each row.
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

/* MERGED lineage.c: Order records so that parents come first, in bounded memory.
 *
 * This is Tarjan's search for strongly connected components.  Its two stacks
 * are threaded through the vertices, which like the index of keys may be on
 * disk.  Vertices are numbered from 1, so that 0 means none. */

#define TAKEN PG_INT64_MAX

typedef struct Vertex
{
	int64 record;
	int64 depth;  /* its height on the stack; 0 until visited, then TAKEN */
	int64 lowest; /* the least depth that it is known to reach */
	int64 child;  /* the vertex that the search came from */
	int64 below;  /* the next one down the stack */
	int next_link;
	Link links[FLEXIBLE_ARRAY_MEMBER];
} Vertex;

typedef struct Bucket
{
	uint64 key;
	int64 vertex;
} Bucket;

struct Lineage
{
	int nlinks;
	Size vertex_size;
	Scratch *vertices;
	int64 nvertices;
	Scratch *buckets;
	int64 nbuckets;

	int64 last_start; /* all up to here have been visited */
	int64 current;
	int64 top;
	int64 height;
	Vertex *vertex; /* two buffers */
	Vertex *other;
};

Lineage *
lineage_create(int nlinks, Size budget)
{
	Lineage *lineage = palloc0(sizeof(Lineage));

	lineage->nlinks = nlinks;
	lineage->vertex_size = offsetof(Vertex, links) + nlinks * sizeof(Link);
	lineage->vertices = scratch_create(budget / 3 * 2);
	lineage->buckets = scratch_create(budget / 3);
	lineage->vertex = palloc(lineage->vertex_size);
	lineage->other = palloc(lineage->vertex_size);
	return lineage;
}

void
lineage_destroy(Lineage *lineage)
{
	scratch_destroy(lineage->vertices);
	scratch_destroy(lineage->buckets);
	pfree(lineage->vertex);
	pfree(lineage->other);
	pfree(lineage);
}

static Vertex *
load(Lineage *lineage, int64 number, Vertex *buffer)
{
	CHECK_FOR_INTERRUPTS();
	scratch_read(lineage->vertices, (number - 1) * (int64) lineage->vertex_size, buffer, lineage->vertex_size);
	return buffer;
}

static void
save(Lineage *lineage, int64 number, Vertex *vertex)
{
	scratch_write(lineage->vertices, (number - 1) * (int64) lineage->vertex_size, vertex, lineage->vertex_size);
}

void
lineage_add(Lineage *lineage, int64 record, const Link *links)
{
	Vertex *vertex = lineage->vertex;

	memset(vertex, 0, offsetof(Vertex, links));
	vertex->record = record;
	memcpy(vertex->links, links, lineage->nlinks * sizeof(Link));
	save(lineage, ++lineage->nvertices, vertex);
}

/* The first vertex with a key, or 0; "offset" is where its bucket is or would be. */
static int64
find_key(Lineage *lineage, uint64 key, int64 *offset)
{
	for (uint64 position = key % lineage->nbuckets;; position = (position + 1) % lineage->nbuckets)
	{
		Bucket bucket;

		*offset = (int64) (position * sizeof(Bucket));
		scratch_read(lineage->buckets, *offset, &bucket, sizeof(Bucket));
		if (bucket.vertex == 0 || bucket.key == key)
			return bucket.vertex;
	}
}

bool
lineage_index(Lineage *lineage)
{
	bool distinct = true;

	lineage->nbuckets = 2 * lineage->nvertices * lineage->nlinks + 1;
	for (int64 number = 1; number <= lineage->nvertices; number++)
	{
		const Vertex *vertex = load(lineage, number, lineage->vertex);

		for (int i = 0; i < lineage->nlinks; i++)
		{
			Bucket bucket = {vertex->links[i].key, number};
			int64 offset;

			if (bucket.key == 0)
				continue;
			if (find_key(lineage, bucket.key, &offset) == 0)
				scratch_write(lineage->buckets, offset, &bucket, sizeof(Bucket));
			else
				distinct = false;
		}
	}
	return distinct;
}

static void
visit(Lineage *lineage, int64 number, Vertex *vertex)
{
	vertex->depth = vertex->lowest = ++lineage->height;
	vertex->child = lineage->current;
	vertex->below = lineage->top;
	save(lineage, number, vertex);
	lineage->current = lineage->top = number;
}

static void
follow_next_link(Lineage *lineage, Vertex *vertex)
{
	uint64 key = vertex->links[vertex->next_link++].parent;
	int64 offset;
	int64 number = key == 0 ? 0 : find_key(lineage, key, &offset);
	Vertex *parent = number == 0 ? NULL : load(lineage, number, lineage->other);

	if (parent != NULL && parent->depth != 0)
		vertex->lowest = Min(vertex->lowest, parent->depth);
	save(lineage, lineage->current, vertex);
	if (parent != NULL && parent->depth == 0)
		visit(lineage, number, parent);
}

int64
lineage_next_group(Lineage *lineage)
{
	for (;;)
	{
		Vertex *vertex;
		Vertex *child;

		while (lineage->current == 0)
		{
			if (lineage->last_start == lineage->nvertices)
				return 0;
			vertex = load(lineage, ++lineage->last_start, lineage->vertex);
			if (vertex->depth == 0)
				visit(lineage, lineage->last_start, vertex);
		}

		vertex = load(lineage, lineage->current, lineage->vertex);
		if (vertex->next_link < lineage->nlinks)
		{
			follow_next_link(lineage, vertex);
			continue;
		}

		lineage->current = vertex->child;
		if (vertex->lowest == vertex->depth)
			return lineage->height - vertex->depth + 1;
		child = load(lineage, vertex->child, lineage->other);
		child->lowest = Min(child->lowest, vertex->lowest);
		save(lineage, vertex->child, child);
	}
}

int64
lineage_take(Lineage *lineage)
{
	Vertex *vertex = load(lineage, lineage->top, lineage->vertex);

	vertex->depth = TAKEN;
	save(lineage, lineage->top, vertex);
	lineage->top = vertex->below;
	lineage->height--;
	return vertex->record;
}

/* MERGED self_references.c */

typedef struct HashedPart
{
	int field;		 /* or NO_FIELD */
	ExprState *cast; /* or NULL */
	TypeCacheEntry *type;
	Oid collation;
} HashedPart;

typedef struct Reference
{
	int nparts;
	HashedPart key[INDEX_MAX_KEYS];
	HashedPart parent[INDEX_MAX_KEYS];
} Reference;

typedef struct Linking
{
	const SelfReferences *self;
	const SluiceBatch *batch;
	Link *links;
} Linking;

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

SelfReferences *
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
		Reference *reference = palloc(sizeof(Reference));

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

/* Zero if a part is NULL or unknown.  The seed keeps the foreign keys apart. */
static uint64
hash_parts(const Linking *linking, int row, const HashedPart *parts, int nparts, int seed)
{
	ExprContext *context = linking->self->context;
	uint64 hash = seed;

	for (const HashedPart *part = parts; part < parts + nparts; part++)
	{
		Datum value;
		bool is_null = part->field == NO_FIELD || sluice_row_nulls(linking->batch, row)[part->field];

		if (is_null)
			return 0;
		value = sluice_row_values(linking->batch, row)[part->field];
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
	const Linking *linking = arg;
	Link *links = linking->links + (Size) row * linking->self->count;

	for (int i = 0; i < linking->self->count; i++)
	{
		const Reference *reference = list_nth(linking->self->references, i);

		links[i].key = hash_parts(linking, row, reference->key, reference->nparts, i);
		links[i].parent = hash_parts(linking, row, reference->parent, reference->nparts, i);
	}
}

Link *
self_references_link(SelfReferences *self, const SluiceBatch *batch)
{
	Linking linking = {self, batch, palloc0((Size) batch->nrows * self->count * sizeof(Link))};

	/* A value that cannot be cast links to nothing, and is refused when it is written. */
	ResetExprContext(self->context);
	guard_rows(link_row, &linking, batch->nrows, false, palloc(batch->nrows * sizeof(SluiceError *)));
	return linking.links;
}

/* MERGED holdback.c: Keep the records for a table that refers to itself, and release parents first.
 *
 * One round is enough when the records show who is whose parent.  They may not:
 * a key may repeat, or come from a default or a trigger.  Then those that find
 * no parent go round again, until a round changes nothing; the next is the last. */

typedef struct Round
{
	Scratch *records; /* a PackedBatch for each, known by its offset */
	int64 bytes;
	int64 count;
	Lineage *lineage;
} Round;

struct Holdback
{
	const Target *target;
	SelfReferences *references;
	MemoryContext memory;
	Size budget;

	Round filling;
	Round draining;
	bool is_last_round;
	bool gave_cycle;
	int64 group; /* the size of one that is found, but not yet taken */
};

/* Two rounds exist at a time, and each has two parts. */
static Round
round_create(const Holdback *holdback)
{
	MemoryContext caller = MemoryContextSwitchTo(holdback->memory);
	Round round = {
		.records = scratch_create(holdback->budget / 4),
		.lineage = lineage_create(holdback->references->count, holdback->budget / 4),
	};

	MemoryContextSwitchTo(caller);
	return round;
}

static void
round_destroy(Round *round)
{
	scratch_destroy(round->records);
	lineage_destroy(round->lineage);
}

Holdback *
holdback_create(const Target *target)
{
	SelfReferences *references = self_references_create(target);
	Holdback *holdback;

	if (references == NULL)
		return NULL;
	holdback = palloc0(sizeof(Holdback));
	holdback->target = target;
	holdback->references = references;
	holdback->memory = CurrentMemoryContext;
	holdback->budget = target->memory_limit;
	holdback->filling = round_create(holdback);
	holdback->draining = round_create(holdback);
	return holdback;
}

void
holdback_destroy(Holdback *holdback)
{
	round_destroy(&holdback->filling);
	round_destroy(&holdback->draining);
}

void
holdback_put(Holdback *holdback, const SluiceBatch *batch)
{
	Round *round = &holdback->filling;
	const Link *links = self_references_link(holdback->references, batch);

	for (int row = 0; row < batch->nrows; row++)
	{
		SluiceBatch record = batch_slice(batch, row, 1);
		PackedBatch *packed = batch_pack(&record, holdback->target->fields);

		lineage_add(round->lineage, round->bytes, links + (Size) row * holdback->references->count);
		scratch_write(round->records, round->bytes, packed, packed->size);
		round->bytes += (int64) packed->size;
		round->count++;
		pfree(packed);
	}
}

static void
begin_round(Holdback *holdback)
{
	bool stalled = holdback->filling.count == holdback->draining.count;
	bool distinct;

	round_destroy(&holdback->draining);
	holdback->draining = holdback->filling;
	holdback->filling = round_create(holdback);
	distinct = lineage_index(holdback->draining.lineage);
	holdback->is_last_round = stalled || (distinct && holdback->references->exact);
}

/* Add the group's next record to a batch, and return its size. */
static Size
take_record(Holdback *holdback, SluiceBatch *batch)
{
	Round *round = &holdback->draining;
	int64 offset = lineage_take(round->lineage);
	PackedBatch header;
	PackedBatch *packed;

	scratch_read(round->records, offset, &header, sizeof(header));
	packed = palloc_extended(header.size, MCXT_ALLOC_HUGE);
	scratch_read(round->records, offset, packed, header.size);
	batch_rebase(packed, holdback->target->fields);
	batch_append_rows(batch, &packed->batch, 0, 1);
	return header.size;
}

static Size
row_size(int nfields)
{
	return nfields * (sizeof(Datum) + sizeof(bool)) + sizeof(SluiceOrigin);
}

static void
check_cycle_size(const Holdback *holdback, Size bytes)
{
	if (bytes > Min(holdback->budget, MaxAllocSize))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("a cycle of %lld records that refer to each other does not fit in memory",
					   (long long) holdback->group),
				errhint("Raise \"sluice.memory_limit\"."));
}

static const SluiceBatch *
take_cycle(Holdback *holdback)
{
	int nfields = holdback->target->fields->natts;
	Size bytes = holdback->group * row_size(nfields);
	SluiceBatch *batch;

	check_cycle_size(holdback, bytes);
	batch = batch_create(nfields, (int) holdback->group);
	while (batch->nrows < holdback->group)
	{
		bytes += take_record(holdback, batch);
		check_cycle_size(holdback, bytes);
	}
	holdback->group = 0;
	return batch;
}

const SluiceBatch *
holdback_next(Holdback *holdback, int64 rows_wanted)
{
	int nfields = holdback->target->fields->natts;
	Size most_bytes = Min(holdback->budget / 4, MaxAllocSize);
	int capacity = (int) Max(SLUICE_BATCH_ROWS, Min(rows_wanted, (int64) (most_bytes / row_size(nfields))));
	SluiceBatch *batch;
	Size bytes = 0;

	while (holdback->group == 0 && (holdback->group = lineage_next_group(holdback->draining.lineage)) == 0)
	{
		if (holdback->filling.count == 0)
			return NULL;
		begin_round(holdback);
	}

	/* Alone, because a refusal makes the writer take its batch apart. */
	holdback->gave_cycle = holdback->group > 1;
	if (holdback->gave_cycle)
		return take_cycle(holdback);

	batch = batch_create(nfields, capacity);
	while (holdback->group == 1 && batch->nrows < capacity && bytes < most_bytes)
	{
		bytes += take_record(holdback, batch);
		holdback->group = lineage_next_group(holdback->draining.lineage);
	}
	return batch;
}

bool
holdback_gave_cycle(const Holdback *holdback)
{
	return holdback->gave_cycle;
}

bool
holdback_retry(Holdback *holdback, const SluiceBatch *batch, int row, const SluiceError *error)
{
	SluiceBatch record = batch_slice(batch, row, 1);

	if (holdback->is_last_round || error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION)
		return false;
	holdback_put(holdback, &record);
	return true;
}
