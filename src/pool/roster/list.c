#include "pool/roster/list.h"

#include "pool/migrate.h"
#include "pool/roster/attach.h"
#include "pool/roster/losses.h"
#include "pool/sandbox/network.h"
#include "provider/lib/process/script.h"

/* One list, while it is corrected. */
typedef struct
{
  DfsRoster *roster;
  DfsProvider *provider;
  GPtrArray *infos;   /* owns each DfsSandboxInfo */
  GHashTable *living; /* name to one of those */
  gint64 asked;
  GCancellable *cancellable;
} List;

/* Takes @info, and shows it as @name in place of what the list has. */
static void
override (List *list, const char *name, DfsSandboxInfo *info)
{
  g_free (info->name);
  info->name = g_strdup (name);
  g_ptr_array_add (list->infos, info);
  g_hash_table_replace (list->living, info->name, info);
}

/* Decides what becomes of the record of @id, which is gone or had its restore cut short. */
static void
settle_record (List *list, const char *name, const char *id, gboolean is_gone)
{
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  if (!dfs_file_lock_take (&lock, list->provider, name, DFS_LOCK_OPERATION, LOCK_EX, 0, NULL, NULL))
    return;
  const DfsSandboxInfo *listed = g_hash_table_lookup (list->living, name);
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (list->provider, name);
  if (!dfs_sandbox_record_is_about (record, id))
    return;
  gboolean restoring = dfs_sandbox_record_get (record, DFS_MEMBER_RESTORING) != NULL;
  if (is_gone && restoring && listed != NULL)
    {
      dfs_sandbox_record_restore (record, listed->id);
      dfs_sandbox_record_note_change (record, listed);
    }
  else if (!is_gone)
    dfs_sandbox_record_set (record, DFS_MEMBER_RESTORING, NULL);
  /* Unless a stand-in may yet take its place. */
  else if (!restoring || dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS) == NULL)
    dfs_sandbox_record_end (record);
  dfs_sandbox_record_save (record, NULL);
}

/* Where the list disagrees with a record, asks for that sandbox. An outage fails this only if the
 * sandbox has a TTL, which the timer must learn of. */
static gboolean
check_record (List *list, DfsSandboxRecord *record, GError **error)
{
  const char *name = dfs_sandbox_record_get_name (record);
  const char *id = dfs_sandbox_record_get_string (record, DFS_MEMBER_ID);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_LOST) != NULL)
    dfs_losses_report_gone (dfs_roster_get_context (list->roster), name);
  if (id == NULL || dfs_sandbox_record_get (record, DFS_MEMBER_ATTACHED) != NULL)
    return TRUE;
  const DfsSandboxInfo *listed = g_hash_table_lookup (list->living, name);
  gboolean is_listed = listed != NULL && g_str_equal (listed->id, id);
  gboolean restoring = dfs_sandbox_record_get (record, DFS_MEMBER_RESTORING) != NULL;
  if (restoring && dfs_file_lock_is_held (list->provider, name, DFS_LOCK_RESTORE))
    {
      DfsSandboxInfo waiting = { .id = (char *) id, .state = DFS_STATE_PROVISIONING };
      if (!is_listed)
        override (list, name, dfs_sandbox_info_copy (&waiting));
      return TRUE;
    }
  g_autoptr (DfsSandbox) known = dfs_roster_find (list->roster, name);
  g_autofree char *known_id = known != NULL ? dfs_sandbox_dup_id (known) : NULL;
  gboolean is_outdated =
      is_listed && !dfs_sandbox_record_agrees (record, listed)
      && dfs_real_time () - dfs_sandbox_record_get_change_time (record) < DFS_LONGEST_LIST_LAG;
  if (!restoring && ((is_listed && !is_outdated) || g_strcmp0 (known_id, id) == 0))
    return TRUE;

  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info =
      dfs_provider_ask (list->provider, id, list->cancellable, &failure);
  if (info == NULL)
    return !dfs_is_outage (failure) || dfs_sandbox_record_get (record, DFS_MEMBER_TTL_END) == NULL
           || dfs_propagate (error, &failure);
  gboolean is_gone = info->state == DFS_STATE_GONE || !dfs_name_is_valid (info->name);
  /* A restore has begun since the record was read, and commands will follow it. */
  if (is_gone && dfs_sandbox_record_is_replaced (list->provider, name, id))
    {
      info->state = DFS_STATE_PROVISIONING;
      override (list, name, g_steal_pointer (&info));
      return TRUE;
    }
  /* A late write to a detached sandbox's record names its id, which does not make it ours. */
  gboolean is_ours = restoring || dfs_sandbox_record_get (record, DFS_MEMBER_LAST_CHANGE) != NULL
                     || dfs_sandbox_record_get (record, DFS_MEMBER_TTL_END) != NULL;
  if (!is_gone && !is_ours)
    return TRUE;
  if (!is_gone)
    override (list, name, g_steal_pointer (&info));
  else if (is_listed)
    {
      g_hash_table_remove (list->living, name);
      dfs_tombstones_add (list->provider->tombstones, DFS_KIND_SANDBOX, id);
    }
  if (is_gone || restoring)
    {
      settle_record (list, name, id, is_gone);
      dfs_losses_report_gone (dfs_roster_get_context (list->roster), name);
    }
  return TRUE;
}

static gboolean
differ (const DfsSandboxInfo *listed, const DfsSandboxInfo *known)
{
  return listed->state != known->state
         || ABS (listed->expires - known->expires) > DFS_EXPIRY_SLACK_SECONDS;
}

/* Where the list contradicts a recent change, or omits a sandbox that matters, asks for that. */
static void
check_sandbox (List *list, DfsSandbox *sandbox)
{
  const char *name = dfs_sandbox_get_name (sandbox);
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (sandbox);
  if (dfs_sandbox_is_attached (sandbox)
      || dfs_file_lock_is_held (list->provider, name, DFS_LOCK_RESTORE)
      || !dfs_sandbox_catch_up (sandbox, list->cancellable, NULL))
    return;
  DfsStanding standing = dfs_lifecycle_get_standing (lifecycle);
  if (standing.pinned || standing.change_time > list->asked)
    return;
  g_autoptr (DfsSandboxInfo) known = dfs_lifecycle_dup_info (lifecycle);
  const DfsSandboxInfo *listed = g_hash_table_lookup (list->living, name);
  gboolean doubts_list =
      (list->provider->list_is_unsure && known->id != NULL)
      || (standing.change_time != 0
          && dfs_monotonic_time () - standing.change_time < DFS_LONGEST_LIST_LAG);
  gboolean missing = listed == NULL || g_strcmp0 (listed->id, known->id) != 0;
  if (!missing && !(doubts_list && differ (listed, known)))
    {
      dfs_lifecycle_observe (lifecycle, listed, list->asked);
      return;
    }

  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (list->provider, name);
  if (!doubts_list && !dfs_sandbox_was_used (sandbox)
      && dfs_sandbox_record_get (record, DFS_MEMBER_ID) == NULL)
    {
      dfs_roster_remove (list->roster, sandbox);
      return;
    }
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info =
      dfs_provider_ask (list->provider, known->id, list->cancellable, NULL);
  if (info != NULL && info->state != DFS_STATE_GONE)
    dfs_lifecycle_observe (lifecycle, info, asked);
  else if (info != NULL && !dfs_sandbox_record_is_replaced (list->provider, name, info->id))
    dfs_roster_remove_gone (list->roster, sandbox);
}

static void
adopt (gpointer name G_GNUC_UNUSED, gpointer info, gpointer roster)
{
  dfs_roster_adopt (roster, info);
}

static void
serve_tunnel (gpointer record, gpointer roster)
{
  g_autoptr (DfsSandbox) sandbox =
      dfs_record_has_tunnel (record)
          ? dfs_roster_find (roster, dfs_sandbox_record_get_name (record))
          : NULL;
  if (sandbox != NULL)
    dfs_sandbox_wake_network (sandbox, FALSE);
}

static gboolean
apply (List *list, GError **error)
{
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (list->provider);
  for (guint i = 0; i < records->len; i++)
    if (!check_record (list, records->pdata[i], error))
      return FALSE;
  g_autoptr (GPtrArray) known = dfs_roster_peek (list->roster);
  for (guint i = 0; i < known->len; i++)
    check_sandbox (list, known->pdata[i]);
  /* These go first, so that a sandbox that was made elsewhere does not take one's name. */
  if (!dfs_attach_refresh (list->roster, list->cancellable, error))
    return FALSE;
  g_hash_table_foreach (list->living, adopt, list->roster);

  g_autoptr (GHashTable) names = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GPtrArray) shown = dfs_roster_peek (list->roster);
  for (guint i = 0; i < shown->len; i++)
    {
      dfs_losses_watch (shown->pdata[i]);
      g_hash_table_add (names, (char *) dfs_sandbox_get_name (shown->pdata[i]));
    }
  dfs_file_locks_tidy (list->provider, names);
  g_ptr_array_foreach (records, serve_tunnel, list->roster);
  return TRUE;
}

static void
mark_deleted (DfsProvider *provider, GPtrArray *infos)
{
  for (guint i = 0; i < infos->len; i++)
    {
      DfsSandboxInfo *info = infos->pdata[i];
      if (dfs_tombstones_contain (provider->tombstones, DFS_KIND_SANDBOX, info->id))
        info->state = DFS_STATE_GONE;
    }
}

static GHashTable *
index_living (GPtrArray *infos)
{
  GHashTable *living = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < infos->len; i++)
    {
      DfsSandboxInfo *info = infos->pdata[i];
      if (info->state != DFS_STATE_GONE && dfs_name_is_valid (info->name))
        g_hash_table_insert (living, info->name, info);
    }
  return living;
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

  mark_deleted (context->provider, infos);
  context->finish_restores (context, infos, cancellable);
  g_autoptr (GHashTable) living = index_living (infos);
  List list = { roster, context->provider, infos, living, asked, cancellable };
  if (!dfs_migrate_sandboxes (context->provider, infos, cancellable, &failure)
      || !apply (&list, &failure))
    return dfs_context_fail (context, NULL, &failure, error);
  context->wake_timer (context->pool);
  return TRUE;
}

void
dfs_list_expect (const DfsPoolContext *context, const char *name)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (context->provider, name);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_ID) != NULL)
    dfs_fetcher_expire (context->sandbox_list);
}

/* Whether a list would have more to do for this record than to adopt its sandbox. */
static gboolean
needs_list (DfsSandboxRecord *record)
{
  static const DfsMember unsettled[] = { DFS_MEMBER_RESTORING, DFS_MEMBER_STAND_INS,
                                         DFS_MEMBER_ATTACHED, DFS_MEMBER_DELETING };
  for (gsize i = 0; i < G_N_ELEMENTS (unsettled); i++)
    if (dfs_sandbox_record_get (record, unsettled[i]) != NULL)
      return TRUE;
  return dfs_sandbox_record_get (record, DFS_MEMBER_LAST_CHANGE) == NULL
         || dfs_record_has_tunnel (record);
}

gboolean
dfs_list_recall (DfsRoster *roster, const char *name, GCancellable *cancellable)
{
  DfsProvider *provider = dfs_roster_get_context (roster)->provider;
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
  const char *id = dfs_sandbox_record_get_string (record, DFS_MEMBER_ID);
  if (id == NULL || needs_list (record))
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (provider, id, cancellable, NULL);
  if (info == NULL || info->state != DFS_STATE_RUNNING || g_strcmp0 (info->name, name) != 0)
    return FALSE;
  dfs_roster_adopt (roster, info);
  return TRUE;
}

void
dfs_list_open_ahead (DfsProvider *provider, const char *name, guint count,
                     GCancellable *cancellable)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
  const char *id = dfs_sandbox_record_get_string (record, DFS_MEMBER_ID);
  if (id != NULL && !needs_list (record))
    dfs_script_open_ahead (provider, id, count, cancellable);
}
