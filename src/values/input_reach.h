/*
 * input_reach.h
 *	  Tell which values an input function reads alike in a helper and in its leader.
 */
#ifndef SLUICE_INPUT_REACH_H
#define SLUICE_INPUT_REACH_H

/* The values of a type for which a helper may call the input function. */
typedef enum InputReach
{
	REACH_NONE,
	REACH_TIMELESS, /* those that cannot refer to the transaction's time, as "now" does */
	REACH_ALL,
} InputReach;

extern InputReach input_reach_of(Oid type);
extern bool input_is_in_reach(InputReach reach, const char *text);

#endif /* SLUICE_INPUT_REACH_H */
