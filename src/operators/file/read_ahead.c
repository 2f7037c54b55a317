/*
 * read_ahead.c
 *	  Let a helper process read a file, while this one does all that follows.
 *
 * The helper opens the file again and runs the same reader from the start, so
 * its batches are those that the leader would have read.  It cannot see what
 * the leader has not committed, so it takes over only if it has the same file
 * and has settled the same layout.  Of the values it converts just those that
 * need no input function; whatever could reject one stays with the leader.
 */
#include "postgres.h"

#include "access/htup.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/worker_process.h"
#include "operators/file/read_ahead.h"
#include "operators/file/read_file.h"
#include "operators/file/read_file_options.h"
#include "settings.h"
#include "table/write/heap_tuples.h"

/* MERGED read_ahead_parcel.c: A reader's batch on its way from the helper to the leader.
 *
 * The rows travel as heap tuples, which hold the values that are passed by
 * reference and which a table can store as they are.  The leader uses the
 * arrays where they lie in the queue.  Text goes along only for the records
 * that it may yet reject, and for the values that are left to it. */

/* Then come the origins, values, tuples, tuples' lengths and null flags, and last the texts. */
typedef struct ParcelHeader
{
	char kind;
	int nrows;
	int nsuspects;
	int nleft;
	int64 tuple_bytes;
	int64 file_position;
} ParcelHeader;

struct Packer
{
	Reader *reader;
	bool all_suspect;
	TupleFormer *former;
	PackedTuples tuples;
	LeftValues left;
	StringInfoData texts;
	bool suspect[SLUICE_BATCH_ROWS];
};

static FieldText *
field_at(const Reader *reader, ValuePlace place)
{
	const FormatReader *file = reader->format_reader;

	return &reader->records.fields[(Size) place.row * file->nfields + file->field_of_column[place.column]];
}

/* ------------------------------------------------------------- the helper */

Packer *
packer_create(Reader *reader, bool all_suspect)
{
	Packer *packer = palloc0(sizeof(Packer));
	Size cells = (Size) reader->records.capacity * reader->rows->ncolumns;

	packer->reader = reader;
	packer->all_suspect = all_suspect;
	packer->former = tuple_former_create(reader->request->columns);
	packer->tuples.values = palloc(cells * sizeof(Datum));
	packer->left.places = palloc(cells * sizeof(ValuePlace));
	initStringInfo(&packer->tuples.bytes);
	initStringInfo(&packer->texts);
	return packer;
}

static void
put_left_values(Packer *packer)
{
	for (int i = 0; i < packer->left.count; i++)
	{
		ValuePlace place = packer->left.places[i];
		const FieldText *field = field_at(packer->reader, place);

		pq_sendint16(&packer->texts, place.row);
		pq_sendint16(&packer->texts, place.column);
		wire_put_bytes(&packer->texts, field->data, field->length);
		packer->suspect[place.row] = true;
	}
}

static int
put_suspects(Packer *packer)
{
	const RecordBatch *records = &packer->reader->records;
	int count = 0;

	for (int row = 0; row < records->nrows; row++)
	{
		const SluiceError *error = records->errors[row];

		if (likely(error == NULL && !packer->suspect[row]))
			continue;
		pq_sendint16(&packer->texts, row);
		wire_put_bytes(&packer->texts, records->raw[row].text, records->raw[row].length);
		pq_sendbyte(&packer->texts, error == RECORD_DROPPED);
		if (error != RECORD_DROPPED)
			wire_put_error(&packer->texts, error);
		count++;
	}
	return count;
}

static void
send_parts(const Packer *packer, const ParcelHeader *header)
{
	const SluiceBatch *rows = packer->reader->rows;
	Size cells = (Size) rows->nrows * rows->ncolumns;
	shm_mq_iovec parts[] = {
		{(const char *) header, sizeof(ParcelHeader)},
		{(const char *) rows->origins, rows->nrows * sizeof(SluiceOrigin)},
		{(const char *) packer->tuples.values, cells * sizeof(Datum)},
		{packer->tuples.bytes.data, packer->tuples.bytes.len},
		{(const char *) packer->tuples.lengths, rows->nrows * sizeof(uint32)},
		{(const char *) rows->nulls, cells * sizeof(bool)},
		{packer->texts.data, packer->texts.len},
	};

	helper_send(parts, lengthof(parts));
}

void
parcel_send(Packer *packer, int64 file_position)
{
	Reader *reader = packer->reader;
	SluiceBatch *rows = reader->rows;
	ParcelHeader header = {.kind = PARCEL_MESSAGE, .nrows = rows->nrows, .file_position = file_position};

	converter_convert_directly(reader->request->converter, reader->records.fields, rows, reader->records.errors,
							   &packer->left);
	tuples_pack(packer->former, rows, &packer->tuples);

	resetStringInfo(&packer->texts);
	memset(packer->suspect, packer->all_suspect, rows->nrows * sizeof(bool));
	put_left_values(packer);
	header.nleft = packer->left.count;
	header.nsuspects = put_suspects(packer);
	header.tuple_bytes = packer->tuples.bytes.len;
	send_parts(packer, &header);
}

/* ------------------------------------------------------------- the leader */

static void *
take_array(StringInfo message, Size size)
{
	void *array = message->data + message->cursor;

	message->cursor += (int) size;
	return array;
}

/* Turn the offsets of values into pointers.  A NULL's Datum stays, for it may be SLUICE_ABSENT. */
static void
point_into_tuples(SluiceBatch *rows, TupleDesc columns, char *bytes, const uint32 *lengths)
{
	Size cells = (Size) rows->nrows * rows->ncolumns;

	for (int column = 0; column < rows->ncolumns; column++)
		if (!TupleDescAttr(columns, column)->attbyval)
			for (Size cell = column; cell < cells; cell += rows->ncolumns)
				rows->values[cell] += rows->nulls[cell] ? 0 : PointerGetDatum(bytes);

	rows->tuples = palloc(rows->nrows * sizeof(HeapTupleData));
	for (int row = 0; row < rows->nrows; row++)
	{
		rows->tuples[row] = (HeapTupleData){.t_len = lengths[row], .t_data = (HeapTupleHeader) bytes};
		bytes += MAXALIGN(lengths[row]);
	}
}

static LeftValues
get_left_values(Reader *reader, StringInfo message, int count)
{
	LeftValues left = {count, palloc(count * sizeof(ValuePlace))};

	for (ValuePlace *place = left.places; place < left.places + count; place++)
	{
		FieldText *field;
		Size length;

		place->row = pq_getmsgint(message, sizeof(uint16));
		place->column = pq_getmsgint(message, sizeof(uint16));
		field = field_at(reader, *place);
		field->data = wire_get_bytes(message, &length);
		field->length = (int) length;

		/* The tuple has a NULL there. */
		reader->rows->tuples[place->row].t_data = NULL;
	}
	return left;
}

static void
get_suspects(RecordBatch *records, StringInfo message, int count)
{
	memset(records->errors, 0, records->nrows * sizeof(SluiceError *));
	for (int i = 0; i < count; i++)
	{
		uint32 row = pq_getmsgint(message, sizeof(uint16));

		records->raw[row].text = wire_get_bytes(message, &records->raw[row].length);
		records->errors[row] = pq_getmsgbyte(message) ? RECORD_DROPPED : wire_get_error(message);
	}
}

int64
parcel_open(Reader *reader, StringInfo message)
{
	const ParcelHeader *header = (const ParcelHeader *) message->data;
	SluiceBatch *rows = reader->rows;
	Size cells = (Size) header->nrows * rows->ncolumns;
	char *tuple_bytes;
	const uint32 *lengths;
	LeftValues left;

	message->cursor = sizeof(ParcelHeader);
	rows->nrows = reader->records.nrows = header->nrows;
	rows->origins = take_array(message, rows->nrows * sizeof(SluiceOrigin));
	rows->values = take_array(message, cells * sizeof(Datum));
	tuple_bytes = take_array(message, header->tuple_bytes);
	lengths = take_array(message, rows->nrows * sizeof(uint32));
	rows->nulls = take_array(message, cells * sizeof(bool));
	point_into_tuples(rows, reader->request->columns, tuple_bytes, lengths);
	left = get_left_values(reader, message, header->nleft);
	get_suspects(&reader->records, message, header->nsuspects);

	if (rows->origins[0].record_no != reader->record_no + 1)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("file \"%s\" changed while it was being read", reader->request->input->name));
	reader->record_no += rows->nrows;
	reader->nerrors =
		converter_complete(reader->request->converter, reader->records.fields, rows, reader->records.errors, &left);
	return header->file_position;
}

/* MERGED read_ahead.c */

/* Besides PARCEL_MESSAGE. */
#define MARGIN_MESSAGE 'M'
#define END_MESSAGE 'Z'

/* A message can hold a record three times over, and has to stay below 1 GB. */
#define LARGEST_RECORD ((int64) 256 * 1024 * 1024)

struct ReadAhead
{
	Helper *helper;
	Reader *reader;
	const Stream *file;
	int64 position; /* the helper's, or -1 */
};

/* ------------------------------------------------------------- the leader */

/* A workbook would be spooled twice, and "strict" has to look at the text of every value. */
static bool
would_pay(SluiceNode *node, const Reader *reader, const Stream *file)
{
	return node->max_helpers > 0 && stream_file_size(file) >= (int64) helper_threshold_kb * 1024 &&
		   !reader->format->binary && !sluice_option(node, "strict")->boolean &&
		   sluice_option(node, "max_record_size")->integer <= LARGEST_RECORD;
}

static Jsonb *
given_options(SluiceNode *node)
{
	Jsonb *given = NULL;

	for (const SluiceOption *option = read_file_options; option->name != NULL; option++)
	{
		if (sluice_option(node, option->name)->given)
			given = doc_with(given, option->name, sluice_option(node, option->name)->json);
	}
	return given;
}

/* A domain goes as its base type: its checks are the leader's, and it may be uncommitted. */
static void
put_columns(StringInfo task, TupleDesc columns)
{
	pq_sendint32(task, columns->natts);
	for (int column = 0; column < columns->natts; column++)
	{
		int32 typmod = TupleDescAttr(columns, column)->atttypmod;

		wire_put_string(task, column_name(columns, column));
		pq_sendint32(task, getBaseTypeAndTypmod(TupleDescAttr(columns, column)->atttypid, &typmod));
		pq_sendint32(task, typmod);
	}
}

static void
put_task(StringInfo task, SluiceNode *node, const Reader *reader, const Stream *file)
{
	const ReadRequest *request = reader->request;
	ListCell *cell;

	wire_put_doc(task, given_options(node));
	wire_put_string(task, file->name);
	wire_put_string(task, stream_file_identity(file));
	pq_sendbyte(task, node->outputs[PORT_OUT].paired);
	pq_sendbyte(task, request->options->header);
	pq_sendbyte(task, request->header_expected);
	put_columns(task, request->columns);
	foreach(cell, request->withheld)
		wire_put_error(task, lfirst(cell));
	wire_put_error(task, NULL);
	wire_put_doc(task, reader_save(reader));
	pq_sendint32(task, reader->source);
	pq_sendbyte(task, converter_checks_domains(request->converter));
}

ReadAhead *
read_ahead_start(SluiceNode *node, Reader *reader, const Stream *file)
{
	ReadAhead *ahead;
	StringInfoData task;

	if (!would_pay(node, reader, file))
		return NULL;
	initStringInfo(&task);
	put_task(&task, node, reader, file);

	ahead = palloc(sizeof(ReadAhead));
	*ahead = (ReadAhead){helper_start(&task, node->max_helpers), reader, file, -1};
	if (ahead->helper == NULL)
		return NULL;
	if (helper_threshold_kb == 0)
		helper_await(ahead->helper);
	return ahead;
}

static void
receive_margin(const ReadRequest *request, StringInfo message)
{
	Margin margin = pq_getmsgbyte(message);
	int64 line = pq_getmsgint64(message);
	Size length;
	const char *text = wire_get_bytes(message, &length);

	request->on_margin(request->on_margin_arg, margin, line, text, length);
}

bool
read_ahead_next(ReadAhead *ahead)
{
	Reader *reader = ahead->reader;

	if (ahead->position < 0)
	{
		if (helper_claim_step(ahead->helper))
			return reader_next(reader);
		ereport(DEBUG1, errmsg_internal("a helper reads the rest of file \"%s\"", ahead->file->name));
	}
	for (;;)
	{
		StringInfoData message = helper_receive(ahead->helper);

		switch (pq_getmsgbyte(&message))
		{
			case PARCEL_MESSAGE:
				ahead->position = parcel_open(reader, &message);
				return true;
			case MARGIN_MESSAGE:
				receive_margin(reader->request, &message);
				break;
			default:
				return false;
		}
	}
}

int64
read_ahead_position(const ReadAhead *ahead)
{
	return ahead->position < 0 ? stream_file_position(ahead->file) : ahead->position;
}

/* ------------------------------------------------------------- the helper */

/* Until the helper takes over, the leader sees the same lines. */
static bool sends_margins;

static void
send_margin(void *arg, Margin margin, int64 line, const char *text, Size length)
{
	StringInfoData message;

	if (!sends_margins)
		return;
	initStringInfo(&message);
	pq_sendbyte(&message, MARGIN_MESSAGE);
	pq_sendbyte(&message, margin);
	pq_sendint64(&message, line);
	wire_put_bytes(&message, text, length);
	helper_send(&(shm_mq_iovec){message.data, message.len}, 1);
	pfree(message.data);
}

static TupleDesc
get_columns(StringInfo task)
{
	TupleDesc columns = CreateTemplateTupleDesc((int) pq_getmsgint(task, sizeof(int32)));

	for (int column = 0; column < columns->natts; column++)
	{
		const char *name = wire_get_string(task);
		Oid type = pq_getmsgint(task, sizeof(Oid));

		TupleDescInitEntry(columns, column + 1, name, type, (int32) pq_getmsgint(task, sizeof(int32)), 0);
	}
	return columns;
}

/* Returns NULL if the path now leads to another file. */
static Reader *
open_as_leader_did(SluiceNode *node, StringInfo task, Stream **file)
{
	const char *path = wire_get_string(task);
	ReadRequest *request = palloc0(sizeof(ReadRequest));
	ReadOptions *options = palloc0(sizeof(ReadOptions));
	ConverterOptions styles = read_file_styles(node);
	SluiceError *withheld;
	const Format *format;

	*file = stream_open_file(path);
	if (strcmp(stream_file_identity(*file), wire_get_string(task)) != 0)
		return NULL;

	node->outputs[PORT_OUT].paired = pq_getmsgbyte(task);
	read_file_parse_options(node, options);
	request->options = options;
	options->header = pq_getmsgbyte(task);
	request->header_expected = pq_getmsgbyte(task);
	request->columns = get_columns(task);
	while ((withheld = wire_get_error(task)) != NULL)
		request->withheld = lappend(request->withheld, withheld);
	request->converter = converter_create(request->columns, &styles);
	request->input = read_file_open(node, options, *file, &format, NULL);
	request->on_margin = send_margin;
	return reader_open(format, request);
}

static bool
read_records(Reader *reader, MemoryContext batch_context)
{
	MemoryContextReset(batch_context);
	MemoryContextSwitchTo(batch_context);
	return reader_read(reader);
}

void
read_ahead_serve(SluiceNode *node, StringInfo task)
{
	MemoryContext batch_context = AllocSetContextCreate(CurrentMemoryContext, "sluice batch", ALLOCSET_DEFAULT_SIZES);
	Stream *file;
	Reader *reader = open_as_leader_did(node, task, &file);
	Jsonb *settled;
	Packer *packer;

	if (reader == NULL)
		return;
	settled = wire_get_doc(task);
	reader->source = (int32) pq_getmsgint(task, sizeof(int32));
	packer = packer_create(reader, pq_getmsgbyte(task));
	if (!read_records(reader, batch_context) || !reader_agree(reader, settled))
		return;

	for (uint64 batches = 1; !helper_take_over(batches); batches++)
	{
		if (!read_records(reader, batch_context))
			return;
	}
	sends_margins = true;
	while (read_records(reader, batch_context))
		parcel_send(packer, stream_file_position(file));
	helper_send(&(shm_mq_iovec){&(char){END_MESSAGE}, 1}, 1);
}
