/*
 * json_write.c
 *	  Write records as JSON objects: one on each line, bare or in an array.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "core/cancellable.h"
#include "core/columns.h"
#include "formats/json/json_format.h"

typedef struct JsonWriter
{
	const TextTarget *target;
	StringInfoData *keys; /* each with the punctuation around it */
	StringInfoData string;
} JsonWriter;

/* In valid JSON, a line break can only be white space. */
static void
append_on_one_line(StringInfo out, FieldText json)
{
	appendBinaryStringInfo(out, json.data, json.length);
	for (int i = out->len - json.length; i < out->len; i++)
	{
		if (out->data[i] == '\n' || out->data[i] == '\r')
			out->data[i] = ' ';
	}
}

/* escape_json() cannot be interrupted, so it gets a long string in pieces.  It changes only ASCII, so any cut will do. */
static void
append_string(JsonWriter *writer, FieldText field, StringInfo out)
{
	appendStringInfoChar(out, '"');
	for (int done = 0; done < field.length; done += writer->string.len)
	{
		char previous = out->data[--out->len];
		int start = out->len;

		CHECK_FOR_INTERRUPTS();
		resetStringInfo(&writer->string);
		appendBinaryStringInfo(&writer->string, field.data + done, Min(field.length - done, (int) CANCELLABLE_BYTES));

		/* The piece's opening quote lands on the byte before it, which is put back, and its closing quote is dropped. */
		escape_json(out, writer->string.data);
		out->data[start] = previous;
		out->len--;
	}
	appendStringInfoChar(out, '"');
}

static void
append_value(JsonWriter *writer, PrintedKind kind, FieldText field, StringInfo out)
{
	if (field.data == NULL)
		appendStringInfoString(out, "null");
	else if (kind == PRINTED_JSON)
		append_on_one_line(out, field);
	else if (kind == PRINTED_BOOLEAN ||
			 (kind == PRINTED_NUMBER && isdigit((unsigned char) field.data[field.length - 1])))
		appendBinaryStringInfo(out, field.data, field.length);
	else
		append_string(writer, field, out); /* NaN and Infinity are strings too. */
}

static void
append_object(JsonWriter *writer, const FieldText *fields, StringInfo out)
{
	int skipped = 1; /* of a key's bytes: the first has no comma */

	appendStringInfoChar(out, '{');
	for (int i = 0; i < writer->target->columns->natts; i++)
	{
		if (field_is_absent(fields[i]))
			continue;
		appendBinaryStringInfo(out, writer->keys[i].data + skipped, writer->keys[i].len - skipped);
		append_value(writer, printer_kind(writer->target->printer, i), fields[i], out);
		skipped = 0;
	}
	appendStringInfoChar(out, '}');
}

static void *
jsonl_open(TextTarget *target, StringInfo out)
{
	JsonWriter *writer = palloc(sizeof(JsonWriter));

	writer->target = target;
	writer->keys = palloc(sizeof(StringInfoData) * target->columns->natts);
	initStringInfo(&writer->string);
	for (int i = 0; i < target->columns->natts; i++)
	{
		initStringInfo(&writer->keys[i]);
		appendStringInfoChar(&writer->keys[i], ',');
		escape_json(&writer->keys[i], column_name(target->columns, i));
		appendStringInfoChar(&writer->keys[i], ':');
	}
	return writer;
}

static SluiceError *
jsonl_write(void *state, const FieldText *fields, bool first, StringInfo out)
{
	append_object(state, fields, out);
	appendStringInfoChar(out, '\n');
	return NULL;
}

static void *
json_open(TextTarget *target, StringInfo out)
{
	appendStringInfoChar(out, '[');
	return jsonl_open(target, out);
}

static SluiceError *
json_write(void *state, const FieldText *fields, bool first, StringInfo out)
{
	appendStringInfoString(out, first ? "\n" : ",\n");
	append_object(state, fields, out);
	return NULL;
}

static void
json_close(void *state, StringInfo out)
{
	appendStringInfoString(out, "\n]\n");
}

const TextOutput jsonl_output = {.notation = NOTATION_JSON, .open = jsonl_open, .write = jsonl_write};
const TextOutput json_output = {.notation = NOTATION_JSON, .open = json_open, .write = json_write, .close = json_close};
