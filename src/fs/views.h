/* open, read and stat for the generated, read-only files. See #DfsKind. */
#pragma once

#include "fs/entry.h"

/* A text that is replaced as a whole, such as info. Programs such as tar and rsync read only as
 * much as fstat reports, so the next read gets the very text that it measured. The kernel does not
 * say which descriptor an fstat is for, so the kind must have private inodes. */
gboolean dfs_view_open_text (DfsRequest *request, GCancellable *cancellable, GError **error);
gboolean dfs_view_stat_text (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr,
                             GCancellable *cancellable, GError **error);

/* A text that grows, for `tail -f`. Making it never waits or fails. */
gboolean dfs_view_open_log (DfsRequest *request, GCancellable *cancellable, GError **error);
gboolean dfs_view_stat_log (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr,
                            GCancellable *cancellable, GError **error);
/* The same, with the mtime of the last exec. */
gboolean dfs_view_stat_job_log (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr,
                                GCancellable *cancellable, GError **error);

/* The stdout or stderr of the last exec. */
gboolean dfs_view_open_output (DfsRequest *request, GCancellable *cancellable, GError **error);
gboolean dfs_view_stat_output (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr,
                               GCancellable *cancellable, GError **error);
