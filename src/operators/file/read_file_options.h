/*
 * read_file_options.h
 *	  The options of read_file, and what they say before a file is opened.
 */
#ifndef SLUICE_READ_FILE_OPTIONS_H
#define SLUICE_READ_FILE_OPTIONS_H

#include "formats/csv/csv_scan.h"
#include "formats/text/text_reader.h"
#include "sluice/operator.h"

/* MERGED dialect.h: The options that read_file and write_file share. */

/* From "quote", "escape" and "delimiter"; the last is NULL if it is not given. */
extern CsvDialect dialect_from_options(SluiceNode *node);

/* To be called again by whoever supplies the delimiter. */
extern void dialect_check(const CsvDialect *dialect);

/* An option whose text marks something within a line; NULL if it is absent or empty. */
extern const char *dialect_mark(SluiceNode *node, const char *name);

/* Raise an error if the graph gives this option, which the format does not take. */
extern void dialect_refuse_option(SluiceNode *node, const char *name, const char *format);

enum
{
	PORT_OUT,
	PORT_PREAMBLE,
	PORT_FOOTER,
};

extern const SluiceOption read_file_options[];

extern void read_file_parse_options(SluiceNode *node, ReadOptions *options);
extern ConverterOptions read_file_styles(SluiceNode *node);

/* The columns that the graph gives; NULL if it leaves them to the file. */
extern TupleDesc read_file_declared_columns(SluiceNode *node);

/* Raises an error if there are no columns, or an option names one that is not among them. */
extern void read_file_check_columns(SluiceNode *node, TupleDesc columns, const ReadOptions *options);

#endif /* SLUICE_READ_FILE_OPTIONS_H */
