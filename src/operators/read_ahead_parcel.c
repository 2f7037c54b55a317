/*
 * read_ahead_parcel.c
 *	  A reader's batch on its way from the helper to the leader.
 *
 * The rows travel as heap tuples, which hold the values that are passed by
 * reference and which a table can store as they are.  The leader uses the
 * arrays where they lie in the queue.  Text goes along only for the records
 * that it may yet reject, and for the values that are left to it.
 */
#include "postgres.h"

#include "access/htup.h"

#include "core/helper.h"
#include "core/wire.h"
#include "operators/read_ahead_parcel.h"
#include "table/tuples.h"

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
