/*
 * print.h
 *	  Query results as a table, CSV or JSON.
 */
#ifndef SLUICE_CLI_PRINT_H
#define SLUICE_CLI_PRINT_H

#include "cli/cli.h"

typedef enum PrintFormat
{
	PRINT_TABLE,
	PRINT_CSV,
	PRINT_JSON,		   /* an array, with an object on each line */
	PRINT_JSON_OBJECT, /* for a query that gives one row */
	PRINT_LINES		   /* the first column alone */
} PrintFormat;

/* The flags that chosen_format() reads. */
#define FORMAT_FLAGS                                                                                                   \
	{"json", NULL, "print JSON", 0},                                                                                   \
	{                                                                                                                  \
		"csv", NULL, "print CSV", 0                                                                                    \
	}

extern PrintFormat chosen_format(const Arguments *arguments);

/* Like query(), but stream the rows to standard output. */
extern void print_result(PGconn *conn, PrintFormat format, const char *sql, int count, const char *const *values);

/* End the client unless all that it has printed could be written. */
extern void flush_output(void);

#endif
