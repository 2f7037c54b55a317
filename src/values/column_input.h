/*
 * column_input.h
 *	  Convert one column of a batch, by the cheapest way that each value allows.
 */
#ifndef SLUICE_COLUMN_INPUT_H
#define SLUICE_COLUMN_INPUT_H

#include "fmgr.h"

#include "values/input_reach.h"
#include "values/style.h"

typedef struct ColumnInput
{
	const char *name;
	const ValueType *type; /* this and the next three are those of a domain's base type */
	int32 typmod;
	FmgrInfo function;
	Oid ioparam;
	int16 length;
	bool by_value;
	ZoneUse zone_use;
	Oid domain; /* if the column's type is a domain with constraints */
	void *domain_cache;
	bool has_effects; /* a check of that domain, or of one within the type, may write */
	MemoryContext context;

	ValueStyle style;
} ColumnInput;

extern void column_input_init(ColumnInput *input, Form_pg_attribute attribute);
extern DirectState column_input_state(const ColumnInput *input);
extern int column_input_direct(const ColumnInput *input, DirectColumn *column);
extern void column_input_complete(ColumnInput *input, DirectColumn *column, int ndeclined, SluiceError **errors);
extern void column_input_attempt(ColumnInput *input, DirectColumn *column, int count, InputReach reach,
								 bool *converted);
extern int column_input_first_invalid(ColumnInput *input, const FieldText *fields, int count);

#endif /* SLUICE_COLUMN_INPUT_H */
