/*
 * cancellable.c
 *	  Let a cancel interrupt a function that works on one huge value.
 *
 * The input and output functions of jsonb and of arrays can run for seconds
 * without a check for interrupts, but they allocate memory for each element.
 * Any allocation may raise an error, so it is as safe a place to raise a cancel
 * as to run out of memory.  They therefore get a memory context that checks.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "nodes/memnodes.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/cancellable.h"

static const MemoryContextMethods *plain_methods;
static MemoryContextMethods checking_methods;

static void *
check_and_allocate(ALLOC_METHOD_PARAMETERS)
{
	CHECK_FOR_INTERRUPTS();
	return plain_methods->alloc(ALLOC_METHOD_ARGUMENTS);
}

/*
 * Call this before an input or output function works on a value of that size, and afterwards switch
 * back to the context that it returns.  What was allocated in between lasts until that context is
 * reset.
 */
MemoryContext
cancellable_begin(Size size)
{
	MemoryContext context;

	if (size <= CANCELLABLE_BYTES)
		return CurrentMemoryContext;

	context = AllocSetContextCreate(CurrentMemoryContext, "sluice huge value", ALLOCSET_DEFAULT_SIZES);
	plain_methods = context->methods;
	checking_methods = *plain_methods;
	checking_methods.alloc = check_and_allocate;
	context->methods = &checking_methods;
	return MemoryContextSwitchTo(context);
}

/* Like cancellable_begin(), for a Datum whose type has that length. */
MemoryContext
cancellable_begin_for(Datum value, int16 typlen)
{
	return cancellable_begin(typlen == -1 ? toast_raw_datum_size(value) : 0);
}
