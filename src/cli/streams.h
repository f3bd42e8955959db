/* Our standard streams. They are shared with other processes, so they stay in blocking mode. */
#pragma once

#include <gio/gio.h>

#include "ctl/reply.h"

/* Waits up to @timeout milliseconds, or for ever if it is -1. Returns %FALSE only then or when
 * cancelled. */
gboolean dfs_stdin_wait (int timeout, GCancellable *cancellable);

/* Call it after dfs_stdin_wait(). Returns: (transfer full): some bytes, and none at the end */
GBytes *dfs_stdin_read (GError **error);

/* Writes all of @data. @cancellable may be %NULL. */
gboolean dfs_stream_write (int fd, const void *data, gsize size, GCancellable *cancellable,
                           GError **error);

/* Frees @reply. Returns %FALSE, having said why, if it cannot print all of it. */
gboolean dfs_stdout_print_reply (DfsReply *reply);
