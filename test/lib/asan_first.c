/*
 * asan_first.c
 *	  Start a preloaded ASan before any other library's constructor runs.
 *
 * Otherwise ASan starts in the first malloc().  Debian's server then hangs on
 * one of glibc's locks, which a library's constructor held for that call.
 */
extern void __asan_init(void);

__attribute__((constructor)) static void
start_asan(void)
{
	__asan_init();
}
