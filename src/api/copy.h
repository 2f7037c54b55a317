/*
 * copy.h
 *	  COPY FROM STDIN WITH (FORMAT sluice).
 */
#ifndef SLUICE_COPY_H
#define SLUICE_COPY_H

#include "parser/parse_node.h"
#include "utils/jsonb.h"

/* MERGED copy_options.h: From a COPY statement to the arguments of sluice.load(). */

typedef struct LoadArguments
{
	const char *target;
	const char *file_name;
	Jsonb *options;
} LoadArguments;

extern bool copy_has_sluice_format(const CopyStmt *copy);
extern bool copy_wants_stop_notice(const CopyStmt *copy);
extern LoadArguments copy_load_arguments(ParseState *parse, const CopyStmt *copy);

extern void copy_install_hook(void);

#endif /* SLUICE_COPY_H */
