/* Keeps git and Mercurial on the host from running what a sandbox has put in a repository. They
 * distrust other users' repositories, but the mount shows every file as the user's own.
 * doc/security.md has the rules. Each refusal is EACCES. */
#pragma once

#include "cache/private.h"

/* For access(X_OK) and execve. @is_exec: whether to report a refusal */
gboolean dfs_guard_check_execute (DfsNode *node, gboolean is_exec, DfsCallFlags call,
                                  GError **error);

/* For an open that can read the file, whose version is settled.
 * @out_judged: (transfer full) (nullable): the bytes that were judged, and that must be served */
gboolean dfs_guard_check_read (DfsNode *node, GBytes **out_judged, GCancellable *cancellable,
                               GError **error);

/* @out_is_hook: (optional): as for dfs_node_readlink() */
gboolean dfs_guard_check_link (DfsNode *node, gboolean *out_is_hook, GError **error);

/* These go on from dfs_file_watch_settings(). Call the second at each close. */
void dfs_guard_note_write (DfsFile *file, off_t offset, const void *data, gsize size,
                           DfsWriteKind kind);
void dfs_guard_approve_written (DfsFile *file);
