/*
 * restore_order.c
 *	  Let the tables of a dump of version 0.1.0 be restored in any order.
 *
 * Such a dump has a COPY for each private table, where later ones go through
 * dump.c.  An extension's foreign keys exist before its rows, and the jobs of
 * pg_restore bring those in any order.  So the keys are switched off for each
 * such statement.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/guc.h"

PG_FUNCTION_INFO_V1(sluice_notice_restore);

/* The trigger before a statement fires only while the keys are on, and the one after it only while they are off. */
Datum
sluice_notice_restore(PG_FUNCTION_ARGS)
{
	static bool switched_off = false;
	bool before;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "function \"notice_restore\" was not called as a trigger");

	/* sluice's own statements are restricted. */
	if (InSecurityRestrictedOperation() || !superuser())
		return PointerGetDatum(NULL);

	/* If someone else has switched the keys off, they stay so. */
	before = TRIGGER_FIRED_BEFORE(((TriggerData *) fcinfo->context)->tg_event);
	if (before || switched_off)
		(void) set_config_option("session_replication_role", before ? "replica" : "origin", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	switched_off = before;
	return PointerGetDatum(NULL);
}
