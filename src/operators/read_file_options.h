/*
 * read_file_options.h
 *	  The options of read_file, and what they say before a file is opened.
 */
#ifndef SLUICE_OPERATORS_READ_FILE_OPTIONS_H
#define SLUICE_OPERATORS_READ_FILE_OPTIONS_H

#include "formats/reader.h"
#include "sluice/operator.h"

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

#endif /* SLUICE_OPERATORS_READ_FILE_OPTIONS_H */
