/*
 * cancellable.h
 *	  Let a cancel interrupt a function that works on one huge value.
 */
#ifndef SLUICE_CANCELLABLE_H
#define SLUICE_CANCELLABLE_H

/* A value of up to this many bytes is converted so quickly that a cancel can wait for it. */
#define CANCELLABLE_BYTES ((Size) 256 * 1024)

extern MemoryContext cancellable_begin(Size size);
extern MemoryContext cancellable_begin_for(Datum value, int16 typlen);

#endif /* SLUICE_CANCELLABLE_H */
