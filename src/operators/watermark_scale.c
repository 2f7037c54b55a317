/*
 * watermark_scale.c
 *	  The values of a watermark column: compared, saved and moved back.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "core/document.h"
#include "core/text.h"
#include "operators/watermark_scale.h"

Scale
scale_of(Oid type)
{
	Oid base = getBaseType(type);

	switch (base)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return (Scale){base, INT8OID, btint8cmp};
		case NUMERICOID:
			return (Scale){base, base, numeric_cmp};
		case DATEOID:
			return (Scale){base, base, date_cmp};
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (Scale){base, base, timestamp_cmp};
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a column of type %s cannot be a watermark", format_type_be(type)),
					errhint("Choose an integer, numeric, date or timestamp column."));
	}
}

bool
scale_is_number(const Scale *scale)
{
	return scale->type == INT8OID || scale->type == NUMERICOID;
}

Mark
scale_place(const Scale *scale, Datum value, bool isnull)
{
	if (isnull)
		return NO_MARK;
	switch (scale->column_type)
	{
		case INT2OID:
			return (Mark){true, Int64GetDatum(DatumGetInt16(value))};
		case INT4OID:
			return (Mark){true, Int64GetDatum(DatumGetInt32(value))};
		case INT8OID:
			return (Mark){true, value};
		case NUMERICOID:
		{
			Numeric number = DatumGetNumeric(value);

			return (Mark){!numeric_is_nan(number) && !numeric_is_inf(number), NumericGetDatum(number)};
		}
		case DATEOID:
			return (Mark){!DATE_NOT_FINITE(DatumGetDateADT(value)), value};
		default:
			return (Mark){!TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)), value};
	}
}

Mark
scale_copy(const Scale *scale, Mark mark)
{
	if (mark.set && scale->type == NUMERICOID)
		mark.value = datumCopy(mark.value, false, -1);
	return mark;
}

int
scale_compare(const Scale *scale, Mark a, Mark b)
{
	if (!a.set || !b.set)
		return a.set - b.set;
	return DatumGetInt32(DirectFunctionCall2(scale->compare, a.value, b.value));
}

Mark
scale_higher(const Scale *scale, Mark a, Mark b)
{
	return scale_compare(scale, a, b) >= 0 ? a : b;
}

Mark
scale_lower(const Scale *scale, Mark a, Mark b)
{
	return scale_compare(scale, a, b) <= 0 ? a : b;
}

int64
scale_rank(const Scale *scale, Mark mark)
{
	float8 number;
	int64 bits;

	if (scale->type != NUMERICOID)
		return scale->type == DATEOID ? DatumGetDateADT(mark.value) : DatumGetInt64(mark.value);

	/* The bits of a float sort as an integer's do, once those of a negative one are reversed. */
	number = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, mark.value));
	memcpy(&bits, &number, sizeof(bits));
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

static Datum
parse(Oid type, const char *text)
{
	Oid input;
	Oid ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	return OidInputFunctionCall(input, pstrdup(text), ioparam, -1);
}

char *
scale_text(const Scale *scale, Mark mark)
{
	const int utc = 0;

	return scale_is_number(scale) ? text_from_value(scale->type, mark.value)
								  : JsonEncodeDateTime(NULL, mark.value, scale->type, &utc);
}

Jsonb *
scale_save(const Scale *scale, Jsonb *object, const char *key, Mark mark)
{
	return mark.set ? doc_with(object, key, doc_string(scale_text(scale, mark))) : object;
}

Mark
scale_load(const Scale *scale, Jsonb *object, const char *key)
{
	Jsonb *field = object ? doc_field(object, key) : NULL;

	return field ? (Mark){true, parse(scale->type, doc_text(field))} : NO_MARK;
}

Datum
scale_parse_margin(const Scale *scale, const char *text)
{
	Datum margin;
	bool valid;

	if (scale_is_number(scale))
	{
		margin = parse(scale->type, text);
		valid = scale_compare(scale, (Mark){true, margin}, (Mark){true, parse(scale->type, "0")}) >= 0 &&
				(scale->type == INT8OID || scale_place(scale, margin, false).set);
	}
	else
	{
		const Interval *interval;

		/* As an interval, a bare number would be seconds. */
		if (text[strspn(text, "0123456789. ")] == '\0' && strcmp(text, "0") != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("lookback for a column of type %s needs a unit", format_type_be(scale->type)),
					errhint("Give an interval, such as \"10 minutes\" or \"2 days\"."));
		margin = parse(INTERVALOID, text);
		interval = DatumGetIntervalP(margin);
		valid = interval->time >= 0 && interval->day >= 0 && interval->month >= 0 && interval->month < PG_INT32_MAX;
	}
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("lookback must be finite and not negative"));
	return margin;
}

Mark
scale_subtract(const Scale *scale, Mark mark, Datum margin)
{
	int64 difference;

	if (!mark.set)
		return NO_MARK;
	switch (scale->type)
	{
		case INT8OID:
			if (pg_sub_s64_overflow(DatumGetInt64(mark.value), DatumGetInt64(margin), &difference))
				return NO_MARK;
			return (Mark){true, Int64GetDatum(difference)};
		case NUMERICOID:
			return (Mark){true, DirectFunctionCall2(numeric_sub, mark.value, margin)};
		case DATEOID:
			return (Mark){
				true, DirectFunctionCall1(timestamp_date, DirectFunctionCall2(date_mi_interval, mark.value, margin))};
		case TIMESTAMPOID:
			return (Mark){true, DirectFunctionCall2(timestamp_mi_interval, mark.value, margin)};
		default:
			return (Mark){true, DirectFunctionCall2(timestamptz_mi_interval, mark.value, margin)};
	}
}
