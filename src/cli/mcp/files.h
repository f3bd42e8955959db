/* Reads and replaces whole files with no cache, for the agent tools. Each operation is a job, so
 * it happens at most once and in the directory where commands start. */
#pragma once

#include "job/job.h"

enum
{
  DFS_AGENT_MAX_FILE_BYTES = 32 << 20
};

typedef struct
{
  gboolean (*run) (gpointer data, DfsJob *job, GCancellable *cancellable, GError **error);
  gpointer data;
  gboolean confined; /* refuse paths that lead outside the working directory */
} DfsAgentFiles;

/* Returns: (transfer full): the file. A missing one gives ENOENT in %DFS_ERRNO. */
GBytes *dfs_agent_read (const DfsAgentFiles *self, const char *path, GCancellable *cancellable,
                        GError **error);

/**
 * dfs_agent_write:
 * @expected: (nullable): fail with EAGAIN in %DFS_ERRNO unless the file holds just this
 *
 * Makes parent folders, follows links, keeps the file's inode, and leaves the old bytes in place
 * until all of the new have arrived.
 */
gboolean dfs_agent_write (const DfsAgentFiles *self, const char *path, GBytes *content,
                          GBytes *expected, GCancellable *cancellable, GError **error);
