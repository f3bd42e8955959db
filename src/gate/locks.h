/* The file locks of one sandbox's name. They exclude threads as well as processes that share the
 * state directory, and a crash releases them. doc/architecture.md has their order. */
#pragma once

#include <sys/file.h>

#include "base/config/files.h"
#include "base/wait.h"
#include "provider/provider.h"

/* How long anything waits for another operation on the same sandbox, before it gets EBUSY. */
#define DFS_OPERATION_TIMEOUT DFS_SECONDS (180)

typedef enum
{
  DFS_LOCK_USE,  /* shared by each use, exclusive for an idle pause; its mtime is the last use */
  DFS_LOCK_JOBS, /* shared by each exec, terminal and transfer, exclusive for a pause */
  DFS_LOCK_OPERATION, /* exclusive for each operation */
  DFS_LOCK_RESTORE,   /* exclusive while a restore replaces the sandbox; commands wait for it */
  DFS_LOCK_PAUSE,     /* exclusive from before a pause to its end; tunnels look at it */
  DFS_LOCK_TUNNEL,    /* shared while a tunnel may send a request, exclusive for a pause */
  DFS_LOCK_RELAY,     /* exclusive while a process starts the relay or changes its ports */
  DFS_LOCK_RECORD,    /* exclusive for a change to the record */
  DFS_LOCK_SETUP, /* exclusive for `differently create`, with its push; taken before all others */
} DfsLockKind;

/* With g_auto(), it is held to the end of the scope. dfs_fd_clear() releases it. */
typedef DfsFd DfsFileLock;
#define DFS_NO_LOCK (-1)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsFileLock, dfs_fd_clear)

/* @mode: LOCK_SH or LOCK_EX. Fails with EBUSY after @timeout, which may be 0. If the state
 * directory cannot be written, it succeeds without a lock, so that sandboxes can still be used and
 * deleted. */
gboolean dfs_file_lock_take (DfsFileLock *out_lock, DfsProvider *provider, const char *name,
                             DfsLockKind kind, int mode, gint64 timeout, GCancellable *cancellable,
                             GError **error);
/* Whether someone holds it exclusively. Never waits. */
gboolean dfs_file_lock_is_held (DfsProvider *provider, const char *name, DfsLockKind kind);

/* Removes the files of those that nobody holds. */
void dfs_file_locks_remove (DfsProvider *provider, const char *name);
/* Likewise for all that are old, unless the set @kept_names has their sandbox. */
void dfs_file_locks_tidy (DfsProvider *provider, GHashTable *kept_names);

/* A %DFS_LOCK_USE whose end is recorded as the last use. */
typedef DfsFileLock DfsUse;
#define DFS_NO_USE DFS_NO_LOCK
void dfs_use_end (DfsUse *use);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsUse, dfs_use_end)

/* Times are Unix microseconds. */
void dfs_use_set_time (DfsUse use, gint64 time);
gint64 dfs_use_get_time (DfsUse use);
/* Returns the present during a use, and 0 if no use is known. */
gint64 dfs_last_use (DfsProvider *provider, const char *name);
/* Changes whenever one of the pool's sandboxes gets its first use. */
gint64 dfs_first_use_stamp (DfsProvider *provider);
