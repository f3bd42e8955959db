/* Private files that several processes share. Failures are in %DFS_ERRNO. */
#pragma once

#include <gio/gio.h>

/* With g_auto(), a descriptor that is closed at the end of its scope. */
typedef int DfsFd;
/* Closes @fd unless it is negative, and sets it to -1. */
void dfs_fd_clear (DfsFd *fd);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsFd, dfs_fd_clear)

/* Sets errno if it fails. */
gboolean dfs_write_all (int fd, const void *bytes, gsize size);

/* Makes @path and its parents, with mode 0700, unless they exist. */
gboolean dfs_make_folder (const char *path, GError **error);

/* Atomic and durable. The file gets @mode whatever it had, and keeps its owner if it can. */
gboolean dfs_replace_file (const char *path, const void *data, gsize size, guint mode,
                           GError **error);

/* A flock() that yields to @cancellable and to the monotonic @deadline. @name is for the error. */
gboolean dfs_lock_wait (int fd, const char *name, int kind, gint64 deadline,
                        GCancellable *cancellable, GError **error);

/* Excludes other threads and processes until the result is closed. Returns -1 on failure. */
DfsFd dfs_lock_folder (const char *path, GCancellable *cancellable, GError **error);
