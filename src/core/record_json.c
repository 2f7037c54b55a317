/*
 * record_json.c
 *	  Records as jsonb, for people to read and mend, and back again.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/jsonapi.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "core/batch.h"
#include "core/cancellable.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/guard.h"
#include "core/identity.h"
#include "core/record_json.h"
#include "core/text.h"

typedef struct ColumnCodec
{
	Form_pg_attribute attribute;
	Oid base_type;
	FmgrInfo input;
	Oid ioparam;
	FmgrInfo output;
	FmgrInfo to_jsonb;

	/* An array or composite is populated as the only field of this row type. */
	TupleDesc holder;
	FmgrInfo populate;
} ColumnCodec;

struct RecordCodec
{
	TupleDesc columns;
	ColumnCodec codecs[FLEXIBLE_ARRAY_MEMBER];
};

/* An attempt to show a value as JSON rather than as its text. */
typedef struct NestedValue
{
	ColumnCodec *codec;
	Datum value;
	const char *text;
	JsonbValue result;
} NestedValue;

typedef struct Decoding
{
	RecordCodec *codec;
	Jsonb *record;
	Datum *values;
	bool *nulls;
	const char *current_column;
} Decoding;

/* A polymorphic function learns its first argument's type from the call. */
static void
prepare_polymorphic(FmgrInfo *info, Oid function, Oid argument, Oid result)
{
	List *arguments = list_make1(makeNullConst(argument, -1, InvalidOid));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) makeFuncExpr(function, result, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   info);
}

static void
prepare_column(ColumnCodec *codec, Form_pg_attribute attribute)
{
	Oid type = attribute->atttypid;
	Oid function;
	bool is_varlena;

	codec->attribute = attribute;
	codec->base_type = getBaseType(type);
	getTypeInputInfo(type, &function, &codec->ioparam);
	fmgr_info(function, &codec->input);
	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info(function, &codec->output);
	prepare_polymorphic(&codec->to_jsonb, F_TO_JSONB, type, JSONBOID);

	if (type_is_array(codec->base_type) || type_is_rowtype(codec->base_type))
	{
		codec->holder = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(codec->holder, 1, "value", type, attribute->atttypmod, 0);
		BlessTupleDesc(codec->holder);
		prepare_polymorphic(&codec->populate, F_JSONB_POPULATE_RECORD, RECORDOID, RECORDOID);
	}
}

RecordCodec *
record_codec_create(TupleDesc columns)
{
	RecordCodec *codec = palloc0(offsetof(RecordCodec, codecs) + columns->natts * sizeof(ColumnCodec));

	codec->columns = columns;
	for (int column = 0; column < columns->natts; column++)
		prepare_column(&codec->codecs[column], TupleDescAttr(columns, column));
	return codec;
}

/* Choose settings under which any value's text is exact and has one meaning.  Returns a level for AtEOXact_GUC(). */
static int
pin_settings(void)
{
	int level = NewGUCNestLevel();

	identity_set("DateStyle", "ISO, YMD");
	identity_set("IntervalStyle", "postgres");
	identity_set("extra_float_digits", "1");
	identity_set("array_nulls", "on");
	identity_set("xmloption", "content");
	return level;
}

/* The default settings do as well for encoding, and changing one takes longer than encoding a record. */
static bool
settings_suit_encoding(void)
{
	return DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES && extra_float_digits > 0 && Array_nulls;
}

static void
check_keys(Jsonb *object, TupleDesc columns)
{
	ListCell *cell;

	foreach(cell, doc_keys(object))
	{
		char *key = lfirst(cell);

		if (columns_find(columns, key) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key \"%s\" of the record names no column", text_excerpt(key, strlen(key))),
					errhint_nearest(key, columns_names(columns)));
	}
}

/* jsonb_populate_record() would pass over a misspelled key, and leave its field NULL. */
static void
check_nested_keys(Jsonb *json, Oid type)
{
	Oid element = get_base_element_type(type);
	Oid row_type = getBaseType(OidIsValid(element) ? element : type);
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (get_typtype(row_type) != TYPTYPE_COMPOSITE)
		return;
	if (doc_type(json) == jbvArray)
	{
		foreach(cell, doc_elements(json))
			check_nested_keys(lfirst(cell), row_type);
	}
	else if (doc_type(json) == jbvObject)
	{
		TupleDesc fields = columns_copy(lookup_rowtype_tupdesc_copy(row_type, -1));

		check_keys(json, fields);
		foreach(cell, doc_keys(json))
			check_nested_keys(doc_field(json, lfirst(cell)),
							  TupleDescAttr(fields, columns_find(fields, lfirst(cell)))->atttypid);
	}
}

/* Make an array or a composite value from JSON, through jsonb_populate_record(). */
static Datum
populate(ColumnCodec *codec, JsonbValue *json)
{
	HeapTuple empty = heap_form_tuple(codec->holder, (Datum[]){0}, (bool[]){true});
	Jsonb *object = doc_with(NULL, "value", JsonbValueToJsonb(json));
	Datum row = FunctionCall2(&codec->populate, HeapTupleGetDatum(empty), JsonbPGetDatum(object));
	bool isnull;

	return GetAttributeByNum(DatumGetHeapTupleHeader(row), 1, &isnull);
}

static Datum
decode_value(ColumnCodec *codec, JsonbValue *json)
{
	ErrorContextCallback mark;
	Datum value;

	guard_begin_input(&mark);
	if (json->type == jbvBinary && codec->holder)
	{
		check_nested_keys(JsonbValueToJsonb(json), codec->base_type);
		value = populate(codec, json);
	}
	else
	{
		/* A domain may refuse a NULL. */
		char *text = json->type == jbvNull ? NULL : doc_text(JsonbValueToJsonb(json));

		value = InputFunctionCall(&codec->input, text, codec->ioparam, codec->attribute->atttypmod);
	}
	guard_end_input(&mark);
	return value;
}

/*
 * Use to_jsonb()'s result only if it decodes to the same value, since it loses array bounds, JSON's
 * null and spacing.
 */
static void
nest_if_exact(void *arg)
{
	NestedValue *nested = arg;
	ColumnCodec *codec = nested->codec;
	JsonbValue json = doc_value(DatumGetJsonbP(FunctionCall1(&codec->to_jsonb, nested->value)));

	if (json.type == jbvNull || json.type == jbvString)
		return;
	if (codec->base_type == JSONBOID ||
		strcmp(OutputFunctionCall(&codec->output, decode_value(codec, &json)), nested->text) == 0)
		nested->result = json;
}

static JsonbValue
encode_nested(ColumnCodec *codec, Datum value, char *text)
{
	NestedValue nested = {.codec = codec, .value = value, .text = text, .result = doc_string_value(text)};

	/* After an error, such as for json with \u0000 in it, the result remains the text. */
	if (codec->base_type == JSONBOID)
		nest_if_exact(&nested);
	else
		guard(nest_if_exact, &nested);
	return nested.result;
}

/* NaN, infinity and negative zero become strings, since jsonb has no such numbers. */
static JsonbValue
encode_number(char *text)
{
	Datum number;

	if (!IsValidJsonNumber(text, strlen(text)) || strcmp(text, "-0") == 0)
		return doc_string_value(text);
	number = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return (JsonbValue){.type = jbvNumeric, .val.numeric = DatumGetNumeric(number)};
}

static JsonbValue
encode_value(ColumnCodec *codec, Datum value)
{
	switch (codec->base_type)
	{
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = DatumGetBool(value)};
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
			return encode_number(OutputFunctionCall(&codec->output, value));
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return doc_string_value(JsonEncodeDateTime(NULL, value, codec->base_type, NULL));
		default:
			if (codec->holder || codec->base_type == JSONOID || codec->base_type == JSONBOID)
				return encode_nested(codec, value, OutputFunctionCall(&codec->output, value));
			return doc_string_value(OutputFunctionCall(&codec->output, value));
	}
}

/* Encode a record.  A value that is absent, or may be, gets no key. */
Jsonb *
record_to_jsonb(RecordCodec *codec, const Datum *values, const bool *nulls)
{
	int settings = settings_suit_encoding() ? 0 : pin_settings();
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int column = 0; column < codec->columns->natts; column++)
	{
		JsonbValue key = doc_string_value(column_name(codec->columns, column));
		JsonbValue value = {.type = jbvNull};

		if (!nulls[column])
		{
			MemoryContext caller = cancellable_begin_for(values[column], codec->codecs[column].attribute->attlen);

			value = encode_value(&codec->codecs[column], values[column]);
			MemoryContextSwitchTo(caller);
		}
		else if (null_kind(values[column], true) != NULL_GIVEN)
			continue;
		pushJsonbValue(&state, WJB_KEY, &key);
		pushJsonbValue(&state, WJB_VALUE, &value);
	}
	if (settings > 0)
		AtEOXact_GUC(true, settings);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static void
decode_record(void *arg)
{
	Decoding *decoding = arg;
	JsonbContainer *object = &decoding->record->root;
	int ncolumns = decoding->codec->columns->natts;
	int settings = pin_settings();
	MemoryContext caller = cancellable_begin(VARSIZE(decoding->record));

	check_keys(decoding->record, decoding->codec->columns);
	for (int column = 0; column < ncolumns; column++)
	{
		ColumnCodec *codec = &decoding->codec->codecs[column];
		char *name = NameStr(codec->attribute->attname);
		JsonbValue json;

		decoding->current_column = name;
		if (getKeyJsonValueFromContainer(object, name, strlen(name), &json) == NULL)
			decoding->values[column] = SLUICE_ABSENT;
		else
		{
			decoding->values[column] = decode_value(codec, &json);
			decoding->nulls[column] = json.type == jbvNull;
		}
	}
	MemoryContextSwitchTo(caller);
	AtEOXact_GUC(true, settings);
}

/*
 * Fill a row from any jsonb, and return what is wrong with the record, or NULL.  A column that has
 * no key is absent.  This uses a subtransaction, and allocates in the current memory context.
 */
SluiceError *
record_from_jsonb(RecordCodec *codec, Jsonb *record, Datum *values, bool *nulls)
{
	Decoding decoding = {.codec = codec, .record = record, .values = values, .nulls = nulls};
	SluiceError *error;

	memset(values, 0, codec->columns->natts * sizeof(Datum));
	memset(nulls, true, codec->columns->natts * sizeof(bool));
	if (record == NULL || !JB_ROOT_IS_OBJECT(record))
		return error_make(ERRCODE_INVALID_PARAMETER_VALUE, "the record must be a JSON object, not %s",
						  record ? doc_excerpt(record) : "NULL");

	error = guard(decode_record, &decoding);
	if (error)
		error->column_name = decoding.current_column;
	return error;
}
