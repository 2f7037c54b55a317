/*
 * read_ahead.c
 *	  Let a helper process read a file, while the leader does all that follows.
 *
 * The helper opens the file again and runs the same reader from the start, so
 * its batches are those that the leader would have read.  It cannot see what
 * the leader has not committed, so it goes on only if it has the same file and
 * has found the same layout.
 *
 * The leader does not wait for it to start.  It counts each batch in shared
 * memory before it reads it, while the helper skips through the same batches
 * without converting them.  Once the helper has caught up, one compare-and-swap
 * gives it the rest of the file.  So a helper that is late, or that fails
 * before that point, changes nothing.
 *
 * The helper converts the values that it can, and leaves the others to the
 * leader as text, among them all that are bad.  So the leader alone chooses
 * each column's reading, checks domains and words the errors of values.  Input
 * functions and compression can cost more than all that the leader does, so
 * the helper leaves those too whenever the leader is about to run out of work.
 *
 * It sends rows as heap tuples, which a table can store as they are, and the
 * leader uses them where they lie in the queue.
 */
#include "postgres.h"

#include "access/htup.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/worker_process.h"
#include "formats/text/text_reader.h"
#include "operators/file/read_ahead.h"
#include "operators/file/read_file.h"
#include "operators/registry.h"
#include "settings.h"
#include "storage/storage.h"
#include "table/write/heap_tuples.h"
#include "table/write/precompress.h"

/* With room for some twenty batches, the helper seldom sleeps, and few batches wrap around, which costs a copy. */
#define QUEUE_SIZE ((Size) 4 * 1024 * 1024)

/* A message can hold a record three times over, and has to stay below 1 GB. */
#define LARGEST_RECORD ((int64) 256 * 1024 * 1024)

/* The shared count of the leader's batches has this value once the helper has taken over. */
#define TAKEN_OVER PG_UINT64_MAX

/* With fewer batches than this in the queue, the leader might have to wait for one that takes long. */
#define AMPLE_BACKLOG 2

#define BATCH_MESSAGE 'B'
#define SKIPPED_LINE_MESSAGE 'S'
#define END_MESSAGE 'Z'

typedef struct ReadAheadShared
{
	pg_atomic_uint64 nread;							  /* batches that the leader has read itself, or TAKEN_OVER */
	pg_atomic_uint64 nreceived;						  /* batches that it has taken from the queue */
	pg_atomic_uint32 evidence[FLEXIBLE_ARRAY_MEMBER]; /* an EvidenceSummary for each column */
} ReadAheadShared;

/* A batch message goes on with the origins, values, tuples, tuples' lengths, null flags, any notes, and the texts. */
typedef struct BatchMessageHeader
{
	char type;
	bool has_notes;
	int nrows;
	int ndeclined; /* values that come as text, for the leader to convert */
	int nraw;	   /* records that come with their text, since the leader may reject them */
	int64 tuple_bytes;
	int64 file_position;
} BatchMessageHeader;

/* The helper's buffers for building batch messages. */
typedef struct BatchSender
{
	TextReader *reader;
	bool all_need_raw; /* the leader checks domains, and so may reject any record */
	bool fixed_pace;   /* for tests: the share of the work does not depend on the leader's speed */
	ReadAheadShared *shared;
	uint64 nsent;
	InputReach *reaches;
	ColumnAllowance *allowances;
	Precompression *compression; /* or NULL */
	TupleFormer *former;
	PackedTuples tuples;
	DeclinedValues declined;
	StringInfoData texts;
	bool needs_raw[SLUICE_BATCH_ROWS];
} BatchSender;

struct ReadAhead
{
	WorkerGroup *helpers;
	ReadAheadShared *shared;
	TextReader *reader;
	const Stream *file;
	uint64 nbatches; /* that the leader has read itself */
	int64 position;	 /* the helper's in the file, or -1 until it has sent a batch */
};

/* The number of helpers that work for this process. */
static int own_helpers;

/* Until the helper takes over, the leader meets the skipped lines itself. */
static bool has_taken_over;

static FieldText *
field_at(const TextReader *reader, ValuePosition cell)
{
	const TextParser *file = reader->parser;

	return &reader->records.fields[(Size) cell.row * file->nfields + file->field_of_column[cell.column]];
}

/* ---------------------------------------------------- launching the helper */

static void
initialize_count(void *memory)
{
	pg_atomic_init_u32(memory, 0);
}

/* The number of helpers in the whole server, which sluice.max_helpers limits. */
static pg_atomic_uint32 *
all_helpers(void)
{
	static pg_atomic_uint32 *count;
	bool found;

	if (count == NULL)
		count = GetNamedDSMSegment("sluice helpers", sizeof(pg_atomic_uint32), initialize_count, &found);
	return count;
}

static int
reserve_helpers(int wanted)
{
	uint32 in_use = pg_atomic_read_u32(all_helpers());
	int count;

	do
		count = Max(Min(wanted, max_helpers - (int) in_use), 0);
	while (!pg_atomic_compare_exchange_u32(all_helpers(), &in_use, in_use + count));
	own_helpers += count;
	return count;
}

static void
release_helpers(int count)
{
	own_helpers -= count;
	pg_atomic_fetch_sub_u32(all_helpers(), count);
}

static const WorkerSlots helper_slots = {reserve_helpers, release_helpers};

static void
report_lost_helper(const ErrorData *cause)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("lost the helper process that was reading ahead"),
			cause != NULL ? errdetail("It reported: %s.", cause->message) : 0,
			errhint("Set \"parallel\" to 0 to read without one."));
}

/* A helper would make a second copy of a workbook. */
static bool
is_worth_a_helper(SluiceNode *node, const FileReader *reader, const Stream *file)
{
	return file->size >= (int64) helper_threshold_kb * 1024 && format_is_plain_text(reader->format) &&
		   sluice_option(node, "max_record_size")->integer <= LARGEST_RECORD;
}

/* A domain is sent as its base type, because the leader checks it and may not have committed it. */
static void
put_columns(StringInfo task, TupleDesc columns)
{
	TupleDesc base = CreateTemplateTupleDesc(columns->natts);

	for (int column = 0; column < columns->natts; column++)
	{
		int32 typmod = TupleDescAttr(columns, column)->atttypmod;
		Oid type = getBaseTypeAndTypmod(TupleDescAttr(columns, column)->atttypid, &typmod);

		TupleDescInitEntry(base, column + 1, column_name(columns, column), type, typmod, 0);
	}
	message_put_bytes(task, base, TupleDescSize(base));
}

/*
 * Return how to compress values for the table that they go to, or NULL unless they are only appended to one.
 * A node on the way could tell by pg_column_size() which had been compressed.
 */
static Precompression *
plan_compression(SluiceNode *node, TupleDesc columns)
{
	SluiceNode *writer = node->destination;
	const char *mode;

	if (!node->next_is_destination || writer == NULL || writer->op != &write_table_operator ||
		!OidIsValid(writer->target.table))
		return NULL;
	mode = sluice_option(writer, "mode")->text;
	if (strcmp(mode, "append") != 0 && strcmp(mode, "replace") != 0)
		return NULL;
	return precompression_plan(writer->target.table, columns);
}

/* Say what the helper may do besides reading.  sender_create() takes this apart. */
static void
put_duties(StringInfo task, SluiceNode *node, const TextRequest *request)
{
	TupleDesc columns = request->columns;
	Precompression *compression = plan_compression(node, columns);

	pq_sendbyte(task, converter_checks_domains(request->converter));
	pq_sendbyte(task, test_settings().await_helpers);
	for (int column = 0; column < columns->natts; column++)
		pq_sendbyte(task, input_reach_of(getBaseType(TupleDescAttr(columns, column)->atttypid)));
	message_put_bytes(task, compression, precompression_size(columns->natts));
}

/* Describe how the leader reads the file.  read_ahead_serve() and its caller take this apart in the same order. */
static void
put_task(StringInfo task, SluiceNode *node, const TextReader *reader, const Stream *file)
{
	const TextRequest *request = &reader->request;
	Jsonb *given = NULL;

	for (const SluiceOption *option = read_file_options; option->name != NULL; option++)
		if (sluice_option(node, option->name)->given)
			given = doc_with(given, option->name, sluice_option(node, option->name)->json);
	message_put_doc(task, given);
	message_put_string(task, file->name);
	message_put_string(task, file->identity);
	pq_sendbyte(task, node->outputs[0].paired);
	pq_sendbyte(task, request->options->header);
	pq_sendbyte(task, request->header_expected);
	put_columns(task, request->columns);
	foreach_ptr(SluiceError, error, request->scan->withheld)
		message_put_error(task, error);
	message_put_error(task, NULL);
	message_put_doc(task, file_reader_save(&reader->base));
	pq_sendint32(task, reader->base.source);
	put_duties(task, node, request);
}

/* Let the helper know which readings are settled, and which kinds of value the evidence has examples of. */
static void
publish_evidence(const ReadAhead *ahead)
{
	const StyleChooser *chooser = converter_style_chooser(ahead->reader->request.converter);

	for (int column = 0; column < ahead->reader->base.rows->ncolumns; column++)
		pg_atomic_write_u32(&ahead->shared->evidence[column], style_chooser_summarize(chooser, column).word);
}

/* Wait until the helper has taken over or is gone, so that a test knows which process reads the file. */
static void
wait_for_helper(const WorkerGroup *helpers)
{
	ReadAheadShared *shared = helpers->shared;
	pid_t pid;

	while (pg_atomic_read_u64(&shared->nread) != TAKEN_OVER && workers_status(helpers, 0, &pid) != BGWH_STOPPED)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Launch a helper for a file whose first batch has just been read.  Returns NULL
 * if none is allowed, worthwhile or available.  Otherwise the caller gets all
 * further batches from read_ahead_next(), and the helper is terminated when the
 * current memory context is reset.
 */
ReadAhead *
read_ahead_start(SluiceNode *node, FileReader *reader, const Stream *file)
{
	WorkerOptions options = {
		.type = "sluice helper",
		.function = "sluice_helper_main",
		.read_only = true,
		.queue_size = QUEUE_SIZE,
		.slots = &helper_slots,
		.report_loss = report_lost_helper,
	};
	int ncolumns = reader->rows->ncolumns;
	StringInfoData task;
	WorkerGroup *helpers;
	ReadAhead *ahead;

	if (own_helpers >= node->max_helpers || !is_worth_a_helper(node, reader, file))
		return NULL;
	options.name = psprintf("sluice helper for PID %d", MyProcPid);
	initStringInfo(&task);
	put_task(&task, node, (TextReader *) reader, file);
	helpers =
		workers_create(&options, 1, offsetof(ReadAheadShared, evidence) + ncolumns * sizeof(pg_atomic_uint32), &task);
	if (helpers == NULL)
		return NULL;

	ahead = palloc(sizeof(ReadAhead));
	*ahead = (ReadAhead){.helpers = helpers,
						 .shared = helpers->shared,
						 .reader = (TextReader *) reader,
						 .file = file,
						 .nbatches = 1,
						 .position = -1};
	pg_atomic_init_u64(&ahead->shared->nread, ahead->nbatches);
	pg_atomic_init_u64(&ahead->shared->nreceived, 0);
	for (int column = 0; column < ncolumns; column++)
		pg_atomic_init_u32(&ahead->shared->evidence[column], 0);
	publish_evidence(ahead);
	workers_launch(helpers);
	if (helpers->nworkers == 0)
	{
		workers_destroy(helpers);
		return NULL;
	}
	if (test_settings().await_helpers)
		wait_for_helper(helpers);
	return ahead;
}

/* ------------------------------------------------------ receiving batches */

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

static DeclinedValues
get_declined_values(TextReader *reader, StringInfo message, int count)
{
	DeclinedValues declined = {.count = count, .places = palloc(count * sizeof(ValuePosition))};

	for (ValuePosition *cell = declined.places; cell < declined.places + count; cell++)
	{
		FieldText *field;
		Size length;

		memcpy(cell, take_array(message, sizeof(ValuePosition)), sizeof(ValuePosition));
		field = field_at(reader, *cell);
		field->data = message_get_bytes(message, &length);
		field->length = (int) length;

		/* The tuple has a NULL in this value's place, so it cannot be stored as it is. */
		reader->base.rows->tuples[cell->row].t_data = NULL;
	}
	return declined;
}

static void
get_raw_records(RecordBatch *records, StringInfo message, int count)
{
	memset(records->errors, 0, records->nrows * sizeof(SluiceError *));
	for (int i = 0; i < count; i++)
	{
		uint32 row = pq_getmsgint(message, sizeof(uint16));

		records->raw[row].text = message_get_bytes(message, &records->raw[row].length);
		records->errors[row] = pq_getmsgbyte(message) ? RECORD_DROPPED : message_get_error(message);
	}
}

/* Fill the reader as if it had read the batch, pointing into the message.  Returns the helper's file position. */
static int64
receive_batch(TextReader *reader, StringInfo message)
{
	const BatchMessageHeader *header = (const BatchMessageHeader *) message->data;
	SluiceBatch *rows = reader->base.rows;
	Size cells = (Size) header->nrows * rows->ncolumns;
	char *tuple_bytes;
	const uint32 *lengths;
	EvidenceNote *notes;
	DeclinedValues declined;

	message->cursor = sizeof(BatchMessageHeader);
	rows->nrows = reader->records.nrows = header->nrows;
	rows->origins = take_array(message, rows->nrows * sizeof(SluiceOrigin));
	rows->values = take_array(message, cells * sizeof(Datum));
	tuple_bytes = take_array(message, header->tuple_bytes);
	lengths = take_array(message, rows->nrows * sizeof(uint32));
	rows->nulls = take_array(message, cells * sizeof(bool));
	notes = take_array(message, header->has_notes ? cells * sizeof(EvidenceNote) : 0);
	point_into_tuples(rows, reader->request.columns, tuple_bytes, lengths);
	declined = get_declined_values(reader, message, header->ndeclined);
	declined.has_notes = header->has_notes;
	declined.notes = notes;
	get_raw_records(&reader->records, message, header->nraw);

	if (rows->origins[0].record_no != reader->base.record_no + 1)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("file \"%s\" changed while it was being read", reader->request.input->name));
	reader->base.record_no += rows->nrows;
	reader->base.nerrors =
		converter_complete(reader->request.converter, reader->records.fields, rows, reader->records.errors, &declined);
	return header->file_position;
}

static void
receive_skipped_line(const FileScan *scan, StringInfo message)
{
	SkippedLineKind kind = pq_getmsgbyte(message);
	int64 line = pq_getmsgint64(message);
	Size length;
	const char *text = message_get_bytes(message, &length);

	scan->skipped_line(scan, kind, line, text, length);
}

/* Put the next batch in the reader, whichever process reads it.  Returns false at the end of the file. */
bool
read_ahead_next(ReadAhead *ahead)
{
	StringInfoData message;

	publish_evidence(ahead);
	if (ahead->position < 0)
	{
		uint64 expected = ahead->nbatches++;

		if (pg_atomic_compare_exchange_u64(&ahead->shared->nread, &expected, ahead->nbatches))
			return text_read_batch(&ahead->reader->base);
		ereport(DEBUG1, errmsg_internal("a helper reads the rest of file \"%s\"", ahead->file->name));
	}
	for (;;)
	{
		if (workers_receive(ahead->helpers, 0, false, &message) != SHM_MQ_SUCCESS)
			report_lost_helper(NULL);
		switch (pq_getmsgbyte(&message))
		{
			case BATCH_MESSAGE:
				pg_atomic_fetch_add_u64(&ahead->shared->nreceived, 1);
				ahead->position = receive_batch(ahead->reader, &message);
				return true;
			case SKIPPED_LINE_MESSAGE:
				receive_skipped_line(ahead->reader->request.scan, &message);
				break;
			default:
				Assert(message.data[0] == END_MESSAGE);
				return false;
		}
	}
}

/* How many bytes of the file have been read, by either process. */
int64
read_ahead_position(const ReadAhead *ahead)
{
	return ahead->position < 0 ? ahead->file->position : ahead->position;
}

/* ------------------------------------------------------------- the helper */

static BatchSender *
sender_create(TextReader *reader, ReadAheadShared *shared, StringInfo task)
{
	BatchSender *sender = palloc0(sizeof(BatchSender));
	int ncolumns = reader->base.rows->ncolumns;
	Size cells = (Size) reader->records.capacity * ncolumns;

	sender->reader = reader;
	sender->shared = shared;
	sender->all_need_raw = pq_getmsgbyte(task);
	sender->fixed_pace = pq_getmsgbyte(task);
	sender->reaches = palloc(ncolumns * sizeof(InputReach));
	for (int column = 0; column < ncolumns; column++)
		sender->reaches[column] = pq_getmsgbyte(task);
	sender->compression = message_get_copy(task);
	sender->allowances = palloc(ncolumns * sizeof(ColumnAllowance));
	sender->declined.notes = palloc(cells * sizeof(EvidenceNote));
	sender->former = tuple_former_create(reader->request.columns);
	sender->tuples.values = palloc(cells * sizeof(Datum));
	sender->declined.places = palloc(cells * sizeof(ValuePosition));
	initStringInfo(&sender->tuples.bytes);
	initStringInfo(&sender->texts);
	return sender;
}

static void
put_declined_values(BatchSender *sender)
{
	for (int i = 0; i < sender->declined.count; i++)
	{
		ValuePosition cell = sender->declined.places[i];
		const FieldText *field = field_at(sender->reader, cell);

		appendBinaryStringInfoNT(&sender->texts, (const char *) &cell, sizeof(ValuePosition));
		message_put_bytes(&sender->texts, field->data, field->length);
		sender->needs_raw[cell.row] = true;
	}
}

/* Add the text and any error of each record that may be rejected, and return their number. */
static int
put_raw_records(BatchSender *sender)
{
	const RecordBatch *records = &sender->reader->records;
	int count = 0;

	for (int row = 0; row < records->nrows; row++)
	{
		const SluiceError *error = records->errors[row];

		if (likely(error == NULL && !sender->needs_raw[row] && !sender->all_need_raw))
			continue;
		pq_sendint16(&sender->texts, row);
		message_put_bytes(&sender->texts, records->raw[row].text, records->raw[row].length);
		pq_sendbyte(&sender->texts, error == RECORD_DROPPED);
		if (error != RECORD_DROPPED)
			message_put_error(&sender->texts, error);
		count++;
	}
	return count;
}

static void
send_parts(const BatchSender *sender, const BatchMessageHeader *header)
{
	const SluiceBatch *rows = sender->reader->base.rows;
	Size cells = (Size) rows->nrows * rows->ncolumns;
	shm_mq_iovec parts[] = {
		{(const char *) header, sizeof(BatchMessageHeader)},
		{(const char *) rows->origins, rows->nrows * sizeof(SluiceOrigin)},
		{(const char *) sender->tuples.values, cells * sizeof(Datum)},
		{sender->tuples.bytes.data, sender->tuples.bytes.len},
		{(const char *) sender->tuples.lengths, rows->nrows * sizeof(uint32)},
		{(const char *) rows->nulls, cells * sizeof(bool)},
		{(const char *) sender->declined.notes, header->has_notes ? cells * sizeof(EvidenceNote) : 0},
		{sender->texts.data, sender->texts.len},
	};

	worker_send(parts, lengthof(parts));
}

/* Does the leader have enough to do while the helper takes its time over a batch? */
static bool
is_well_ahead(const BatchSender *sender)
{
	if (sender->fixed_pace)
		return sender->nsent % 3 != 2;
	return sender->nsent - pg_atomic_read_u64(&sender->shared->nreceived) >= AMPLE_BACKLOG;
}

static void
convert_batch(BatchSender *sender, bool calls_functions)
{
	TextReader *reader = sender->reader;

	for (int column = 0; column < reader->base.rows->ncolumns; column++)
		sender->allowances[column] = (ColumnAllowance){
			.evidence.word = pg_atomic_read_u32(&sender->shared->evidence[column]),
			.reach = calls_functions ? sender->reaches[column] : REACH_NONE,
		};
	converter_convert_ahead(reader->request.converter, reader->records.fields, reader->base.rows,
							reader->records.errors, sender->allowances, &sender->declined);
}

/* Convert what can be converted of the records that the reader has just read, and send them. */
static void
send_batch(BatchSender *sender, int64 file_position)
{
	SluiceBatch *rows = sender->reader->base.rows;
	BatchMessageHeader header = {.type = BATCH_MESSAGE, .nrows = rows->nrows, .file_position = file_position};
	bool has_time = is_well_ahead(sender);

	convert_batch(sender, has_time);
	resetStringInfo(&sender->texts);
	memset(sender->needs_raw, false, rows->nrows * sizeof(bool));
	put_declined_values(sender);

	/* What TOAST does to a value depends on the rest of its row, so that must be complete. */
	if (has_time && sender->compression != NULL)
		precompress_rows(sender->compression, rows, sender->needs_raw);
	tuples_pack(sender->former, rows, &sender->tuples);

	header.has_notes = sender->declined.has_notes;
	header.ndeclined = sender->declined.count;
	header.nraw = put_raw_records(sender);
	header.tuple_bytes = sender->tuples.bytes.len;
	send_parts(sender, &header);
	sender->nsent++;
}

static void
send_skipped_line(const FileScan *scan, SkippedLineKind kind, int64 line, const char *text, Size length)
{
	StringInfoData message;

	if (!has_taken_over)
		return;
	initStringInfo(&message);
	pq_sendbyte(&message, SKIPPED_LINE_MESSAGE);
	pq_sendbyte(&message, kind);
	pq_sendint64(&message, line);
	message_put_bytes(&message, text, length);
	worker_send(&(shm_mq_iovec){message.data, message.len}, 1);
	pfree(message.data);
}

/* Open a reader as the task describes it.  Returns NULL if the path now leads to another file. */
static TextReader *
open_as_leader_did(SluiceNode *node, StringInfo task, Stream **file)
{
	const char *path = message_get_string(task);
	const FormatRoutine *format;
	SluiceError *withheld;
	FileScan *scan;
	Stream *stream;

	*file = storage_open(path);
	if (strcmp((*file)->identity, message_get_string(task)) != 0)
		return NULL;

	node->outputs[0].paired = pq_getmsgbyte(task);
	scan = file_scan_create(node);
	scan->text->options.header = pq_getmsgbyte(task);
	scan->header_expected = pq_getmsgbyte(task);
	file_scan_set_columns(scan, message_get_copy(task));
	while ((withheld = message_get_error(task)) != NULL)
		scan->withheld = lappend(scan->withheld, withheld);
	scan->skipped_line = send_skipped_line;
	stream = *file;
	format = format_for_reading(scan, &stream);
	return format_is_plain_text(format) ? (TextReader *) text_open_reader(format, scan, stream) : NULL;
}

static bool
read_records(TextReader *reader, MemoryContext batch_context)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(batch_context);
	MemoryContextSwitchTo(batch_context);
	return text_reader_split(reader);
}

/* Do a helper's work.  The caller has made "node" from the options with which the task begins. */
void
read_ahead_serve(SluiceNode *node, void *shared, StringInfo task)
{
	MemoryContext batch_context = AllocSetContextCreate(CurrentMemoryContext, "sluice batch", ALLOCSET_DEFAULT_SIZES);
	Stream *file;
	TextReader *reader = open_as_leader_did(node, task, &file);
	Jsonb *layout;
	BatchSender *sender;

	if (reader == NULL)
		return;
	layout = message_get_copy(task);
	reader->base.source = (int32) pq_getmsgint(task, sizeof(int32));
	sender = sender_create(reader, shared, task);
	if (!read_records(reader, batch_context) || !text_reader_agree(reader, layout))
		return;

	/* The helper can take over once it has read as many batches as the leader. */
	for (uint64 nbatches = 1; !pg_atomic_compare_exchange_u64(&sender->shared->nread, &(uint64){nbatches}, TAKEN_OVER);
		 nbatches++)
		if (!read_records(reader, batch_context))
			return;
	worker_start_reporting();
	has_taken_over = true;
	while (read_records(reader, batch_context))
		send_batch(sender, file->position);
	worker_send(&(shm_mq_iovec){&(char){END_MESSAGE}, 1}, 1);
}
