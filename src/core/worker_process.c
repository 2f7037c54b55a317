/*
 * worker_process.c
 *	  A process that takes over a series of steps, and sends back their results.
 *
 * It is a plain background worker, because parallel mode would forbid the
 * leader its subtransactions and its writes.
 */
#include "postgres.h"

#include "libpq/libpq.h"
#include "libpq/pqmq.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "core/identity.h"
#include "core/transaction.h"
#include "core/worker_process.h"
#include "settings.h"

/* MERGED wire.c: Put values into a message for another process, and get them out again. */

#define NULL_LENGTH PG_UINT32_MAX

void
wire_put_bytes(StringInfo message, const void *bytes, Size length)
{
	pq_sendint32(message, bytes != NULL ? length : NULL_LENGTH);
	if (bytes != NULL)
		pq_sendbytes(message, bytes, (int) length);
}

const char *
wire_get_bytes(StringInfo message, Size *length)
{
	uint32 given = pq_getmsgint(message, sizeof(uint32));

	*length = given != NULL_LENGTH ? given : 0;
	return given != NULL_LENGTH ? pq_getmsgbytes(message, (int) given) : NULL;
}

void
wire_put_string(StringInfo message, const char *string)
{
	wire_put_bytes(message, string, string != NULL ? strlen(string) + 1 : 0);
}

const char *
wire_get_string(StringInfo message)
{
	Size length;

	return wire_get_bytes(message, &length);
}

void
wire_put_doc(StringInfo message, const Jsonb *doc)
{
	wire_put_bytes(message, doc, doc != NULL ? VARSIZE(doc) : 0);
}

/* The copy is aligned, as a Jsonb must be. */
Jsonb *
wire_get_doc(StringInfo message)
{
	Size length;
	const char *bytes = wire_get_bytes(message, &length);

	return bytes != NULL ? memcpy(palloc(length), bytes, length) : NULL;
}

void
wire_put_error(StringInfo message, const SluiceError *error)
{
	wire_put_string(message, error != NULL ? error->message : NULL);
	if (error == NULL)
		return;
	pq_sendint32(message, error->sqlerrcode);
	wire_put_string(message, error->detail);
	wire_put_string(message, error->hint);
	wire_put_string(message, error->column_name);
	wire_put_string(message, error->constraint_name);
}

SluiceError *
wire_get_error(StringInfo message)
{
	const char *text = wire_get_string(message);
	SluiceError *error;

	if (text == NULL)
		return NULL;
	error = palloc(sizeof(SluiceError));
	error->message = text;
	error->sqlerrcode = (int) pq_getmsgint(message, sizeof(int32));
	error->detail = wire_get_string(message);
	error->hint = wire_get_string(message);
	error->column_name = wire_get_string(message);
	error->constraint_name = wire_get_string(message);
	return error;
}

/* MERGED helper.c */

/* Some twenty batches: the helper sleeps seldom, and few batches wrap around, which costs a copy. */
#define QUEUE_SIZE ((Size) 4 * 1024 * 1024)

/* In place of a number of steps. */
#define TAKEN_OVER PG_UINT64_MAX
#define DISMISSED (PG_UINT64_MAX - 1)

/* The segment holds the queue, then this. */
typedef struct Shared
{
	pg_atomic_uint64 claimed; /* the steps that the leader has done or is doing */
	Oid database;
	Oid session_user;
	int task_length;
	char task[FLEXIBLE_ARRAY_MEMBER];
} Shared;

struct Helper
{
	dsm_segment *segment; /* NULL once it is stopped */
	Shared *shared;
	shm_mq_handle *queue;
	BackgroundWorkerHandle *process; /* NULL if there was no slot */
	uint64 steps;
	MemoryContextCallback cleanup;
};

static Shared *
shared_in(dsm_segment *segment)
{
	return (Shared *) ((char *) dsm_segment_address(segment) + QUEUE_SIZE);
}

/* ------------------------------------------------------------- the leader */

static int own_helpers;

static void
initialize_count(void *memory)
{
	pg_atomic_init_u32(memory, 0);
}

/* The number of helpers in the whole server. */
static pg_atomic_uint32 *
all_helpers(void)
{
	static pg_atomic_uint32 *count;
	bool found;

	if (count == NULL)
		count = GetNamedDSMSegment("sluice helpers", sizeof(pg_atomic_uint32), initialize_count, &found);
	return count;
}

/* This runs when the segment is detached, and so also when the leader exits. */
static void
stop(dsm_segment *segment, Datum arg)
{
	Helper *helper = (Helper *) DatumGetPointer(arg);

	helper->segment = NULL;
	pg_atomic_exchange_u64(&helper->shared->claimed, DISMISSED);
	shm_mq_detach(helper->queue);
	if (helper->process != NULL)
	{
		HOLD_INTERRUPTS();
		TerminateBackgroundWorker(helper->process);
		WaitForBackgroundWorkerShutdown(helper->process);
		RESUME_INTERRUPTS();
	}
	own_helpers--;
	pg_atomic_fetch_sub_u32(all_helpers(), 1);
}

static void
detach(void *arg)
{
	const Helper *helper = arg;

	if (helper->segment != NULL)
		dsm_detach(helper->segment);
}

static bool
register_process(Helper *helper)
{
	BackgroundWorker worker = {
		.bgw_type = "sluice helper",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "sluice",
		.bgw_function_name = "sluice_helper_main",
		.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(helper->segment)),
		.bgw_notify_pid = MyProcPid,
	};

	snprintf(worker.bgw_name, BGW_MAXLEN, "sluice helper for PID %d", MyProcPid);
	return RegisterDynamicBackgroundWorker(&worker, &helper->process);
}

static bool
create_segment(Helper *helper, const StringInfoData *task)
{
	Identity identity = identity_current();
	StringInfoData whole;
	shm_mq *queue;

	initStringInfo(&whole);
	pq_sendint32(&whole, identity.role);
	wire_put_string(&whole, identity.search_path);
	wire_put_string(&whole, identity.time_zone);
	wire_put_doc(&whole, identity.settings);
	pq_sendbytes(&whole, task->data, task->len);

	helper->segment = dsm_create(QUEUE_SIZE + offsetof(Shared, task) + whole.len, DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (helper->segment == NULL)
		return false;
	dsm_pin_mapping(helper->segment);
	helper->cleanup = (MemoryContextCallback){.func = detach, .arg = helper};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &helper->cleanup);

	helper->shared = shared_in(helper->segment);
	pg_atomic_init_u64(&helper->shared->claimed, helper->steps);
	helper->shared->database = MyDatabaseId;
	helper->shared->session_user = GetSessionUserId();
	helper->shared->task_length = whole.len;
	memcpy(helper->shared->task, whole.data, whole.len);

	queue = shm_mq_create(dsm_segment_address(helper->segment), QUEUE_SIZE);
	shm_mq_set_receiver(queue, MyProc);
	helper->queue = shm_mq_attach(queue, NULL, NULL);
	return true;
}

Helper *
helper_start(const StringInfoData *task, int most)
{
	Helper *helper;

	if (own_helpers >= most || pg_atomic_read_u32(all_helpers()) >= (uint32) max_helpers)
		return NULL;
	helper = palloc0(sizeof(Helper));
	helper->steps = 1;
	if (!create_segment(helper, task))
		return NULL;

	on_dsm_detach(helper->segment, stop, PointerGetDatum(helper));
	own_helpers++;
	if (pg_atomic_fetch_add_u32(all_helpers(), 1) >= (uint32) max_helpers || !register_process(helper))
	{
		detach(helper);
		return NULL;
	}
	shm_mq_set_handle(helper->queue, helper->process);
	return helper;
}

bool
helper_claim_step(Helper *helper)
{
	uint64 expected = helper->steps++;

	return pg_atomic_compare_exchange_u64(&helper->shared->claimed, &expected, helper->steps);
}

void
helper_await(Helper *helper)
{
	pid_t pid;

	while (pg_atomic_read_u64(&helper->shared->claimed) != TAKEN_OVER &&
		   GetBackgroundWorkerPid(helper->process, &pid) != BGWH_STOPPED)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
report_loss(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("lost the helper process that was reading ahead"),
			reason != NULL ? errdetail("It reported: %s.", reason) : 0,
			errhint("Set \"parallel\" to 0 to read without one."));
}

/* What ended the helper must not look like a cancel or the end of this session. */
static void
raise_again(StringInfo message)
{
	ErrorData data;

	pq_getmsgbyte(message);
	pq_parse_errornotice(message, &data);
	if (data.elevel > ERROR || data.sqlerrcode == ERRCODE_QUERY_CANCELED)
		report_loss(data.message);
	ThrowErrorData(&data);
}

StringInfoData
helper_receive(Helper *helper)
{
	for (;;)
	{
		Size length;
		void *data;
		StringInfoData message;

		if (shm_mq_receive(helper->queue, &length, &data, false) != SHM_MQ_SUCCESS)
			report_loss(NULL);
		message = (StringInfoData){.data = data, .len = (int) length};
		if (message.data[0] != 'E' && message.data[0] != 'N')
			return message;
		raise_again(&message);
	}
}

/* ------------------------------------------------------------- the helper */

static dsm_segment *my_segment;
static shm_mq_handle *my_queue;

static bool
is_dismissed(void)
{
	return pg_atomic_read_u64(&shared_in(my_segment)->claimed) == DISMISSED;
}

/* A helper that is no longer needed ends as if cancelled, which leaves nothing in the log. */
static void
handle_terminate(SIGNAL_ARGS)
{
	if (!proc_exit_inprogress && is_dismissed())
		StatementCancelHandler(postgres_signal_arg);
	else
		die(postgres_signal_arg);
}

static void
connect_and_work(void (*work)(StringInfo task))
{
	Shared *shared = shared_in(my_segment);
	StringInfoData task = {.data = shared->task, .len = shared->task_length};
	Identity identity = {0};

	transaction_connect(shared->database, true);
	transaction_become(shared->session_user);
	disable_transaction_timeout();
	SetConfigOption("client_min_messages", "notice", PGC_SUSET, PGC_S_OVERRIDE);
	SetClientEncoding(GetDatabaseEncoding());

	/* The leader logs what matters: it meets the early steps' errors itself, and is sent the rest. */
	if (log_min_messages > DEBUG1)
		SetConfigOption("log_min_messages", "fatal", PGC_SUSET, PGC_S_OVERRIDE);

	transaction_begin();
	identity.role = pq_getmsgint(&task, sizeof(Oid));
	identity.search_path = wire_get_string(&task);
	identity.time_zone = wire_get_string(&task);
	identity.settings = wire_get_doc(&task);
	identity_enter(&identity);
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);
	work(&task);
}

void
helper_serve(Datum argument, void (*work)(StringInfo task))
{
	my_segment = dsm_attach(DatumGetUInt32(argument));
	if (my_segment == NULL || is_dismissed())
		return;
	shm_mq_set_sender(dsm_segment_address(my_segment), MyProc);
	my_queue = shm_mq_attach(dsm_segment_address(my_segment), my_segment, NULL);
	pqsignal(SIGTERM, handle_terminate);
	BackgroundWorkerUnblockSignals();

	PG_TRY();
	{
		connect_and_work(work);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		if (!is_dismissed())
			EmitErrorReport();
	}
	PG_END_TRY();

	/* This also rolls back the transaction, which has written nothing. */
	proc_exit(0);
}

bool
helper_take_over(uint64 steps)
{
	CHECK_FOR_INTERRUPTS();
	if (!pg_atomic_compare_exchange_u64(&shared_in(my_segment)->claimed, &steps, TAKEN_OVER))
		return false;
	pq_redirect_to_shm_mq(my_segment, my_queue);
	return true;
}

/* An error raised in the middle of a message must not be sent as the rest of it. */
void
helper_send(shm_mq_iovec *parts, int nparts)
{
	whereToSendOutput = DestNone;
	if (shm_mq_sendv(my_queue, parts, nparts, false, true) != SHM_MQ_SUCCESS)
		proc_exit(0);
	whereToSendOutput = DestRemote;
}
