/* The one sandbox of a command with no mount: made on first use. It follows a restore, but is not
 * made again after a delete. Thread-safe. */
#pragma once

#include "cli/project/project.h"
#include "pool/pool.h"

typedef struct
{
  const char *pool;
  const char *name;   /* nullable: a throw-away sandbox */
  const char *prefix; /* of a throw-away sandbox's name; with none, no sandbox is made */
  guint ttl;          /* 0 is the pool's */
  const char *from;   /* these two are nullable, and for a sandbox that is made */
  const char *template;
  const DfsNetworkOptions *network; /* nullable */
  DfsProjectOptions *project;       /* nullable; it must outlive the workspace */
  gboolean starts_at_once;          /* so making the sandbox can stand for checking the pool */
} DfsWorkspaceOptions;

typedef struct DfsWorkspace DfsWorkspace;

/* Checks the pool and its credentials, and makes nothing yet. */
DfsWorkspace *dfs_workspace_open (const DfsWorkspaceOptions *options, GError **error);
/* Likewise, in a pool that is open, and stays so. */
DfsWorkspace *dfs_workspace_new (DfsPool *pool, const DfsWorkspaceOptions *options);
/* Pulls if --pull was given, and deletes a throw-away sandbox unless work would be lost. Jobs must
 * have been cancelled, but need not have ended. */
gboolean dfs_workspace_close (DfsWorkspace *self, GError **error);
/* No job may be running. */
void dfs_workspace_free (DfsWorkspace *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsWorkspace, dfs_workspace_free)

DfsPool *dfs_workspace_get_pool (DfsWorkspace *self);
DfsProvider *dfs_workspace_get_provider (DfsWorkspace *self);
const char *dfs_workspace_get_isolation (DfsWorkspace *self);

/* Returns: (transfer none): the sandbox, made if need be */
DfsSandbox *dfs_workspace_get_sandbox (DfsWorkspace *self, GCancellable *cancellable,
                                       GError **error);
/* Returns: (transfer none) (nullable): the sandbox, if it has been found or made */
DfsSandbox *dfs_workspace_peek_sandbox (DfsWorkspace *self);
/* Fails once after each restore, so that an agent learns of it. It waits for one that is running.
 */
gboolean dfs_workspace_check_not_restored (DfsWorkspace *self, GCancellable *cancellable,
                                           GError **error);
/* As dfs_sandbox_run(), with a barrier on the mount before it and a refresh after it. */
gboolean dfs_workspace_run (DfsWorkspace *self, DfsJob *job, GCancellable *cancellable,
                            GError **error);
