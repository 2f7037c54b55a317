/*
 * mended_raw.c
 *	  Tell which of a reject's "raw" and "raw_bytes" its user has mended.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/mended_raw.h"
#include "compat.h"

PG_FUNCTION_INFO_V1(sluice_clear_stale_raw);

/*
 * A trigger.  When "raw" and "raw_bytes" differ and neither is clean text, only
 * the update can tell which was mended; so one of the bytes alone clears "raw".
 */
Datum
sluice_clear_stale_raw(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	TupleDesc columns;
	int raw;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BEFORE(trigger->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event) || !TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"clear_stale_raw\" must be fired before update, for each row"));

	columns = trigger->tg_relation->rd_att;
	raw = SPI_fnumber(columns, "raw");
	return PointerGetDatum(
		heap_modify_tuple_by_cols(trigger->tg_newtuple, columns, 1, &raw, &(Datum){0}, &(bool){true}));
}

/* The byte that a \xNN at "from" stands for, if it is one that text may be unable to hold; otherwise -1. */
static int
escaped_byte(const char *from, const char *end)
{
	char byte;

	if (end - from < 4 || from[0] != '\\' || from[1] != 'x' || !isxdigit((unsigned char) from[2]) ||
		!isxdigit((unsigned char) from[3]))
		return -1;
	hex_decode(from + 2, 2, &byte);
	return byte == 0 || IS_HIGHBIT_SET(byte) ? (unsigned char) byte : -1;
}

static bool
has_escaped_byte(const text *raw)
{
	const char *end = VARDATA_ANY(raw) + VARSIZE_ANY_EXHDR(raw);

	for (const char *from = VARDATA_ANY(raw); from < end; from++)
		if (escaped_byte(from, end) >= 0)
			return true;
	return false;
}

/* Where "raw" still has the \xNN of a byte that text could not hold, put that byte back. */
static text *
restore_bytes(const text *raw, const bytea *original)
{
	const char *from = VARDATA_ANY(raw);
	const char *end = from + VARSIZE_ANY_EXHDR(raw);
	text *result = palloc(VARHDRSZ + (end - from));
	char *to = VARDATA(result);
	bool escaped[PG_UINT8_MAX + 1] = {0};

	for (Size i = 0; i < VARSIZE_ANY_EXHDR(original); i++)
		escaped[(unsigned char) VARDATA_ANY(original)[i]] = true;
	while (from < end)
	{
		int byte = escaped_byte(from, end);

		if (byte >= 0 && escaped[byte])
		{
			*to++ = (char) byte;
			from += 4;
		}
		else
			*to++ = *from++;
	}
	SET_VARSIZE(result, to - (char *) result);
	return result;
}

/*
 * Either column may have been mended: "raw" has been if its escapes are gone,
 * and then it wins; the bytes have been if they are valid text.
 */
const text *
mended_raw(const text *raw, const bytea *bytes)
{
	if (bytes == NULL || (raw != NULL && !has_escaped_byte(raw)))
		return raw;
	if (raw == NULL || pg_verifymbstr(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), true))
		return bytes;
	return restore_bytes(raw, bytes);
}
