/* jobs/ and what is in it. See #DfsKind for each function. */
#pragma once

#include "fs/entry.h"

gboolean dfs_remove_jobs (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                          GError **error);

gboolean dfs_find_job (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error);
gboolean dfs_list_jobs (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                        GCancellable *cancellable, GError **error);
gboolean dfs_remove_job (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error);

char *dfs_text_of_job_command (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                               GError **error);
char *dfs_text_of_job_status (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                              GError **error);
char *dfs_text_of_job_exit_code (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                                 GError **error);

/* Such a file starts at the oldest byte that was kept at its lookup, and from there only grows. So
 * the kind must have private inodes. */
gboolean dfs_find_job_output (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                              GError **error);
gboolean dfs_open_job_output (DfsRequest *request, GCancellable *cancellable, GError **error);
gboolean dfs_stat_job_output (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr,
                              GCancellable *cancellable, GError **error);
