/*
 * foreign_writer.h
 *	  The postgres_fdw servers that hold a table's rows.
 */
#ifndef SLUICE_FOREIGN_WRITER_H
#define SLUICE_FOREIGN_WRITER_H

#include "core/guard.h"
#include "table/target.h"

extern bool is_postgres_fdw_table(Oid table);

/* The option "batch_size" of a foreign table or else its server; 0 if neither has it. */
extern int foreign_batch_size(Oid table);

/* Those of a table and its partitions that are on other servers. */
extern List *remote_tables_of(Oid table);

/* Is it, or any of its partitions, a foreign table of another wrapper than postgres_fdw? */
extern bool has_other_wrapper(Oid table);

/* Do work on remote tables.  An error that may come from a server gets its name. */
extern void servers_call(List *tables, GuardedWork work, void *arg);

/* For a target that SQL will write to: refuse what would misplace rows, and point out what will be slow. */
extern void servers_check_statements(const Target *target);

#endif /* SLUICE_FOREIGN_WRITER_H */
