/*
 * launcher_mailbox.c
 *	  Requests for the launcher, in shared memory.
 *
 * A request is only a hint.  The work itself is in each database's tables, so
 * a visit to every database makes up for any that were lost.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "settings.h"
#include "worker/launcher_mailbox.h"

#define MAILBOX_NAME "sluice launcher"

typedef struct Mailbox
{
	LWLock *lock;
	Latch *reader; /* or NULL */
	Mail mail;
	int workers;
	int borrowed;
} Mailbox;

static Mailbox *mailbox = NULL;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Mailbox));
	RequestNamedLWLockTranche(MAILBOX_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	mailbox = ShmemInitStruct(MAILBOX_NAME, sizeof(Mailbox), &found);
	if (!found)
		*mailbox = (Mailbox){.lock = &GetNamedLWLockTranche(MAILBOX_NAME)->lock};
	LWLockRelease(AddinShmemInitLock);
}

void
mailbox_install(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

bool
mailbox_exists(void)
{
	return mailbox != NULL;
}

void
mailbox_post(Oid database, TimestampTz due)
{
	Mail *mail = &mailbox->mail;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	if (OidIsValid(database) && mail->count < MAILBOX_SIZE)
		mail->visits[mail->count++] = (Visit){.database = database, .due = due};
	else
		mail->incomplete = true;
	if (mailbox->reader)
		SetLatch(mailbox->reader);
	LWLockRelease(mailbox->lock);
}

static void
mailbox_close(int code, Datum arg)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->reader = NULL;
	LWLockRelease(mailbox->lock);
}

void
mailbox_open(void)
{
	before_shmem_exit(mailbox_close, 0);
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->reader = MyLatch;
	mailbox->mail.incomplete = true;
	LWLockRelease(mailbox->lock);
}

Mail
mailbox_take(void)
{
	Mail mail;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mail = mailbox->mail;
	mailbox->mail.count = 0;
	mailbox->mail.incomplete = false;
	LWLockRelease(mailbox->lock);
	return mail;
}

void
mailbox_count_workers(int count)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->workers = count;
	LWLockRelease(mailbox->lock);
}

static int
take_slots(int *taken, int wanted)
{
	int count;

	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	count = Max(Min(wanted, max_run_workers - mailbox->workers - mailbox->borrowed), 0);
	*taken += count;
	LWLockRelease(mailbox->lock);
	return count;
}

bool
mailbox_reserve_slot(void)
{
	return take_slots(&mailbox->workers, 1) > 0;
}

int
mailbox_borrow_slots(int wanted)
{
	return take_slots(&mailbox->borrowed, wanted);
}

void
mailbox_give_back_slots(int count)
{
	LWLockAcquire(mailbox->lock, LW_EXCLUSIVE);
	mailbox->borrowed -= count;
	if (mailbox->reader)
		SetLatch(mailbox->reader);
	LWLockRelease(mailbox->lock);
}
