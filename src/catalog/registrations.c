/*
 * registrations.c
 *	  The operators that superusers have registered.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "catalog/access.h"
#include "catalog/registrations.h"

/*
 * Return the Registration of a name, or with NULL all in name order.  A restore can leave two rows
 * of one name: an extension's, and the one that had replaced it.  The second wins.
 */
static List *
select_registrations(const char *name)
{
	SluiceBatch *rows =
		catalog_query("SELECT DISTINCT ON (name) name, handler_schema, handler_name, by_extension"
					  " FROM sluice.operator_data WHERE $1 IS NULL OR name = $1 ORDER BY name, by_extension",
					  arg_text(name));
	List *registrations = NIL;

	for (int row = 0; row < rows->nrows; row++)
	{
		Datum *values = sluice_row_values(rows, row);
		Registration *registration = palloc(sizeof(Registration));

		registration->name = TextDatumGetCString(values[0]);
		registration->schema = TextDatumGetCString(values[1]);
		registration->function = TextDatumGetCString(values[2]);
		registration->by_extension = DatumGetBool(values[3]);
		registrations = lappend(registrations, registration);
	}
	return registrations;
}

List *
operators_list(void)
{
	return select_registrations(NULL);
}

/* Returns NULL if there is none of that name. */
Registration *
operators_fetch(const char *name)
{
	List *found = select_registrations(name);

	return found ? linitial(found) : NULL;
}

/* Keep other writers out until the transaction ends. */
void
operators_lock(void)
{
	LockRelationOid(catalog_relid("operator_data"), ShareRowExclusiveLock);
}

void
operators_store(const Registration *registration)
{
	operators_delete(registration->name);
	catalog_query(
		"INSERT INTO sluice.operator_data (name, handler_schema, handler_name, by_extension) VALUES ($1, $2, $3, $4)",
		arg_text(registration->name), arg_text(registration->schema), arg_text(registration->function),
		arg_bool(registration->by_extension));
}

void
operators_delete(const char *name)
{
	catalog_query("DELETE FROM sluice.operator_data WHERE name = $1", arg_text(name));
}
