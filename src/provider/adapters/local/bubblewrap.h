/* Commands under bubblewrap. The first starts a keeper, which runs them all and outlives us. */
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
} DfsBubble;

/* Starts the keeper unless it runs. One that sees more than it now should is ended first. */
gboolean dfs_bubblewrap_ensure (const DfsBubble *bubble, GCancellable *cancellable, GError **error);

/* Has the keeper start @script. */
DfsPipes *dfs_bubblewrap_open (const DfsRecord *record, const char *script, GError **error);
