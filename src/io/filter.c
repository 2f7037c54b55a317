/*
 * filter.c
 *	  Buffer the source of a stream that transforms another.
 */
#include "postgres.h"

#include "io/filter.h"
#include "miscadmin.h"

void *
filter_create(Size size, Stream *source, Size (*read)(Stream *stream, char *buffer, Size size))
{
	Filter *filter = palloc0(size);

	filter->stream = (Stream){read, source->name};
	filter->source = source;
	filter->next = filter->buffer;
	return filter;
}

bool
filter_require(Filter *filter, Size wanted)
{
	Assert(wanted <= FILTER_BUFFER_SIZE);

	/* Every filter's loop comes through here, even one that yields nothing. */
	CHECK_FOR_INTERRUPTS();

	if (filter->available < wanted && !filter->source_ended)
	{
		int64 position = filter_position(filter);

		memmove(filter->buffer, filter->next, filter->available);
		filter->next = filter->buffer;
		filter->available +=
			stream_read(filter->source, filter->buffer + filter->available, FILTER_BUFFER_SIZE - filter->available);
		filter->fetched = position + (int64) filter->available;
		filter->source_ended = filter->available < FILTER_BUFFER_SIZE;
	}
	return filter->available >= wanted;
}
