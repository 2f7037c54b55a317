/*
 * xml_write.c
 *	  Write an element for each record, and within it one for each value that it has.
 *
 * NULL is an element with xsi:nil, since a missing one would be read back as
 * an absent value, and take the column's default.
 *
 * libxml2 writes whatever characters it is given and cannot take an element
 * back, so a record is checked whole before it is begun.
 */
#include "postgres.h"

#include <libxml/xmlwriter.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/xml.h"

#include "core/cancellable.h"
#include "core/columns.h"
#include "core/guard.h"
#include "formats/xml/xml_format.h"

typedef struct XmlWriter
{
	const TextTarget *target;
	Encoder *to_utf8; /* or NULL */
	const xmlChar *record;
	const xmlChar **names;
	xmlChar **values;
	xmlBufferPtr buffer;
	xmlTextWriterPtr xml;
	MemoryContextCallback cleanup;
} XmlWriter;

/* libxml2 writes to memory here, so a failure can only mean a lack of that. */
static void
check(int result)
{
	if (result < 0)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

/* Move what libxml2 has written to "out". */
static void
drain(XmlWriter *writer, StringInfo out)
{
	check(xmlTextWriterFlush(writer->xml));
	appendBinaryStringInfo(out, (const char *) xmlBufferContent(writer->buffer), xmlBufferLength(writer->buffer));
	xmlBufferEmpty(writer->buffer);
}

/* Return the first character that XML 1.0 does not allow, or 0. */
static pg_wchar
find_forbidden(const xmlChar *text)
{
	for (; *text != '\0'; text++)
	{
		if (*text < ' ' && *text != '\t' && *text != '\n' && *text != '\r')
			return *text;
		if (text[0] == 0xEF && text[1] == 0xBF && text[2] >= 0xBE)
			return utf8_to_unicode(text);
	}
	return 0;
}

static SluiceError *
prepare_value(XmlWriter *writer, FieldText field, xmlChar **value)
{
	pg_wchar forbidden;

	if (writer->to_utf8 != NULL)
	{
		StringInfo converted = encoder_convert(writer->to_utf8, field.data, field.length);

		if (converted == NULL)
			return error_make(ERRCODE_UNTRANSLATABLE_CHARACTER, "value cannot be converted to UTF-8");
		field = (FieldText){converted->data, converted->len};
	}
	*value = (xmlChar *) pnstrdup(field.data, field.length);
	forbidden = find_forbidden(*value);
	return forbidden != 0 ? error_make(ERRCODE_INVALID_XML_CONTENT, "XML cannot hold the character U+%04X", forbidden)
						  : NULL;
}

/* libxml2 cannot be interrupted, so it gets a long value in pieces. */
static void
write_element(XmlWriter *writer, const xmlChar *name, xmlChar *value, StringInfo out)
{
	check(xmlTextWriterStartElement(writer->xml, name));
	while (strnlen((char *) value, CANCELLABLE_BYTES + 1) > CANCELLABLE_BYTES)
	{
		int length = pg_encoding_mbcliplen(PG_UTF8, (char *) value, CANCELLABLE_BYTES, CANCELLABLE_BYTES);
		xmlChar next = value[length];

		CHECK_FOR_INTERRUPTS();
		value[length] = '\0';
		check(xmlTextWriterWriteString(writer->xml, value));
		value += length;
		*value = next;
		drain(writer, out);
	}
	check(xmlTextWriterWriteString(writer->xml, value));
	check(xmlTextWriterEndElement(writer->xml));
}

static void
write_nil(const XmlWriter *writer, const xmlChar *name)
{
	check(xmlTextWriterStartElement(writer->xml, name));
	check(xmlTextWriterWriteAttribute(writer->xml, BAD_CAST "xsi:nil", BAD_CAST "true"));
	check(xmlTextWriterEndElement(writer->xml));
}

static SluiceError *
xml_write(void *state, const FieldText *fields, bool first, StringInfo out)
{
	XmlWriter *writer = state;
	int ncolumns = writer->target->columns->natts;

	for (int i = 0; i < ncolumns; i++)
	{
		SluiceError *error = fields[i].data != NULL ? prepare_value(writer, fields[i], &writer->values[i]) : NULL;

		if (error != NULL)
			return column_error(error, writer->target, i, NULL);
	}

	check(xmlTextWriterStartElement(writer->xml, writer->record));
	for (int i = 0; i < ncolumns; i++)
	{
		if (fields[i].data != NULL)
			write_element(writer, writer->names[i], writer->values[i], out);
		else if (!field_is_absent(fields[i]))
			write_nil(writer, writer->names[i]);
	}
	check(xmlTextWriterEndElement(writer->xml));
	drain(writer, out);
	return NULL;
}

static const xmlChar *
utf8_name(const char *name)
{
	return (const xmlChar *) pg_server_to_any(name, (int) strlen(name), PG_UTF8);
}

static const xmlChar *
name_from_option(SluiceNode *node, const char *option)
{
	const char *name = sluice_option(node, option)->text;

	if (xmlValidateNCName(utf8_name(name), 0) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" must be an XML name, not \"%s\"", option, name));
	return utf8_name(name);
}

static void
free_writer(void *arg)
{
	XmlWriter *writer = arg;

	xmlFreeTextWriter(writer->xml);
	xmlBufferFree(writer->buffer);
}

static void *
xml_open(TextTarget *target, StringInfo out)
{
	XmlWriter *writer = palloc0(sizeof(XmlWriter));
	TupleDesc columns = target->columns;
	const xmlChar *root = name_from_option(target->file->node, "root");

	writer->target = target;
	writer->to_utf8 = encoder_create("UTF8");
	writer->record = name_from_option(target->file->node, "record");
	writer->values = palloc(sizeof(xmlChar *) * columns->natts);
	writer->names = palloc(sizeof(xmlChar *) * columns->natts);
	for (int i = 0; i < columns->natts; i++)
		writer->names[i] = utf8_name(map_sql_identifier_to_xml_name(column_name(columns, i), true, false));

	writer->cleanup = (MemoryContextCallback){.func = free_writer, .arg = writer};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &writer->cleanup);
	writer->buffer = xmlBufferCreate();
	writer->xml = writer->buffer != NULL ? xmlNewTextWriterMemory(writer->buffer, 0) : NULL;

	/* These fail if there is no writer. */
	check(xmlTextWriterSetIndent(writer->xml, 1));
	check(xmlTextWriterStartDocument(writer->xml, NULL, "UTF-8", NULL));
	check(xmlTextWriterStartElement(writer->xml, root));
	check(xmlTextWriterWriteAttribute(writer->xml, BAD_CAST "xmlns:xsi", BAD_CAST XSI_URI));
	drain(writer, out);
	return writer;
}

static void
xml_close(void *state, StringInfo out)
{
	XmlWriter *writer = state;

	check(xmlTextWriterEndDocument(writer->xml));
	drain(writer, out);
}

const SluiceOption xml_write_options[] = {
	{"root", SLUICE_OPTION_TEXT, "the XML element around all records", .default_json = "\"records\""},
	{"record", SLUICE_OPTION_TEXT, "the XML element that is one record", .default_json = "\"record\""},
	DECIMAL_OPTION,
	DATE_FORMAT_OPTION,
	{0}};

const TextOutput xml_output = {
	.notation = NOTATION_STANDARD,
	.makes_utf8 = true,
	.open = xml_open,
	.write = xml_write,
	.close = xml_close,
};
