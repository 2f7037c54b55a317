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
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/guard.h"
#include "table/self_references.h"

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
