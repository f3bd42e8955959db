#include "pool/roster/attach.h"

#include "pool/audit/log.h"

enum
{
  MAX_TEXT_BYTES = 4095,
};

/* Records and info are JSON, which holds nothing but UTF-8. */
static gboolean
check_text (const char *key, const char *text, GError **error)
{
  return text == NULL
         || (*text != '\0' && strlen (text) <= MAX_TEXT_BYTES && g_utf8_validate (text, -1, NULL))
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, NULL,
                      "The '%s' of attach must be 1 to %d bytes of UTF-8", key, MAX_TEXT_BYTES);
}

static gboolean
fail_shown (const char *name, gboolean attached, GError **error)
{
  return dfs_fail (error, DFS_ERROR_EXISTS, "Use it under that name",
                   attached ? "That sandbox is already attached as %s"
                            : "That sandbox is the pool's own, named %s",
                   name);
}

/* Two names for one sandbox would share one journal, and one of them might delete it. */
static gboolean
check_unclaimed (DfsRoster *roster, const DfsAttachment *wanted, GError **error)
{
  g_autoptr (DfsSandbox) shown = dfs_roster_find_by_id (roster, wanted->id);
  if (shown != NULL)
    return fail_shown (dfs_sandbox_get_name (shown), dfs_sandbox_is_attached (shown), error);
  g_autoptr (GPtrArray) noted = dfs_attachments_list (dfs_roster_get_context (roster)->provider);
  for (guint i = 0; i < noted->len; i++)
    {
      const DfsAttachment *other = noted->pdata[i];
      if (g_strcmp0 (other->id, wanted->id) == 0)
        return fail_shown (other->name, TRUE, error);
    }
  return dfs_roster_check_name_free (roster, wanted->name, error);
}

static DfsSandbox *
record (DfsRoster *roster, const DfsAttachment *attachment, const DfsSandboxInfo *info,
        GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = dfs_roster_get_context (roster)->provider;
  dfs_roster_remove_if_gone (roster, attachment->name);
  g_auto (DfsFd) lock = dfs_attachments_lock (provider, cancellable, error);
  if (lock < 0 || !check_unclaimed (roster, attachment, error))
    return NULL;
  g_autoptr (DfsSandbox) sandbox = dfs_roster_attach (roster, attachment, info, error);
  if (sandbox == NULL || dfs_attachments_add (provider, attachment, error))
    return g_steal_pointer (&sandbox);
  dfs_fd_clear (&lock);
  dfs_roster_remove (roster, sandbox);
  return NULL;
}

/* A sandbox that cannot be used is refused now, rather than at the first look into files/. */
static gboolean
try_out (const DfsPoolContext *context, const DfsAttachment *attachment, const DfsSandboxInfo *info,
         GCancellable *cancellable, GError **error)
{
  if (info->state != DFS_STATE_RUNNING)
    return TRUE;
  g_autoptr (DfsSandbox) trial = dfs_sandbox_new (context, info, attachment, NULL, NULL);
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe (dfs_sandbox_get_remote (trial), cancellable, error);
  dfs_sandbox_close (trial);
  return probe != NULL;
}

static DfsSandbox *
attach (DfsRoster *roster, const char *name, const char *given, const char *root,
        GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  if (!dfs_context_require (context, DFS_CAN_ATTACH, "attach a sandbox", error)
      || !dfs_check_name (name, error) || !check_text ("id", given, error)
      || !check_text ("root", root, error))
    return NULL;
  dfs_fetcher_expire (context->sandbox_list);
  if (!dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, error)
      || !dfs_roster_check_name_free (roster, name, error))
    return NULL;
  g_autoptr (DfsSandboxInfo) found =
      context->adapter->find_foreign (context->provider, given, cancellable, error);
  if (found == NULL || !check_text ("id", found->id, error))
    return NULL;

  const DfsAttachment attachment = { (char *) name, found->id, (char *) root };
  g_free (found->name);
  found->name = g_strdup (name);
  return check_unclaimed (roster, &attachment, error)
                 && try_out (context, &attachment, found, cancellable, error)
             ? record (roster, &attachment, found, cancellable, error)
             : NULL;
}

DfsSandbox *
dfs_attach (DfsRoster *roster, const char *name, const char *given, const char *root,
            GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, context->closing, DFS_FOREVER);
  g_autoptr (GError) failure = NULL;
  DfsSandbox *sandbox =
      attach (roster, name, given, root, dfs_linked_cancellable_get (stop), &failure);
  if (sandbox != NULL)
    context->wake_timer (context->pool);
  else if (g_cancellable_is_cancelled (context->closing))
    dfs_context_fail_closed (context, error);
  else
    dfs_context_fail (context, dfs_name_is_valid (name) ? name : NULL, &failure, error);
  return sandbox;
}

/* 'differently detach' has forgotten these. One stays for as long as changes are on their way to
 * it. */
static gboolean
drop_forgotten (DfsRoster *roster, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = dfs_roster_get_context (roster)->provider;
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (roster);
  for (guint i = 0; i < sandboxes->len; i++)
    {
      DfsSandbox *sandbox = sandboxes->pdata[i];
      const DfsAttachment *attachment = dfs_sandbox_get_attachment (sandbox);
      if (attachment == NULL || dfs_attachments_contain (provider, attachment)
          || dfs_sandbox_get_cache_status (sandbox).pending_changes > 0)
        continue;
      /* Its attach may be about to write the record. */
      g_auto (DfsFd) lock = dfs_attachments_lock (provider, cancellable, error);
      if (lock < 0)
        return FALSE;
      gboolean forgotten = !dfs_attachments_contain (provider, attachment);
      dfs_fd_clear (&lock);
      if (forgotten)
        dfs_roster_remove (roster, sandbox);
    }
  return TRUE;
}

/* One that the provider will not tell of is in error, so that it shows and rmdir can forget it. */
static DfsSandboxInfo *
ask (const DfsPoolContext *context, const DfsAttachment *attachment, GCancellable *cancellable,
     GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info =
      dfs_provider_ask (context->provider, attachment->id, cancellable, &failure);
  if (info == NULL && (dfs_is_outage (failure) || dfs_error_is_cancelled (failure)))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  if (info == NULL)
    {
      info = g_new0 (DfsSandboxInfo, 1);
      info->state = DFS_STATE_ERROR;
      info->reason = g_strdup (failure->message);
    }
  g_free (info->name);
  g_free (info->id);
  info->name = g_strdup (attachment->name);
  info->id = g_strdup (attachment->id);
  return info;
}

/* @sandbox: (nullable): what the roster has of @attachment */
static void
forget_gone (DfsRoster *roster, const DfsAttachment *attachment, DfsSandbox *sandbox,
             GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  g_autoptr (GError) notice = NULL;
  if (dfs_attachments_remove (context->provider, attachment, cancellable, &notice))
    dfs_fail (&notice, DFS_ERROR_NOT_FOUND, "Attach it again if it comes back",
              "The attached sandbox %.200s has gone, and is forgotten", attachment->id);
  dfs_context_fail (context, attachment->name, &notice, NULL);
  if (sandbox != NULL)
    dfs_roster_remove (roster, sandbox);
}

static gboolean
follow (DfsRoster *roster, const DfsAttachment *attachment, GCancellable *cancellable,
        GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info = ask (context, attachment, cancellable, error);
  if (info == NULL)
    return FALSE;

  g_autoptr (DfsSandbox) sandbox = dfs_roster_find_by_id (roster, attachment->id);
  if (info->state == DFS_STATE_GONE)
    forget_gone (roster, attachment, sandbox, cancellable);
  else if (sandbox != NULL)
    dfs_lifecycle_observe (dfs_sandbox_get_lifecycle (sandbox), info, asked);
  else
    {
      dfs_roster_remove_if_gone (roster, attachment->name);
      g_auto (DfsFd) lock = dfs_attachments_lock (context->provider, cancellable, error);
      if (lock < 0)
        return FALSE;
      if (dfs_attachments_contain (context->provider, attachment))
        sandbox = dfs_roster_attach (roster, attachment, info, NULL);
    }
  return TRUE;
}

gboolean
dfs_attach_refresh (DfsRoster *roster, GCancellable *cancellable, GError **error)
{
  if (!drop_forgotten (roster, cancellable, error))
    return FALSE;
  g_autoptr (GPtrArray) noted = dfs_attachments_list (dfs_roster_get_context (roster)->provider);
  for (guint i = 0; i < noted->len; i++)
    if (!follow (roster, noted->pdata[i], cancellable, error))
      return FALSE;
  return TRUE;
}

/* Fails only if it is interrupted. */
static gboolean
try_to_land_changes (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  /* Making the cache takes up a journal that an earlier mount left. */
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (sandbox, NULL);
  g_autoptr (GError) failure = NULL;
  if (cache != NULL && dfs_cache_get_status (cache).pending_changes > 0)
    dfs_sandbox_sync (sandbox, cancellable, &failure);
  if (dfs_error_is_cancelled (failure))
    return dfs_propagate (error, &failure);
  if (failure != NULL)
    {
      g_prefix_error (&failure, "Forgetting the sandbox, which lives on without some changes: ");
      dfs_sandbox_fail (sandbox, &failure, NULL);
    }
  return TRUE;
}

gboolean
dfs_attach_forget (DfsRoster *roster, DfsSandbox *sandbox, GCancellable *cancellable,
                   GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  if (!try_to_land_changes (sandbox, cancellable, error))
    return FALSE;
  /* Its journal is the next pool's now, which must find the record. */
  if (g_cancellable_is_cancelled (context->closing))
    return dfs_context_fail_closed (context, error);
  g_autoptr (GError) failure = NULL;
  const DfsAttachment *attachment = dfs_sandbox_get_attachment (sandbox);
  if ((context->cache_options == NULL
       && !dfs_attachments_mark_detached (context->provider, attachment, &failure))
      || !dfs_attachments_remove (context->provider, attachment, cancellable, &failure))
    return dfs_sandbox_fail (sandbox, &failure, error);
  dfs_audit (context->provider, dfs_sandbox_get_name (sandbox), DFS_AUDIT_ACTIONS, "detach", NULL,
             NULL);
  dfs_roster_remove (roster, sandbox);
  return TRUE;
}

GPtrArray *
dfs_attach_list_others (DfsRoster *roster, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  if (!dfs_context_can (context, DFS_CAN_ATTACH))
    return g_ptr_array_new ();
  g_autoptr (GPtrArray) others =
      context->adapter->list_foreign (context->provider, cancellable, error);
  g_autoptr (GPtrArray) noted = dfs_attachments_list (context->provider);
  g_autoptr (GHashTable) attached = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < noted->len; i++)
    g_hash_table_add (attached, ((DfsAttachment *) noted->pdata[i])->id);
  for (guint i = others != NULL ? others->len : 0; i-- > 0;)
    {
      const DfsSandboxInfo *info = others->pdata[i];
      if (info->state == DFS_STATE_GONE || g_hash_table_contains (attached, info->id))
        g_ptr_array_remove_index (others, i);
    }
  return g_steal_pointer (&others);
}
