#include "provider/lib/cloud/foreign.h"

void
dfs_foreign_add (GPtrArray *infos, DfsSandboxInfo *info, const char *name)
{
  g_autoptr (DfsSandboxInfo) owned = info;
  if (info == NULL || info->state == DFS_STATE_GONE || dfs_name_is_valid (info->name))
    return;
  g_free (info->name);
  info->name = g_strdup (name != NULL ? name : info->id);
  g_ptr_array_add (infos, g_steal_pointer (&owned));
}

DfsSandboxInfo *
dfs_foreign_accept (const char *service, const char *given, DfsSandboxInfo *info, GError **failure,
                    GError **error)
{
  g_autoptr (DfsSandboxInfo) owned = info;
  if (*failure != NULL && !dfs_error_is (*failure, DFS_ERROR_NOT_FOUND))
    dfs_propagate (error, failure);
  else if (info == NULL || info->state == DFS_STATE_GONE)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, "Take an id from 'differently ls --all'",
              "%s has no sandbox '%.200s' that this pool can reach", service, given);
  else if (dfs_name_is_valid (info->name))
    dfs_fail (error, DFS_ERROR_EXISTS, "Use it under that name",
              "That sandbox is the pool's own, named %s", info->name);
  else
    return g_steal_pointer (&owned);
  return NULL;
}
