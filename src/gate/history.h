/* What the state directory knows of a sandbox's past: where it came from, when it was last used,
 * and whether it was paused for being idle. Processes share it. Losing it never loses data. */
#pragma once

#include "provider/provider.h"

/* With g_auto(), a use of a sandbox to the end of the scope. None is paused for being idle
 * meanwhile.
 */
typedef int DfsUse;
#define DFS_NO_USE (-1)
void dfs_use_end (DfsUse *use);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsUse, dfs_use_end)

typedef enum
{
  DFS_HISTORY_USE,  /* locked by each use, and its mtime is that of the last */
  DFS_HISTORY_WAKE, /* locked by whoever resumes it */
} DfsHistoryFile;

/* Makes the file if it is missing. Returns -1 on failure. */
int dfs_history_open (DfsProvider *provider, const char *id, DfsHistoryFile file);
/* Returns Unix seconds, which are now during a use, or 0 if no use is known. */
gint64 dfs_history_get_last_use (DfsProvider *provider, const char *id);
/* Changes whenever one of the pool's sandboxes gets its first use. */
gint64 dfs_history_get_stamp (DfsProvider *provider);

/* @snapshot: its name */
void dfs_history_set_origin (DfsProvider *provider, const char *id, const char *snapshot);
char *dfs_history_dup_origin (DfsProvider *provider, const char *id);

enum
{
  DFS_ASLEEP = -1
};

/* %DFS_ASLEEP, or the real time at which it was last woken, or 0. */
gint64 dfs_history_get_waking (DfsProvider *provider, const char *id);
gboolean dfs_history_set_waking (DfsProvider *provider, const char *id, gint64 waking,
                                 GError **error);

void dfs_history_forget (DfsProvider *provider, const char *id);
/* Forgets those that were last used long ago and are not among @living, of DfsSandboxInfo. */
void dfs_history_tidy (DfsProvider *provider, GPtrArray *living);
