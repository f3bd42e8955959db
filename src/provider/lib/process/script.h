/* Scripts in a sandbox whose adapter has open. */
#pragma once

#include "provider/lib/process/pipes.h"

/* Runs the next line of stdin, which dfs_script_to_line() has made. It has no single quote. */
#define DFS_SCRIPT_FROM_LINE "IFS= read -r dfs_line && eval \"$(printf %b \"$dfs_line\")\""
/* Returns: (transfer full) */
char *dfs_script_to_line (const char *script);

/**
 * dfs_script_open:
 * @silence: how long it may take to start, in microseconds
 *
 * Opens @script, and skips what comes before its own output, such as a login's greeting. Nothing
 * is sent before it has started, since some servers lose such input.
 *
 * Returns: (transfer full): its pipes; or %NULL with the cause, such as %DFS_ERROR_NOT_RUN
 */
DfsPipes *dfs_script_open (DfsProvider *provider, const char *id, const char *script,
                           gint64 silence, GCancellable *cancellable, GError **error);
/* Likewise, with the adapter's open_terminal. */
DfsPipes *dfs_script_open_terminal (DfsProvider *provider, const char *id, const char *script,
                                    gint64 silence, GCancellable *cancellable, GError **error);

/* With opens_ahead: starts shells that only wait, for the next @count calls of dfs_script_open()
 * on @id to take. So @id may be stale. A failure is dropped, and that call then opens its own. */
void dfs_script_open_ahead (DfsProvider *provider, const char *id, guint count,
                            GCancellable *cancellable);

/* An adapter's exec, made of its open. The script must be under 15 KiB. One that outlasts its
 * timeout has its pipes closed. */
GBytes *dfs_script_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                         GCancellable *cancellable, GError **error);
