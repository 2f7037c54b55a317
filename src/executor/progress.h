/*
 * progress.h
 *	  The runs under way, as other sessions see and cancel them.
 */
#ifndef SLUICE_PROGRESS_H
#define SLUICE_PROGRESS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct RunProgress
{
	int64 run_id; /* 0 if the run is not recorded */
	int pid;
	Oid owner;
	TimestampTz started_at;
	int64 rows_read;
	int64 rows_written;
	int64 rows_rejected;

	/* Of the source; negative if unknown. */
	int64 bytes_done;
	int64 bytes_total;

	/* Empty for none, and clipped if too long. */
	char graph[MAXPGPATH];
	char source[MAXPGPATH];
} RunProgress;

/* Both know only the runs of this database whose owner's privileges the current user has. */
extern List *progress_list(void);
extern bool progress_cancel(int64 run_id);

#endif /* SLUICE_PROGRESS_H */
