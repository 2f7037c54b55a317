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

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/columns.h"
#include "core/document.h"
#include "core/helper.h"
#include "core/wire.h"
#include "operators/read_ahead.h"
#include "operators/read_ahead_parcel.h"
#include "operators/read_file_format.h"
#include "operators/read_file_options.h"
#include "settings.h"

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
