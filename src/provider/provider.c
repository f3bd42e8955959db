#include "provider/provider.h"

#include <openssl/crypto.h>

DfsProvider *
dfs_provider_new_with_adapter (const DfsAdapter *adapter, DfsPoolConfig *config,
                               const DfsProviderOptions *options, GError **error)
{
  /* Pooled threads that have used OpenSSL can end while the process does, and would find it gone.
   */
  OPENSSL_init_crypto (OPENSSL_INIT_NO_ATEXIT, NULL);

  if (!dfs_pool_config_check_keys (config, adapter->keys, error))
    return NULL;

  g_autoptr (DfsProvider) self = g_atomic_rc_box_alloc0 (adapter->size);
  self->adapter = adapter;
  self->config = dfs_pool_config_ref (config);
  self->state_dir = g_strdup (options->state_dir);
  self->retry_timeout = options->retry_timeout;
  g_autofree char *subject = g_build_filename (adapter->name, config->name, NULL);
  self->notes = dfs_notes_new (options->state_dir, subject);
  self->tombstones = dfs_tombstones_new ();
  if (!adapter->init (self, error)
      || !dfs_pool_config_get_bool (config, "trustGit", &self->trusts_git, error))
    return NULL;

  if (config->max_command_bytes != 0)
    self->command_bytes = config->max_command_bytes;
  if (config->max_reply_bytes != 0)
    self->reply_bytes = config->max_reply_bytes;
  if (config->requests_per_minute != 0)
    self->requests_per_minute = config->requests_per_minute;
  return g_steal_pointer (&self);
}

DfsProvider *
dfs_provider_ref (DfsProvider *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
provider_clear (gpointer data)
{
  DfsProvider *self = data;
  g_datalist_clear (&self->spare_streams);
  if (self->adapter->finalize != NULL)
    self->adapter->finalize (self);
  dfs_pool_config_unref (self->config);
  dfs_tombstones_free (self->tombstones);
  dfs_notes_free (self->notes);
  g_free (self->state_dir);
  g_free (self->quota_key);
}

void
dfs_provider_unref (DfsProvider *self)
{
  g_atomic_rc_box_release_full (self, provider_clear);
}

DfsSandboxInfo *
dfs_provider_ask (DfsProvider *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info = self->adapter->get (self, id, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    info = dfs_sandbox_info_copy (&(DfsSandboxInfo){ .state = DFS_STATE_GONE });
  if (info == NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  g_free (info->id);
  info->id = g_strdup (id);
  return info;
}

void
dfs_provider_note_stop (DfsProvider *self, const DfsSandboxInfo *info)
{
  if (self->on_stop != NULL && info->stopped != 0)
    self->on_stop (info, self->on_stop_data);
}

void
dfs_provider_refresh (DfsProvider *self)
{
  if (self->adapter->refresh != NULL)
    self->adapter->refresh (self);
}

static void
requirement_free (gpointer data)
{
  DfsRequirement *self = data;
  g_free (self->what);
  g_free (self->detail);
  g_free (self->remedy);
  g_free (self);
}

GPtrArray *
dfs_provider_check (DfsProvider *self)
{
  GPtrArray *requirements = g_ptr_array_new_with_free_func (requirement_free);
  self->adapter->check (self, requirements);
  return requirements;
}

void
dfs_requirements_add (GPtrArray *requirements, const char *what, gboolean met, const char *detail,
                      const char *remedy)
{
  DfsRequirement *self = g_new (DfsRequirement, 1);
  *self = (DfsRequirement){ g_strdup (what), met, g_strdup (detail), g_strdup (remedy) };
  g_ptr_array_add (requirements, self);
}

const char *
dfs_state_name (DfsState state)
{
  static const char *const names[] = {
    [DFS_STATE_PROVISIONING] = "provisioning",
    [DFS_STATE_RUNNING] = "running",
    [DFS_STATE_PAUSING] = "pausing",
    [DFS_STATE_PAUSED] = "paused",
    [DFS_STATE_RESUMING] = "resuming",
    [DFS_STATE_ERROR] = "error",
    [DFS_STATE_GONE] = "gone",
  };
  return names[state];
}

DfsSandboxInfo *
dfs_sandbox_info_copy (const DfsSandboxInfo *self)
{
  DfsSandboxInfo *copy = g_memdup2 (self, sizeof *self);
  copy->name = g_strdup (self->name);
  copy->id = g_strdup (self->id);
  copy->template = g_strdup (self->template);
  copy->reason = g_strdup (self->reason);
  copy->stop_cause = g_strdup (self->stop_cause);
  return copy;
}

void
dfs_sandbox_info_free (DfsSandboxInfo *self)
{
  g_free (self->name);
  g_free (self->id);
  g_free (self->template);
  g_free (self->reason);
  g_free (self->stop_cause);
  g_free (self);
}

DfsSnapshotInfo *
dfs_snapshot_info_copy (const DfsSnapshotInfo *self)
{
  DfsSnapshotInfo *copy = g_memdup2 (self, sizeof *self);
  copy->name = g_strdup (self->name);
  copy->id = g_strdup (self->id);
  copy->source = g_strdup (self->source);
  return copy;
}

void
dfs_snapshot_info_free (DfsSnapshotInfo *self)
{
  g_free (self->name);
  g_free (self->id);
  g_free (self->source);
  g_free (self);
}
