/* Commands under bubblewrap. The first starts a keeper, which runs them all and outlives us. */
#pragma once

#include "provider/local/store.h"
#include "provider/process/child.h"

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

/* Sets @script going in the sandbox. */
DfsChild *dfs_bubblewrap_start (const DfsBubble *bubble, const char *script, guint timeout,
                                GCancellable *cancellable, GError **error);
