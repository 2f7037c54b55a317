/*
 * cancellable.h
 *	  Let a cancel interrupt a function that works on one huge value.
 */
#ifndef SLUICE_CANCELLABLE_H
#define SLUICE_CANCELLABLE_H

/* A value of up to this many bytes is converted too quickly for a cancel to wait. */
#define CANCELLABLE_BYTES ((Size) 256 * 1024)

/*
 * Call this before an input or output function works on a value of that size,
 * and afterwards switch back to the context that it returns.  What was allocated
 * in between lasts until that context is reset.
 */
extern MemoryContext cancellable_begin(Size size);

/* The same, for a Datum of a type of that length. */
extern MemoryContext cancellable_begin_for(Datum value, int16 typlen);

#endif /* SLUICE_CANCELLABLE_H */
