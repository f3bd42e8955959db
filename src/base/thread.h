/* Work on other threads. The system may refuse a thread at any time, so making one can fail. */
#pragma once

#include <glib.h>

/* Returns: (transfer full): a thread to join, or %NULL with %DFS_ERROR_CAPACITY */
GThread *dfs_thread_new (const char *name, GThreadFunc func, gpointer data, GError **error);

/**
 * dfs_run_in_thread:
 *
 * Runs @func at once on an idle thread or a new one, so @func may block.
 *
 * Returns: %FALSE with %DFS_ERROR_CAPACITY if there is no thread; then @func never runs
 */
gboolean dfs_run_in_thread (void (*func) (gpointer data), gpointer data,
                            GError **error) G_GNUC_WARN_UNUSED_RESULT;
