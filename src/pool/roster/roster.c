#include "pool/roster/roster.h"

#include "base/report.h"
#include "pool/roster/losses.h"

struct DfsRoster
{
  const DfsPoolContext *context;

  GMutex lock;           /* for all that follows */
  GHashTable *sandboxes; /* name to DfsSandbox; one that is gone stays until it is removed */
  gboolean closed;
};

DfsRoster *
dfs_roster_new (const DfsPoolContext *context)
{
  DfsRoster *self = g_new0 (DfsRoster, 1);
  self->context = context;
  self->sandboxes =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) dfs_sandbox_unref);
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_roster_free (DfsRoster *self)
{
  g_assert (g_hash_table_size (self->sandboxes) == 0);
  g_hash_table_unref (self->sandboxes);
  g_mutex_clear (&self->lock);
  g_free (self);
}

const DfsPoolContext *
dfs_roster_get_context (DfsRoster *self)
{
  return self->context;
}

static gboolean
is_gone (DfsSandbox *sandbox)
{
  return dfs_sandbox_peek_state (sandbox) == DFS_STATE_GONE;
}

static GPtrArray *
ref_all (DfsRoster *self, gboolean gone)
{
  DFS_ASSERT_LOCKED (&self->lock);
  GPtrArray *found = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_unref);
  GHashTableIter iter;
  DfsSandbox *sandbox;
  g_hash_table_iter_init (&iter, self->sandboxes);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &sandbox))
    if (is_gone (sandbox) == gone)
      g_ptr_array_add (found, dfs_sandbox_ref (sandbox));
  return found;
}

GPtrArray *
dfs_roster_peek (DfsRoster *self)
{
  DFS_LOCK (&self->lock);
  return ref_all (self, FALSE);
}

static DfsSandbox *
ref_holder (DfsRoster *self, const char *name)
{
  DFS_LOCK (&self->lock);
  DfsSandbox *sandbox = g_hash_table_lookup (self->sandboxes, name);
  return sandbox != NULL ? dfs_sandbox_ref (sandbox) : NULL;
}

DfsSandbox *
dfs_roster_find (DfsRoster *self, const char *name)
{
  g_autoptr (DfsSandbox) sandbox = ref_holder (self, name);
  return sandbox != NULL && !is_gone (sandbox) ? g_steal_pointer (&sandbox) : NULL;
}

DfsSandbox *
dfs_roster_find_by_id (DfsRoster *self, const char *id)
{
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (self);
  for (guint i = 0; i < sandboxes->len; i++)
    {
      g_autofree char *its_id = dfs_sandbox_dup_id (sandboxes->pdata[i]);
      if (g_strcmp0 (its_id, id) == 0)
        return dfs_sandbox_ref (sandboxes->pdata[i]);
    }
  return NULL;
}

/* @id: (nullable): to be kept out of later lists */
static void
take_out (DfsRoster *self, DfsSandbox *sandbox, const char *id)
{
  const char *name = dfs_sandbox_get_name (sandbox);
  dfs_lifecycle_mark_gone (dfs_sandbox_get_lifecycle (sandbox));
  if (id != NULL)
    dfs_tombstones_add (self->context->provider->tombstones, DFS_KIND_SANDBOX, id);
  g_mutex_lock (&self->lock);
  if (g_hash_table_lookup (self->sandboxes, name) == sandbox)
    g_hash_table_remove (self->sandboxes, name);
  g_mutex_unlock (&self->lock);
  dfs_sandbox_close (sandbox);
}

void
dfs_roster_remove (DfsRoster *self, DfsSandbox *sandbox)
{
  take_out (self, sandbox, NULL);
}

void
dfs_roster_remove_gone (DfsRoster *self, DfsSandbox *sandbox)
{
  /* The next list decides whether an attached one is forgotten, and its id may come back. */
  g_autofree char *id = dfs_sandbox_is_attached (sandbox) ? NULL : dfs_sandbox_dup_id (sandbox);
  take_out (self, sandbox, id);
  if (id == NULL)
    return;
  dfs_sandbox_record_forget (self->context->provider, dfs_sandbox_get_name (sandbox), id);
  dfs_losses_report_gone (self->context, dfs_sandbox_get_name (sandbox));
}

static void
remove_all_gone (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  DfsRoster *self = data;
  g_mutex_lock (&self->lock);
  g_autoptr (GPtrArray) gone = ref_all (self, TRUE);
  g_mutex_unlock (&self->lock);
  for (guint i = 0; i < gone->len; i++)
    dfs_roster_remove_gone (self, gone->pdata[i]);
}

/* Retiring waits for the cache's thread, which may be the caller. */
void
dfs_roster_remove_gone_later (DfsRoster *self)
{
  g_autoptr (GError) error = NULL;
  if (!dfs_task_group_spawn (self->context->graceful_tasks, remove_all_gone, self, &error))
    dfs_report (self->context->name, NULL, error);
}

static void
note_gone (gpointer self)
{
  dfs_roster_remove_gone_later (self);
}

GPtrArray *
dfs_roster_close (DfsRoster *self)
{
  g_mutex_lock (&self->lock);
  self->closed = TRUE;
  g_autoptr (GPtrArray) living = ref_all (self, FALSE);
  g_mutex_unlock (&self->lock);

  GPtrArray *unsent = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_unref);
  for (guint i = 0; i < living->len; i++)
    if (dfs_sandbox_close (living->pdata[i]))
      g_ptr_array_add (unsent, dfs_sandbox_ref (living->pdata[i]));
  remove_all_gone (self, NULL);
  DFS_LOCK (&self->lock);
  g_hash_table_remove_all (self->sandboxes);
  return unsent;
}

gboolean
dfs_roster_remove_if_gone (DfsRoster *self, const char *name)
{
  g_autoptr (DfsSandbox) holder = ref_holder (self, name);
  if (holder != NULL && is_gone (holder))
    dfs_roster_remove_gone (self, holder);
  return holder != NULL;
}

static DfsSandbox *
add (DfsRoster *self, const DfsSandboxInfo *info, const DfsAttachment *attachment)
{
  DFS_ASSERT_LOCKED (&self->lock);
  DfsSandbox *sandbox = dfs_sandbox_new (self->context, info, attachment, note_gone, self);
  gboolean was_free = g_hash_table_insert (self->sandboxes, g_strdup (info->name), sandbox);
  g_assert (was_free && !self->closed);
  return sandbox;
}

static gboolean
is_full (DfsRoster *self)
{
  guint most = self->context->provider->config->max_concurrency;
  g_autoptr (GPtrArray) living = most != 0 ? ref_all (self, FALSE) : NULL;
  guint own = 0;
  for (guint i = 0; living != NULL && i < living->len; i++)
    own += !dfs_sandbox_is_attached (living->pdata[i]);
  return living != NULL && own >= most;
}

static gboolean
fail_taken (DfsRoster *self, const char *name, GError **error)
{
  return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "Pool %s has a sandbox named %s",
                   self->context->name, name);
}

gboolean
dfs_roster_check_name_free (DfsRoster *self, const char *name, GError **error)
{
  g_autoptr (DfsSandbox) holder = dfs_roster_find (self, name);
  return (holder == NULL && !dfs_attachments_have_name (self->context->provider, name))
         || fail_taken (self, name, error);
}

DfsSandbox *
dfs_roster_attach (DfsRoster *self, const DfsAttachment *attachment, const DfsSandboxInfo *info,
                   GError **error)
{
  DFS_LOCK (&self->lock);
  if (g_cancellable_is_cancelled (self->context->closing))
    dfs_context_fail_closed (self->context, error);
  else if (g_hash_table_contains (self->sandboxes, info->name))
    fail_taken (self, info->name, error);
  else
    return dfs_sandbox_ref (add (self, info, attachment));
  return NULL;
}

DfsSandbox *
dfs_roster_reserve (DfsRoster *self, const DfsSandboxInfo *info, GError **error)
{
  const DfsPoolConfig *config = self->context->provider->config;
  DFS_LOCK (&self->lock);
  if (g_cancellable_is_cancelled (self->context->closing))
    dfs_context_fail_closed (self->context, error);
  else if (g_hash_table_contains (self->sandboxes, info->name))
    fail_taken (self, info->name, error);
  else if (is_full (self))
    dfs_fail (error, DFS_ERROR_CAPACITY, "Remove a sandbox, or raise the pool's maxConcurrency",
              "Pool %s has reached its maxConcurrency of %u", config->name,
              config->max_concurrency);
  else
    {
      DfsSandbox *sandbox = add (self, info, NULL);
      dfs_lifecycle_begin_create (dfs_sandbox_get_lifecycle (sandbox));
      return dfs_sandbox_ref (sandbox);
    }
  return NULL;
}

void
dfs_roster_adopt (DfsRoster *self, const DfsSandboxInfo *info)
{
  dfs_roster_remove_if_gone (self, info->name);
  DFS_LOCK (&self->lock);
  if (!g_hash_table_contains (self->sandboxes, info->name)
      && !dfs_tombstones_contain (self->context->provider->tombstones, DFS_KIND_SANDBOX, info->id))
    add (self, info, NULL);
}
