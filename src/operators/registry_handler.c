/*
 * registry_handler.c
 *	  Get an operator from another library.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "operators/registry.h"

typedef const SluiceLayout *(*LayoutFunction)(void);

Oid
registry_handler(const Registration *registration)
{
	Oid argument = INTERNALOID;

	/* Not through the parser, since the user needs no privilege on its schema. */
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(registration->function),
						   PointerGetDatum(buildoidvector(&argument, 1)),
						   ObjectIdGetDatum(get_namespace_oid(registration->schema, true)));
}

static char *
function_text(HeapTuple function, AttrNumber column)
{
	bool isnull;

	return TextDatumGetCString(SysCacheGetAttr(PROCOID, function, column, &isnull));
}

/* Index support functions have the same signature, and would crash: only the layout proves a handler. */
static const SluiceLayout *
handler_layout(Oid handler)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	Form_pg_proc function;
	LayoutFunction layout;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("function with OID %u does not exist", handler));
	function = (Form_pg_proc) GETSTRUCT(tuple);
	if (function->prolang != ClanguageId || function->prokind != PROKIND_FUNCTION || function->proretset ||
		function->prorettype != INTERNALOID || function->pronargs != 1 ||
		function->proargtypes.values[0] != INTERNALOID)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s is not an operator handler", format_procedure(handler)),
				errdetail("A handler is written in C, takes one argument of type internal, and returns internal."));

	layout = (LayoutFunction) load_external_function(
		function_text(tuple, Anum_pg_proc_probin),
		psprintf("sluice_layout_%s", function_text(tuple, Anum_pg_proc_prosrc)), false, NULL);
	ReleaseSysCache(tuple);
	if (layout == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s is not an operator handler", format_procedure(handler)),
				errhint("Define it with SLUICE_OPERATOR_HANDLER()."));
	return layout();
}

static void
check_version(const char *name, int version)
{
	if (version < 1 || version > SLUICE_OPERATOR_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("operator \"%s\" has interface version %d, but sluice has version %d", name, version,
				   SLUICE_OPERATOR_VERSION),
			errhint(
				"Set its \"version\" to SLUICE_OPERATOR_VERSION, and compile it with the installed sluice/operator.h."));
}

/* The fields that an older library does not know stay zero. */
static const SluiceOption *
copy_options(const SluiceOption *table, Size stride)
{
	const char *bytes = (const char *) table;
	SluiceOption *copy;
	int count = 0;

	while (table && ((const SluiceOption *) (bytes + count * stride))->name)
		count++;
	copy = palloc0((count + 1) * sizeof(SluiceOption));
	for (int i = 0; i < count; i++)
		memcpy(&copy[i], bytes + i * stride, stride);
	return copy;
}

const SluiceOperator *
registry_call_handler(const char *name, Oid handler)
{
	const SluiceLayout *layout = handler_layout(handler);
	SluiceOperator *op = palloc0(sizeof(SluiceOperator));

	check_version(name, layout->version);
	if (layout->operator_size > sizeof(SluiceOperator) || layout->option_size > sizeof(SluiceOption))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("operator \"%s\" has fields that this version of sluice does not know", name),
				errhint("Compile it with the installed sluice/operator.h."));

	memcpy(op, DatumGetPointer(OidFunctionCall1(handler, PointerGetDatum(NULL))), layout->operator_size);
	check_version(name, op->version);
	op->name = name;
	op->options = copy_options(op->options, layout->option_size);
	registry_check(op);
	return op;
}

const SluiceOperator *
registry_load(const Registration *registration)
{
	Oid handler = registry_handler(registration);

	if (!OidIsValid(handler))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("handler %s of operator \"%s\" does not exist",
					   quote_qualified_identifier(registration->schema, registration->function), registration->name),
				errhint("Create it or its extension again, or call sluice.register_operator() with its new name."));
	return registry_call_handler(registration->name, handler);
}
