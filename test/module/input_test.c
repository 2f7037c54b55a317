/*
 * input_test.c
 *	  Read an input from a stream that is not a file, a few bytes at a time.
 */
#include "postgres.h"

#include "compat.h"
#include "fmgr.h"
#include "streams/text_input.h"
#include "utils/builtins.h"

typedef struct DripStream
{
	Stream stream;
	const char *next;
	Size left;
	Size step;
} DripStream;

static Size
drip_read(Stream *stream, char *buffer, Size size)
{
	DripStream *drip = (DripStream *) stream;

	size = Min(size, Min(drip->step, drip->left));
	memcpy(buffer, drip->next, size);
	drip->next += size;
	drip->left -= size;
	return size;
}

PG_FUNCTION_INFO_V1(input_decoded);

/* input_decoded(bytes bytea, encoding text, step int): all that a reader would see. */
Datum
input_decoded(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	DripStream drip = {
		{.read = drip_read, .name = "drip"}, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), PG_GETARG_INT32(2)};
	Input *input = input_open(&drip.stream, text_to_cstring(PG_GETARG_TEXT_PP(1)), PG_INT32_MAX);
	bytea *result;

	while (input_refill(input, 1))
		continue;
	result = cstring_to_text_with_len(input->data, input->length);
	input_close(input);
	PG_RETURN_BYTEA_P(result);
}
