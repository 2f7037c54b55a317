/*
 * worker_process.h
 *	  A process that takes over a series of steps, and sends back their results.
 *
 * The leader does not wait for its helper to start.  It claims each step before
 * it does it, while the helper hurries through the same steps without results.
 * Once the helper has caught up, it claims all the rest.  So a helper that is
 * late, or that fails before that point, changes nothing.
 */
#ifndef SLUICE_WORKER_PROCESS_H
#define SLUICE_WORKER_PROCESS_H

#include "lib/stringinfo.h"
#include "libpq/pqformat.h"
#include "storage/shm_mq.h"

#include "sluice/operator.h"

/* MERGED wire.h: Put values into a message for another process, and get them out again.
 *
 * Integers go by pq_sendint32() and its kin.  Strings do not go by theirs,
 * which would convert them to the client's encoding.  Any value may be NULL. */

extern void wire_put_bytes(StringInfo message, const void *bytes, Size length);
extern void wire_put_string(StringInfo message, const char *string);
extern void wire_put_doc(StringInfo message, const Jsonb *doc);
extern void wire_put_error(StringInfo message, const SluiceError *error);

/* Bytes and strings, those of an error too, point into the message. */
extern const char *wire_get_bytes(StringInfo message, Size *length);
extern const char *wire_get_string(StringInfo message);
extern Jsonb *wire_get_doc(StringInfo message);
extern SluiceError *wire_get_error(StringInfo message);

/* ------------------------------------------------------------- the leader */

typedef struct Helper Helper;

/*
 * Start one, when the first step is done.  Returns NULL if this process already
 * has "most", or none is free.  It is stopped when the current memory context goes.
 */
extern Helper *helper_start(const StringInfoData *task, int most);

/* Claim the next step; false if the helper has taken over. */
extern bool helper_claim_step(Helper *helper);

/* For tests: wait until it has taken over or is gone. */
extern void helper_await(Helper *helper);

/*
 * The next message of a helper that has taken over: aligned, free to change,
 * and valid until the next call.  Its errors and notices are raised here.
 */
extern StringInfoData helper_receive(Helper *helper);

/* ------------------------------------------------------------- the helper */

/* Be that process: do the work in a transaction, with the leader's session user and current role. */
extern void helper_serve(Datum argument, void (*work)(StringInfo task));

/* Having passed that many steps, try to claim the rest; false if the leader is further. */
extern bool helper_take_over(uint64 steps);

/* The first byte says what the message is, and is neither 'E' nor 'N'. */
extern void helper_send(shm_mq_iovec *parts, int nparts);

#endif /* SLUICE_WORKER_PROCESS_H */
