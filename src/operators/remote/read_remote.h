/*
 * read_remote.h
 *	  What the files of read_remote share.
 */
#ifndef SLUICE_READ_REMOTE_H
#define SLUICE_READ_REMOTE_H

#include "operators/remote/remote_pool.h"
#include "values/converter.h"

/* A column of the query's result, as the far side describes it. */
typedef struct RemoteColumn
{
	Oid type;
	Oid table; /* or view; InvalidOid for a computed column */
	int number;
} RemoteColumn;

/* The table or query on the far side, and what is asked of it. */
typedef struct RemoteSelect
{
	const char *name; /* as a source */
	char *table;	  /* or NULL */
	const char *from; /* the table, or the query in parentheses */
	List *args;
	List *lasting_args; /* the same without the run's id, so that they can name a watermark */

	TupleDesc offered;	   /* its columns, with the types that suit them here; names may repeat */
	RemoteColumn *columns; /* the same, in the far side's terms */
	List *fields;		   /* the positions of those to fetch: first one for each of the node's columns */
	const char *where;	   /* or NULL */
} RemoteSelect;

/* read_remote_select.c */
extern RemoteSelect *remote_select_create(SluiceNode *node);
extern void remote_select_describe(RemoteSelect *select, SluiceNode *node, Remote *remote);
extern void remote_select_columns(RemoteSelect *select, TupleDesc columns);
extern int remote_select_find(const RemoteSelect *select, const char *name);
extern char *remote_select_alias(int position);
extern char *remote_select_sql(const RemoteSelect *select);

/* read_remote_output.c: set the connection up to print the fields exactly, and return the query to run. */
extern char *remote_output_prepare(const RemoteSelect *select, Remote *remote);

/* A converter that guesses no style from the values; the arguments are those of converter_begin(). */
static inline Converter *
remote_converter(TupleDesc columns, const char *source, const int *field_of_column, int nfields)
{
	Converter *converter = converter_create(columns, &(ConverterOptions){.unstyled = true});

	converter_begin(converter, source, field_of_column, nfields, NUMBERS_NATIVE);
	return converter;
}

/* read_remote_changing.c: the names of the columns that differ each time a row is read. */
extern List *remote_changing_columns(const RemoteSelect *select, Remote *remote);

/* read_remote_watermark.c */
typedef struct RemoteWatermark RemoteWatermark;

/* Adds to the select's fields, condition and arguments.  NULL if the node has no watermark. */
extern RemoteWatermark *remote_watermark_begin(SluiceNode *node, RemoteSelect *select, Remote *remote);

/* Remove the rows that earlier runs took, and return how many are left. */
extern int remote_watermark_filter(RemoteWatermark *self, FieldText *fields, int nrows);
extern void remote_watermark_save(RemoteWatermark *self);

#endif /* SLUICE_READ_REMOTE_H */
