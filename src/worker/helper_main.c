/*
 * helper_main.c
 *	  The entry point of a helper, which reads one file ahead of its leader.
 *
 * It is apart from read_ahead.c because it parses options, which is graph/'s job.
 */
#include "postgres.h"

#include "core/worker_process.h"
#include "graph/options.h"
#include "operators/file/read_ahead.h"
#include "operators/file/read_file.h"

extern PGDLLEXPORT void sluice_helper_main(Datum argument);

static void
read_for_leader(void *shared, StringInfo task)
{
	const char *current;

	worker_adopt_session();
	read_ahead_serve(options_make_node(options_read(read_file_options, message_get_copy(task), &current)), shared,
					 task);
}

void
sluice_helper_main(Datum argument)
{
	worker_main(argument, read_for_leader);
}
