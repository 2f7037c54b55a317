/*
 * call.h
 *	  The value that a call node's functions keep between runs.
 */
#ifndef SLUICE_CALL_H
#define SLUICE_CALL_H

#include "core/guard.h"

typedef struct CallState CallState;

/* It starts from what the node last saved.  Unless it is writable, setting it is an error. */
extern CallState *call_state_create(SluiceNode *node, bool writable);

/* Do work in which SQL can reach this state.  Any guard belongs inside the work. */
extern void call_state_expose(CallState *state, GuardedWork work, void *arg);

/* How often it has been set, whether or not that was rolled back. */
extern uint64 call_state_changes(const CallState *state);

/* Hand the value to the engine, if it has been set. */
extern void call_state_save(const CallState *state);

/* For sluice.get_state() and sluice.set_state().  Both copy the value, which may be NULL. */
extern Jsonb *call_state_get(void);
extern void call_state_set(const Jsonb *value);

#endif /* SLUICE_CALL_H */
