#include "pool/roster/list.h"

#include "pool/roster/attach.h"
#include "pool/roster/stand-ins.h"

#define LONGEST_LAG DFS_SECONDS (120)

enum
{
  EXPIRY_SLACK_SECONDS = 2,
};

static void
confirm (DfsRoster *roster, DfsSandbox *sandbox, const char *id, GCancellable *cancellable)
{
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info =
      dfs_context_ask (dfs_roster_get_context (roster), id, cancellable, NULL);
  if (info != NULL && info->state == DFS_STATE_GONE)
    dfs_roster_retire (roster, sandbox);
  else if (info != NULL)
    dfs_lifecycle_observe (dfs_sandbox_get_lifecycle (sandbox), info, asked);
}

static gboolean
differ (const DfsSandboxInfo *listed, const DfsSandboxInfo *known)
{
  return listed->state != known->state
         || ABS (listed->expires - known->expires) > EXPIRY_SLACK_SECONDS;
}

/* @listed: (nullable): what the list, requested at @asked, has under the sandbox's name */
static void
reconcile (DfsRoster *roster, DfsSandbox *sandbox, const DfsSandboxInfo *listed, gint64 asked,
           GCancellable *cancellable)
{
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (sandbox);
  DfsStanding standing = dfs_lifecycle_get_standing (lifecycle);
  if (dfs_sandbox_is_attached (sandbox) || standing.pinned || standing.change_time > asked)
    return;
  g_autoptr (DfsSandboxInfo) known = dfs_lifecycle_dup_info (lifecycle);
  gboolean changed_lately =
      standing.change_time != 0 && dfs_monotonic_time () - standing.change_time < LONGEST_LAG;
  gboolean missing = listed == NULL || !g_str_equal (listed->id, known->id);

  if (missing && !changed_lately && dfs_roster_may_drop (roster, sandbox))
    dfs_roster_drop (roster, sandbox);
  else if (missing || (changed_lately && differ (listed, known)))
    confirm (roster, sandbox, known->id, cancellable);
  else
    dfs_lifecycle_observe (lifecycle, listed, asked);
}

static void
adopt (gpointer name G_GNUC_UNUSED, gpointer info, gpointer roster)
{
  dfs_roster_adopt (roster, info);
}

gboolean
dfs_list_fetch (gpointer roster, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) infos = context->adapter->list (context->provider, cancellable, &failure);
  if (infos == NULL)
    {
      /* A pool that cannot be listed must not look like a missing file. */
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        failure->code = DFS_ERROR_CONFIG;
      return dfs_context_fail (context, NULL, &failure, error);
    }

  dfs_stand_ins_resolve (context, infos, cancellable);
  dfs_history_tidy (context->provider, infos);
  g_autoptr (GHashTable) living = dfs_roster_index_living (roster, infos);
  g_autoptr (GPtrArray) known = dfs_roster_peek (roster);
  for (guint i = 0; i < known->len; i++)
    reconcile (roster, known->pdata[i],
               g_hash_table_lookup (living, dfs_sandbox_get_name (known->pdata[i])), asked,
               cancellable);
  /* These go first, so that a sandbox that was made elsewhere does not take one's name. */
  if (!dfs_attach_refresh (roster, cancellable, &failure))
    return dfs_context_fail (context, NULL, &failure, error);
  g_hash_table_foreach (living, adopt, roster);
  context->wake_timer (context->pool);
  return TRUE;
}
