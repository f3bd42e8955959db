/* Turns the signals that would end us into a cancellation, so that there is time to clean up. */
#pragma once

#include <gio/gio.h>

/* Call it once. Returns: (transfer none): cancelled by SIGINT, SIGTERM, SIGHUP, SIGQUIT or by hand.
 * From now on, a write to a closed pipe gives EPIPE. */
GCancellable *dfs_interrupt_catch (GError **error);

/* Cancels as if the signal @number had come. */
void dfs_interrupt (int number);

/* Dies of the first signal that was caught, if any, which is what a shell expects to see. */
void dfs_interrupt_reraise (void);
