/*
 * rejects.c
 *	  The rows of sluice.rejects.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/sequence.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/rejects.h"
#include "core/columns.h"
#include "core/text.h"

/* Each escape makes a byte four times as long.  A record with more than this many is binary, and nobody mends it as text. */
#define MAX_ESCAPED_BYTES 65536

TupleDesc
rejects_columns(void)
{
	Relation relation = table_open(catalog_relid("reject_data"), AccessShareLock);
	TupleDesc columns = columns_copy(RelationGetDescr(relation));

	table_close(relation, NoLock);
	if (columns->natts != REJECT_COLUMNS)
		elog(ERROR, "table \"sluice.reject_data\" does not match the library");
	return columns;
}

char *
rejects_column_list(void)
{
	TupleDesc columns = rejects_columns();
	StringInfoData list;

	initStringInfo(&list);
	for (int column = 0; column < columns->natts; column++)
		appendStringInfo(&list, "%s%s", column > 0 ? ", " : "", quote_identifier(column_name(columns, column)));
	return list.data;
}

const char *
rejects_table_name(const RunRecord *run)
{
	char *name = OidIsValid(run->reject_table) ? catalog_table_name(run->reject_table) : pstrdup("sluice.rejects");

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the reject table of run %lld no longer exists", (long long) run->run_id));
	return name;
}

RejectLog *
rejects_open(int64 run_id)
{
	RejectLog *log = palloc0(sizeof(RejectLog));

	log->run_id = run_id;
	log->sequence = catalog_relid("reject_ids");
	log->spool = spool_create(catalog_relid("reject_data"), rejects_columns());
	return log;
}

static void
set(RejectRow *row, RejectColumn column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/* Even a message or a file's name can hold bytes that would spoil a dump. */
static void
set_text(RejectRow *row, RejectColumn column, const char *text)
{
	int length = text ? strlen(text) : 0;

	if (text)
		set(row, column,
			CStringGetTextDatum(pg_verifymbstr(text, length, true) ? text : text_from_bytes(text, length)));
}

/* A message may quote the whole of a value that the reject holds anyway. */
static void
set_message(RejectRow *row, RejectColumn column, const char *message)
{
	if (message)
		set_text(row, column, text_abridge(message));
}

static bool
is_binary(const char *bytes, Size length)
{
	const char *end = bytes + length;
	int escaped = 0;

	while (bytes < end && escaped <= MAX_ESCAPED_BYTES)
	{
		int size = *bytes == '\0' ? -1 : pg_encoding_verifymbchar(GetDatabaseEncoding(), bytes, end - bytes);

		escaped += size < 0;
		bytes += Max(size, 1);
	}
	return escaped > MAX_ESCAPED_BYTES;
}

static void
set_raw(RejectRow *row, const char *raw, Size length)
{
	bool valid = pg_verifymbstr(raw, length, true);

	/* A bytea is laid out as a text is. */
	set(row, valid ? REJECT_RAW : REJECT_RAW_BYTES, PointerGetDatum(cstring_to_text_with_len(raw, length)));
	if (!valid && !is_binary(raw, length))
		set(row, REJECT_RAW, CStringGetTextDatum(text_from_bytes(raw, length)));
}

void
rejects_add(RejectLog *log, const Reject *reject, RejectRow *row)
{
	const SluiceError *error = reject->error;

	memset(row->values, 0, sizeof(row->values));
	memset(row->nulls, true, sizeof(row->nulls));

	log->last_id = nextval_internal(log->sequence, false);
	set(row, REJECT_ID, Int64GetDatum(log->last_id));
	set(row, REJECT_RUN_ID, Int64GetDatum(log->run_id));
	set_text(row, REJECT_NODE, reject->node);
	set(row, REJECT_PORT, Int32GetDatum(reject->input));

	set_text(row, REJECT_SOURCE, reject->source);
	if (reject->origin->line > 0)
		set(row, REJECT_LINE, Int64GetDatum(reject->origin->line));
	if (reject->origin->record_no > 0)
		set(row, REJECT_RECORD_NO, Int64GetDatum(reject->origin->record_no));

	set_text(row, REJECT_COLUMN_NAME, error->column_name);
	set_text(row, REJECT_CONSTRAINT_NAME, error->constraint_name);
	set_text(row, REJECT_SQLSTATE, unpack_sql_state(error->sqlerrcode));
	set_message(row, REJECT_MESSAGE, error->message);
	set_message(row, REJECT_DETAIL, error->detail);
	set_message(row, REJECT_HINT, error->hint);

	if (reject->raw)
		set_raw(row, reject->raw, reject->raw_length);
	if (reject->record)
		set(row, REJECT_RECORD, JsonbPGetDatum(reject->record));

	spool_add(log->spool, row->values, row->nulls);
	if (spool_has_batch(log->spool) && log->store_within == GetCurrentSubTransactionId())
		spool_store(log->spool);
}
