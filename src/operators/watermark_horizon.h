/*
 * watermark_horizon.h
 *	  How low a value a sequence or the clock may have given to a row that is yet to commit.
 */
#ifndef SLUICE_OPERATORS_WATERMARK_HORIZON_H
#define SLUICE_OPERATORS_WATERMARK_HORIZON_H

#include "operators/watermark_origin.h"
#include "operators/watermark_scale.h"

typedef struct Horizon Horizon;

/*
 * For a column of a local query; NULL unless a sequence or the clock may fill it.
 * "keyed" says that rows are told apart by a primary key.  Without one a changed
 * row looks new for as long as it is remembered, so no more is remembered on a guess.
 */
extern Horizon *horizon_find(const Scale *scale, ColumnOrigin origin, bool keyed);

/* For a keyed column of another server: the lowest value that its clock can give from now on.  It is already observed. */
extern Horizon *horizon_of_remote(const Scale *scale);

/* Does the column's default read that sequence or clock?  If so, does the horizon hold whatever the writers' settings? */
extern bool horizon_is_default(const Horizon *horizon);
extern bool horizon_suffices(const Horizon *horizon);

/* Look at the other sessions.  This must come before the snapshot is taken. */
extern void horizon_observe(Horizon *horizon);

/*
 * The mark below which that snapshot sees every row that will ever commit.
 * "memory" is what the previous run's call left there, or NULL.
 */
extern Mark horizon_settle(const Horizon *horizon, Jsonb **memory);

#endif /* SLUICE_OPERATORS_WATERMARK_HORIZON_H */
