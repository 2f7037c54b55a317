/*
 * xml_read.c
 *	  The xml format: join xml_scan.c, which finds records, to xml_record.c, which splits them.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/memutils.h"

#include "core/document.h"
#include "core/guard.h"
#include "core/text.h"
#include "formats/xml/xml_format.h"

static void
xml_read(TextParser *base, RecordBatch *batch)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	Size size = 0;

	MemoryContextReset(reader->batch_context);
	reader->block_left = 0;
	while (batch->nrows < batch->capacity && size < SLUICE_BATCH_BYTES &&
		   (reader->tree = xml_scan_next(reader->scanner)) != NULL)
	{
		int row = batch->nrows++;
		FieldText raw;
		SluiceError *error = xml_restore_bytes(reader->request->input, xml_markup(reader, reader->tree->nodes), &raw);

		raw = xml_keep_text(reader, raw);
		batch->raw[row] = (RawRecord){reader->tree->line, raw.data, raw.length};
		batch->errors[row] =
			error != NULL ? error : xml_split_record(reader, batch->fields + (Size) row * base->nfields);
		size += raw.length;
	}
	MemoryContextSwitchTo(caller);
	if (batch->nrows > 0)
		return;
	xml_scan_finish(reader->scanner);
	for (int i = 0; i < base->nfields; i++)
		name_map_check_path(reader->name_map, &reader->columns[i].evidence);
}

static Oid
xml_native_type(const TextParser *base, int number)
{
	const XmlColumn *column = &((const XmlReader *) base)->columns[number];

	if (column->repeats)
		return column->holds_elements ? XMLARRAYOID : TEXTARRAYOID;
	return column->holds_elements ? XMLOID : InvalidOid;
}

/* Without the option "record", a file of just one record may have been taken at the wrong depth. */
static void
check_default_records(XmlReader *reader)
{
	const TextRequest *request = reader->request;
	XmlScanner *lookahead = xml_scan_begin(request->input, &reader->rule, true);
	const XmlTree *first = xml_scan_next(lookahead);
	const char *record_child = NULL;

	if (first != NULL && request->columns != NULL && request->options->ignore_extra_columns)
		record_child = xml_find_record_child(reader, first->nodes);
	if (xml_scan_next(lookahead) != NULL)
		return;
	xml_scan_finish(lookahead);
	if (record_child != NULL)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("cannot tell which elements of file \"%s\" are records", request->input->name),
				errdetail("They could be those named \"%s\", or the one element around them.",
						  text_excerpt(record_child, strlen(record_child))),
				errhint("Set the option \"record\" to the element that is one record."));
}

/* Decide which elements are records, and show the first of them to the name map. */
static void
observe_first_records(XmlReader *reader)
{
	Input *input = reader->request->input;
	MemoryContext caller;
	XmlScanner *scanner;
	FieldText *names;
	int wanted = name_sample_records(reader->request);
	int count = 0;

	reader->rule = xml_choose_records(input, reader->request->options->record);
	caller = MemoryContextSwitchTo(reader->batch_context);
	scanner = xml_scan_begin(input, &reader->rule, true);
	names = palloc(sizeof(FieldText) * CSV_MAX_FIELDS);

	/* If the wrong elements were taken for records, say that before their names are matched to columns. */
	if (reader->rule.given == NULL)
		check_default_records(reader);

	for (; count < wanted && (reader->tree = xml_scan_next(scanner)) != NULL; count++)
		xml_observe_record(reader, names);
	if (count < wanted)
		xml_scan_finish(scanner);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->batch_context);
}

static TextParser *
xml_open(const TextRequest *request)
{
	XmlReader *reader = xml_reader_create(request);

	observe_first_records(reader);
	reader->base = name_map_bind(reader->name_map);
	reader->scanner = xml_scan_begin(request->input, &reader->rule, false);
	return &reader->base;
}

static List *
xml_names(const TextRequest *request, bool *has_header)
{
	XmlReader *reader = xml_reader_create(request);

	observe_first_records(reader);
	*has_header = true;
	return name_map_describe(reader->name_map);
}

/* --------------------------------------------------------------- replaying */

static Jsonb *
xml_save(const TextParser *base)
{
	const NameMap *name_map = ((const XmlReader *) base)->name_map;

	return doc_with(doc_with(NULL, "unbound", name_map_save(name_map)), "claims", name_map_save_short_names(name_map));
}

static TextParser *
xml_restore(const TextRequest *request, const TextParser *base, Jsonb *saved)
{
	XmlReader *reader = xml_reader_create(request);

	/* A run of version 0.1.0 saved only the unbound names, and read such attributes only by paths. */
	reader->reads_inner_attributes = doc_type(saved) == jbvObject;
	if (reader->reads_inner_attributes)
	{
		name_map_restore_short_names(reader->name_map, doc_field(saved, "claims"));
		saved = doc_field(saved, "unbound");
	}
	reader->base = name_map_restore(reader->name_map, saved);
	return &reader->base;
}

static SluiceError *
xml_split(TextParser *base, const RawRecord *raw, FieldText *fields)
{
	XmlReader *reader = (XmlReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	XmlTree *tree = palloc(sizeof(XmlTree));
	SluiceError *error = xml_scan_text(raw, tree);

	reader->tree = tree;
	reader->block_left = 0;
	if (error != NULL)
		error = error_make(error->sqlerrcode, "\"raw\" is not one XML element: %s", error->message);
	else
		error = xml_restore_bytes(reader->request->input, xml_markup(reader, tree->nodes), &(FieldText){0});
	if (error == NULL)
		error = xml_split_record(reader, fields);
	MemoryContextSwitchTo(caller);

	if (error != NULL)
		error = error_copy(error);
	for (int i = 0; error == NULL && i < base->nfields; i++)
	{
		if (fields[i].data != NULL)
			fields[i].data = memcpy(palloc0(fields[i].length + INPUT_PADDING), fields[i].data, fields[i].length);
	}
	MemoryContextReset(reader->batch_context);
	return error;
}

static const TextFormat xml_text = {
	.numbers = NUMBERS_USUALLY_POINT, /* as XML Schema has it, though not every writer does */
	.needs_native_types = true,
	.recognize = xml_recognize,
	.field_names = xml_names,
	.open = xml_open,
	.read = xml_read,
	.native_type = xml_native_type,
	.save = xml_save,
	.restore = xml_restore,
	.split = xml_split,
};

const FormatRoutine xml_format = {
	.name = "xml",
	.read_extensions = (const char *const[]){"gpx", "kml", NULL},
	.read_options =
		(const SluiceOption[]){RECORD_OPTION, FIELDS_OPTION, TRIM_OPTION, ENCODING_OPTION, TEXT_READ_OPTIONS, {0}},
	.write_options = xml_write_options,
	TEXT_READ_ROUTINES(&xml_text),
	TEXT_WRITE_ROUTINES(&xml_output),
};
