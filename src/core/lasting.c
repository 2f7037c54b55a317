/*
 * lasting.c
 *	  A resource owner for temporary files that must outlive transactions.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "core/lasting.h"

static ResourceOwner lasting = NULL;

ResourceOwner
lasting_owner(void)
{
	if (lasting == NULL)
		lasting = ResourceOwnerCreate(NULL, "sluice");
	return lasting;
}

bool
is_lasting(ResourceOwner owner)
{
	return owner == lasting;
}

static void
restore_tablespace(void *arg)
{
	MyDatabaseTableSpace = ((LastingWrite *) arg)->database_tablespace;
}

/*
 * The server puts a file that outlives its transaction in the database's own
 * tablespace, and offers no way to choose.  So for the length of the call, the
 * next temporary tablespace passes for the database's.  An error ends that
 * before any other context callback can read a catalog.
 */
void
lasting_write_begin(LastingWrite *write)
{
	Oid tablespace = InvalidOid;

	/* Only a process that has lasting files pays for the look-up. */
	if (lasting != NULL)
	{
		PrepareTempTablespaces();
		tablespace = GetNextTempTableSpace();
	}
	*write = (LastingWrite){
		.on_error = {.previous = error_context_stack, .callback = restore_tablespace, .arg = write},
		.database_tablespace = MyDatabaseTableSpace,
	};
	error_context_stack = &write->on_error;
	if (OidIsValid(tablespace))
		MyDatabaseTableSpace = tablespace;
}

void
lasting_write_end(LastingWrite *write)
{
	restore_tablespace(write);
	error_context_stack = write->on_error.previous;
}
