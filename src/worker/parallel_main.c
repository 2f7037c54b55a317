/*
 * parallel_main.c
 *	  The entry point of a helper, which reads one file ahead of its leader.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "core/worker_process.h"
#include "graph/options.h"
#include "operators/file/read_ahead.h"
#include "operators/file/read_file_options.h"
#include "settings.h"
#include "worker/launcher.h"
#include "worker/parallel_main.h"
#include "worker/run_worker.h"

/* MERGED crew_worker.c: The processes that do iterations for a run, and their slots. */

/* A worker that only looks for work soon gives up its slot. */
#define PATIENCE_MS 200
#define RETRY_MS 10

/* Where there is a launcher, it keeps the count. */
static int
borrow_free_slots(int wanted)
{
	int count = 0;

	if (launcher_is_preloaded())
		return mailbox_borrow_slots(wanted);
	while (count < wanted && lock_free_slot())
		count++;
	return count;
}

static int
borrow_slots(int wanted)
{
	int count = borrow_free_slots(wanted);

	for (int waited = 0; count < Min(wanted, max_run_workers - 1) && waited < PATIENCE_MS; waited += RETRY_MS)
	{
		pg_usleep(RETRY_MS * 1000L);
		count += borrow_free_slots(wanted - count);
	}
	return count;
}

static void
give_back_slots(int count)
{
	if (launcher_is_preloaded())
		mailbox_give_back_slots(count);
	else
		unlock_last_slots(count);
}

static bool
start_member(dsm_handle segment, int number, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = {
		.bgw_name = "sluice iteration worker",
		.bgw_type = "sluice iteration worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "sluice",
		.bgw_function_name = "sluice_crew_worker_main",
		.bgw_main_arg = UInt32GetDatum(segment),
		.bgw_notify_pid = MyProcPid,
	};

	memcpy(worker.bgw_extra, &number, sizeof(number));
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

const Staffing crew_staffing = {.borrow = borrow_slots, .give_back = give_back_slots, .start = start_member};

void
sluice_crew_worker_main(Datum segment)
{
	int number;

	memcpy(&number, MyBgworkerEntry->bgw_extra, sizeof(number));
	crew_serve(DatumGetUInt32(segment), number, run_worker_connect);
	pgstat_report_stat(true);
}

/* MERGED helper_main.c */

extern PGDLLEXPORT void sluice_helper_main(Datum argument);

static void
read_for_leader(void *shared, StringInfo task)
{
	const char *current;

	worker_adopt_session();
	read_ahead_serve(stand_in_create(options_read(read_file_options, wire_get_copy(task), &current)), shared, task);
}

void
sluice_helper_main(Datum argument)
{
	worker_main(argument, read_for_leader);
}
