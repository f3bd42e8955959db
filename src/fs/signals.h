/* The kernel interrupts a request for any signal. This tells Ctrl-C from a stray SIGCHLD. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Whether @thread has a pending signal that is meant to end it. Also %TRUE if /proc does not say,
 * since the caller could otherwise not even be killed. */
gboolean dfs_signals_end_thread (pid_t thread);

/* Whether a signal has killed @thread. It then closes its files with no signal pending, and nothing
 * interrupts those requests. */
gboolean dfs_signals_killed_thread (pid_t thread);
