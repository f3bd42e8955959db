/* Commands under bubblewrap. The first one starts a command server inside the sandbox, which runs
 * them all and outlives the daemon. */
#pragma once

#include "provider/lib/process/child.h"
#include "provider/lib/process/pipes.h"
#include "provider/lib/store/store.h"

#define DFS_BUBBLEWRAP_WORK "/workspace"
#define DFS_BUBBLEWRAP_HOME "/home/sandbox"
#define DFS_BUBBLEWRAP_TMP "/tmp"

/* Adds whether bubblewrap is installed and can make a sandbox here. */
void dfs_bubblewrap_check (DfsProvider *provider, gboolean network, GPtrArray *requirements);

typedef struct
{
  DfsProvider *provider;
  DfsStore *store;
  const DfsRecord *record;
  gboolean network;
  const char *const *envp;
} DfsBubblewrapSpec;

/* Starts the server unless it runs. One that sees more than it now should is ended first. */
gboolean dfs_bubblewrap_ensure (const DfsBubblewrapSpec *spec, GCancellable *cancellable,
                                GError **error);

/* Has the server start @script. */
DfsPipes *dfs_bubblewrap_open (const DfsRecord *record, const char *script, GError **error);
