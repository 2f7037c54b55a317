/*
 * column_input.h
 *	  Convert one column of a batch, by the cheapest way that each value allows.
 */
#ifndef SLUICE_COLUMN_INPUT_H
#define SLUICE_COLUMN_INPUT_H

#include "fmgr.h"

#include "values/zone.h"

typedef struct ColumnInput
{
	const char *name;
	const ValueType *type; /* this and the next three are those of a domain's base type */
	int32 typmod;
	FmgrInfo function;
	Oid ioparam;
	ZoneUse zone_use;
	Oid domain; /* if the column's type is a domain with constraints */
	void *domain_cache;
	bool has_effects; /* a check of that domain, or of one within the type, may write */
	MemoryContext context;

	ValueStyle style;
} ColumnInput;

extern void column_input_init(ColumnInput *input, Form_pg_attribute attribute);

/* The state for this column's direct converter, but for the arena. */
extern DirectState column_input_state(const ColumnInput *input);

/* The first step, which needs no database.  Returns how many rows it has declined. */
extern int column_input_direct(const ColumnInput *input, DirectColumn *column);

/* All the others.  "errors" is the array that column->errors points to. */
extern void column_input_complete(ColumnInput *input, DirectColumn *column, int ndeclined, SluiceError **errors);

static inline void
column_input_convert(ColumnInput *input, DirectColumn *column, SluiceError **errors)
{
	column_input_complete(input, column, column_input_direct(input, column), errors);
}

#endif /* SLUICE_COLUMN_INPUT_H */
