#include "provider/adapters/e2b/foreign.h"

#include "provider/adapters/e2b/sandboxes.h"
#include "provider/lib/cloud/foreign.h"

/* A get neither resumes a sandbox nor moves its end, as the SDKs' connect would. */
DfsSandboxInfo *
dfs_e2b_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info =
      dfs_hosted_is_id (given) ? dfs_e2b_get (provider, given, cancellable, &failure) : NULL;
  return dfs_foreign_accept ("E2B", given, info, &failure, error);
}

static void
add_if_foreign (DfsHosted *hosted, json_object *sandbox, GPtrArray *infos)
{
  dfs_foreign_add (infos, dfs_e2b_parse ((DfsE2b *) hosted, sandbox), NULL);
}

GPtrArray *
dfs_e2b_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) infos =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  return dfs_hosted_list ((DfsHosted *) provider, DFS_E2B_LIST, &dfs_e2b_paging, add_if_foreign,
                          infos, cancellable, error)
             ? g_steal_pointer (&infos)
             : NULL;
}
