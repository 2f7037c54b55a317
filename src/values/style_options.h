/*
 * style_options.h
 *	  The options that say how a file spells its values.
 */
#ifndef SLUICE_STYLE_OPTIONS_H
#define SLUICE_STYLE_OPTIONS_H

#include "values/converter.h"
#include "values/style.h"

/* One style for each column, unsettled wherever the options are silent. */
extern ValueStyle *styles_from_options(TupleDesc columns, const ConverterOptions *options);

/* The C strings of one marker or an array of them, from the option "null". */
extern List *null_markers_from_option(Jsonb *json);

#endif /* SLUICE_STYLE_OPTIONS_H */
