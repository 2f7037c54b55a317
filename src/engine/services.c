/*
 * services.c
 *	  What built-in operators get from the lower layers, for those in other libraries.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/at_commit.h"
#include "core/columns.h"
#include "core/document.h"
#include "engine/engine.h"
#include "io/path.h"
#include "io/stream.h"

struct SluiceFile
{
	MemoryContext context;
	Stream *stored;
	Stream *content;
};

typedef struct Attribute
{
	const char *name;
	char *value;
} Attribute;

static Attribute *
find_attribute(const Run *run, const char *name)
{
	ListCell *cell;

	foreach(cell, run->attributes)
		if (strcmp(((Attribute *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

char *
service_get_attribute(SluiceNode *node, const char *name)
{
	const Flow *flow = instance_of(node)->flow;
	const Attribute *attribute = find_attribute(flow->run, name);
	Jsonb *param;

	if (attribute && attribute->value)
		return pstrdup(attribute->value);
	state_note_param(flow->run, name);
	param = doc_field(flow->params, name);
	return param && doc_type(param) != jbvNull ? doc_text(param) : NULL;
}

void
service_put_attribute(SluiceNode *node, const char *name, const char *value)
{
	Run *run = instance_of(node)->flow->run;
	Attribute *attribute = find_attribute(run, name);
	MemoryContext caller = MemoryContextSwitchTo(run->context);

	if (attribute == NULL)
	{
		attribute = palloc(sizeof(Attribute));
		*attribute = (Attribute){.name = pstrdup(name)};
		run->attributes = lappend(run->attributes, attribute);
	}
	if (attribute->value)
		pfree(attribute->value);
	attribute->value = value ? pstrdup(value) : NULL;
	MemoryContextSwitchTo(caller);
}

TupleDesc
service_parse_columns(SluiceNode *node, const char *definition)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	TupleDesc columns = columns_parse(definition);

	MemoryContextSwitchTo(caller);
	return columns;
}

List *
service_list_files(SluiceNode *node, const SluiceValue *path)
{
	MemoryContext caller = MemoryContextSwitchTo(node->context);
	List *paths = path_expand(path->text, path->pattern);

	MemoryContextSwitchTo(caller);
	return paths;
}

SluiceFile *
service_open_file(SluiceNode *node, const char *path, bool decompress)
{
	MemoryContext context = AllocSetContextCreate(node->context, "sluice file", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SluiceFile *file = palloc(sizeof(SluiceFile));

	file->context = context;
	file->stored = stream_open_file(path);
	file->content = decompress ? stream_decompress(file->stored, true) : file->stored;
	MemoryContextSwitchTo(caller);
	return file;
}

Size
service_read_file(SluiceNode *node, SluiceFile *file, void *buffer, Size size)
{
	MemoryContext caller = MemoryContextSwitchTo(file->context);
	int64 before = stream_file_position(file->stored);
	Size length = stream_read(file->content, buffer, size);

	MemoryContextSwitchTo(caller);
	if (stream_file_position(file->stored) != before)
		progress_report_source(node, file->stored->name, stream_file_position(file->stored),
							   stream_file_size(file->stored));
	return length;
}

void
service_close_file(SluiceNode *node, SluiceFile *file)
{
	if (file)
		MemoryContextDelete(file->context);
}

int
service_try_rows(SluiceNode *node, SluiceRowWork work, void *arg, int nrows, bool writes, SluiceError **errors)
{
	Instance *instance = instance_of(node);
	int nfailed;

	instance->guards++;
	nfailed = guard_rows(work, arg, nrows, writes, errors);
	instance->guards--;
	return nfailed;
}

void
service_after_commit(SluiceNode *node, SluiceFinish callback, void *arg)
{
	after_commit(callback, arg);
}
