/*
 * lasting.h
 *	  A resource owner for temporary files that must outlive transactions.
 *
 * A queue, pile or spool that is made under it keeps its file through commits
 * and aborts, until it is destroyed or the process ends.
 */
#ifndef SLUICE_CORE_LASTING_H
#define SLUICE_CORE_LASTING_H

#include "utils/resowner.h"

extern ResourceOwner lasting_owner(void);
extern bool is_lasting(ResourceOwner owner);

/*
 * Put these around a call that may create or extend a temporary file, so that a
 * lasting one obeys temp_tablespaces.  The call must not read a table or catalog.
 */
typedef struct LastingWrite
{
	ErrorContextCallback on_error;
	Oid database_tablespace;
} LastingWrite;

extern void lasting_write_begin(LastingWrite *write);
extern void lasting_write_end(LastingWrite *write);

#endif /* SLUICE_CORE_LASTING_H */
