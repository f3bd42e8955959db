/* Turns the signals that would end us into a cancellation, so that there is time to clean up. */
#pragma once

#include <gio/gio.h>

/* Call it once. Returns: (transfer none): cancelled by SIGINT, SIGTERM, SIGHUP, SIGQUIT or by hand.
 * From now on, a write to a closed pipe gives EPIPE. */
GCancellable *dfs_interrupt_catch (GError **error);

/* Returns %FALSE to have the signal cancel after all. It runs on another thread, and may block. */
typedef gboolean (*DfsDivertFunc) (int number, gpointer data);

/* Gives the signals to @func instead. %NULL ends that, and waits for a call that is under way. */
void dfs_interrupt_divert (DfsDivertFunc func, gpointer data);
/* Whether a signal has come for such a function, which may not have got it yet. */
gboolean dfs_interrupt_has_diverted (void);
/* Leaves the signals to other threads, so that they do not end this one's waits on a mount. */
void dfs_interrupt_block_in_thread (void);

/* Cancels as if the signal @number had come. */
void dfs_interrupt (int number);
/* Only notes the signal for dfs_interrupt_reraise(). */
void dfs_interrupt_remember (int number);

/* Dies of the first signal that was caught, if any, which is what a shell expects to see. */
void dfs_interrupt_reraise (void);
