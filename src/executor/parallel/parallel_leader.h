/*
 * parallel_leader.h
 *	  What a run shares with the workers that do its iterations.
 *
 * crew.c is the run's side, and crew_member.c the workers'.
 */
#ifndef SLUICE_PARALLEL_LEADER_H
#define SLUICE_PARALLEL_LEADER_H

#include "storage/shm_mq.h"
#include "storage/shm_toc.h"
#include "storage/spin.h"

#include "executor/graph_exec.h"

#define CREW_MAGIC 0x51C3C4E7
#define CREW_QUEUE_BYTES ((Size) 64 * 1024)

typedef enum CrewPart
{
	CREW_BOARD,
	CREW_TOTALS,  /* as counts_pack() gives them */
	CREW_SEATS,	  /* a Seat for each member */
	CREW_QUEUES,  /* and an shm_mq, for its debug records */
	CREW_COLUMNS, /* the items' TupleDesc */
	CREW_TICKETS, /* a Ticket for each item */
	CREW_ITEMS,
} CrewPart;

/* What the run has committed, besides its counts. */
typedef struct Standing
{
	int64 niterations;
	int64 last_reject;
	char first_failure[1024]; /* of an inner iteration; or empty */
} Standing;

typedef struct Board
{
	Oid database;
	int64 run_id;
	int iterator; /* its GraphNode.id */
	bool rebuilding;
	bool locked;
	int nitems;

	slock_t mutex; /* for the rest, and for the totals */
	int next_item;
	Standing standing;
} Board;

typedef enum Seat
{
	SEAT_EMPTY,
	SEAT_AT_WORK,
	SEAT_CANCELLED,
	SEAT_FINISHED,
} Seat;

typedef struct Ticket
{
	Size offset; /* of the item's Datums, which its pack_item() follows */
	SluiceOrigin origin;
	bool committed;
} Ticket;

/* Items that were offered to a crew. */
typedef struct Round
{
	Queue *items;
	bool *done; /* for each of them */
} Round;

extern bool crew_is_possible(const NodeState *iterator);
extern Round crew_do_round(NodeState *iterator);
extern bool crew_error_is_conflict(const ErrorData *error);

/* A consistent copy of the totals. */
static inline Standing
board_read(Board *board, const int64 *totals, int64 *copy, int length)
{
	Standing standing;

	SpinLockAcquire(&board->mutex);
	standing = board->standing;
	memcpy(copy, totals, length * sizeof(int64));
	SpinLockRelease(&board->mutex);
	return standing;
}

#endif /* SLUICE_PARALLEL_LEADER_H */
