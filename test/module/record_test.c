/*
 * record_test.c
 *	  Encode and decode records in separate steps, so that settings can change between them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/typcache.h"

#include "core/record_json.h"

PG_FUNCTION_INFO_V1(sluice_test_record_encode);
PG_FUNCTION_INFO_V1(sluice_test_record_decode);

static TupleDesc
argument_columns(FunctionCallInfo fcinfo)
{
	return lookup_rowtype_tupdesc_copy(get_fn_expr_argtype(fcinfo->flinfo, 0), -1);
}

/* (row anyelement) returns jsonb */
Datum
sluice_test_record_encode(PG_FUNCTION_ARGS)
{
	TupleDesc columns = argument_columns(fcinfo);
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	heap_deform_tuple(&(HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row}, columns, values,
					  nulls);
	PG_RETURN_JSONB_P(record_to_jsonb(record_codec_create(columns), values, nulls));
}

/* (type anyelement, record jsonb) returns anyelement; tells of an error or an absent column in a notice. */
Datum
sluice_test_record_decode(PG_FUNCTION_ARGS)
{
	TupleDesc columns = argument_columns(fcinfo);
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));
	SluiceError *error =
		record_from_jsonb(record_codec_create(columns), PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1), values, nulls);

	if (error)
	{
		elog(NOTICE, "%s: %s", error->column_name ? error->column_name : "record", error->message);
		PG_RETURN_NULL();
	}
	for (int column = 0; column < columns->natts; column++)
	{
		if (nulls[column] && values[column] == SLUICE_ABSENT)
			elog(NOTICE, "%s is absent", NameStr(TupleDescAttr(columns, column)->attname));
	}
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}
