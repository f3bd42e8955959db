#include "cli/target.h"

#include "base/remedy.h"
#include "cli/mount-link.h"
#include "pool/started-jobs.h"

#define JOBS_INFIX "/jobs/"

enum
{
  TRANSFER_STREAMS = 2, /* one for the calls, and one for the tree */
};

void
dfs_target_clear (DfsTarget *self)
{
  g_clear_pointer (&self->pool, dfs_pool_unref);
  g_clear_pointer (&self->pools, dfs_pools_free);
  g_clear_pointer (&self->pool_name, g_free);
  g_clear_pointer (&self->name, g_free);
}

gboolean
dfs_target_parse (DfsTarget *self, const DfsCommand *command, const char *word,
                  DfsTargetKind allowed)
{
  const char *slash = strchr (word, '/');
  /* Completion leaves a slash after a pool's name. */
  if (slash != NULL && slash[1] == '\0')
    slash = NULL;
  self->kind = slash == NULL     ? DFS_TARGET_POOL
               : slash[1] == '@' ? DFS_TARGET_SNAPSHOT
                                 : DFS_TARGET_SANDBOX;
  self->pool_name = g_strndup (word, strcspn (word, "/"));
  self->name = slash != NULL ? g_strdup (slash + 1 + (self->kind == DFS_TARGET_SNAPSHOT)) : NULL;
  const char *jobs = self->kind == DFS_TARGET_SANDBOX ? strstr (slash + 1, JOBS_INFIX) : NULL;
  if (jobs != NULL && dfs_name_is_valid (jobs + strlen (JOBS_INFIX)))
    {
      self->kind = DFS_TARGET_JOB;
      self->name[jobs - (slash + 1)] = '\0';
      self->job = jobs + strlen (JOBS_INFIX);
    }
  if ((self->kind & allowed) != 0 && *self->pool_name != '\0'
      && (self->name == NULL || dfs_name_is_valid (self->name)))
    {
      dfs_remedy_note_subject (self->pool_name,
                               self->kind != DFS_TARGET_SNAPSHOT ? self->name : NULL);
      return TRUE;
    }
  dfs_command_misused (command,
                       "'%s' is not %sPOOL/NAME%s%s, where NAME is up to 40 letters, digits, '.', "
                       "'_' and '-', and starts with a letter or a digit",
                       word, (allowed & DFS_TARGET_POOL) != 0 ? "POOL or " : "",
                       (allowed & DFS_TARGET_SNAPSHOT) != 0 ? " or POOL/@NAME" : "",
                       (allowed & DFS_TARGET_JOB) != 0 ? " or POOL/NAME/jobs/JOB" : "");
  return FALSE;
}

static gboolean
open_pool (DfsTarget *self, DfsIntent intent, GError **error)
{
  if (self->pool != NULL)
    return TRUE;
  self->pools = dfs_command_open_pool (self->pool_name, intent, error);
  self->pool = self->pools != NULL ? dfs_pools_lookup (self->pools, self->pool_name, error) : NULL;
  return self->pool != NULL;
}

gboolean
dfs_target_open (DfsTarget *self, GError **error)
{
  return open_pool (self, (DfsIntent){ 0 }, error);
}

gboolean
dfs_target_open_for_use (DfsTarget *self, GError **error)
{
  const DfsIntent intent = { .sandbox = self->kind != DFS_TARGET_SNAPSHOT ? self->name : NULL,
                             .streams = self->transfers ? TRANSFER_STREAMS : 0 };
  return open_pool (self, intent, error);
}

gboolean
dfs_prefix_names_a_pool (const char *prefix, const char *word)
{
  g_auto (GStrv) parts = g_strsplit (prefix, "/", -1);
  if (g_strv_length (parts) != 2 || !dfs_name_is_valid (parts[0]) || *parts[1] == '\0')
    return FALSE;
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, NULL);
  return (config != NULL && dfs_config_find_pool (config, parts[0]) != NULL)
         || !g_file_test (word, G_FILE_TEST_EXISTS);
}

gboolean
dfs_word_names_a_pool (const char *word)
{
  return dfs_prefix_names_a_pool (word, word);
}

gboolean
dfs_targets_parse (GPtrArray *all, gsize size, const DfsCommand *command, char **words)
{
  for (char **word = words; *word != NULL; word++)
    {
      DfsTarget *target = g_malloc0 (size);
      g_ptr_array_add (all, target);
      target->transfers = TRUE;
      if (!dfs_target_parse (target, command, *word, DFS_TARGET_SANDBOX))
        return FALSE;
      if (g_strv_contains ((const char *const *) word + 1, *word))
        {
          dfs_command_misused (command, "%s is named twice", *word);
          return FALSE;
        }
    }
  return TRUE;
}

gboolean
dfs_targets_open (GPtrArray *all, GError **error)
{
  DfsTarget **targets = (DfsTarget **) all->pdata;
  for (guint i = 0; i < all->len; i++)
    {
      for (guint j = 0; j < i && targets[i]->pool == NULL; j++)
        if (g_str_equal (targets[j]->pool_name, targets[i]->pool_name))
          targets[i]->pool = dfs_pool_ref (targets[j]->pool);
      if (!(all->len == 1 ? dfs_target_open_for_use : dfs_target_open) (targets[i], error))
        return FALSE;
    }
  return TRUE;
}

DfsSandbox *
dfs_target_open_sandbox (DfsTarget *self, GCancellable *cancellable, GError **error)
{
  return dfs_target_open_for_use (self, error)
             ? dfs_pool_lookup (self->pool, self->name, cancellable, error)
             : NULL;
}

gboolean
dfs_target_run (DfsTarget *self, DfsCtlCall *call, GError **error)
{
  const DfsCtlVerb *verb = call->line->verb;
  if (!dfs_target_open (self, error))
    return FALSE;
  call->pool = self->pool;
  g_autoptr (DfsSandbox) sandbox = NULL;
  if (verb->scope == DFS_CTL_OF_SANDBOX)
    {
      call->sandbox = sandbox = dfs_pool_lookup (self->pool, self->name, call->cancellable, error);
      if (sandbox == NULL)
        return FALSE;
    }
  if ((verb->effects & DFS_VERB_NEEDS_SYNC) != 0
      && !dfs_mount_link_sync (sandbox, call->cancellable, error))
    return FALSE;
  gboolean ok = verb->run (call, error);
  dfs_mount_link_refresh (self->pool, sandbox, verb->effects);
  if (call->added != NULL)
    dfs_mount_link_refresh (self->pool, call->added, 0);
  if (ok && verb->op == DFS_CTL_SNAPSHOT)
    {
      g_autoptr (json_object) snapshot = dfs_pool_describe_snapshot (
          self->pool, dfs_json_get_string (call->result, "name"), call->cancellable, NULL);
      dfs_mount_link_refresh_snapshot (self->pool, snapshot, FALSE);
    }
  return ok;
}

static gboolean
remove_snapshot (const DfsTarget *self, GError **error)
{
  g_autoptr (json_object) snapshot =
      dfs_pool_describe_snapshot (self->pool, self->name, NULL, error);
  if (snapshot == NULL || !dfs_pool_delete_snapshot (self->pool, self->name, NULL, error))
    return FALSE;
  dfs_mount_link_refresh_snapshot (self->pool, snapshot, TRUE);
  return TRUE;
}

static gboolean
remove_job (const DfsTarget *self, DfsSandbox *sandbox, GError **error)
{
  g_autoptr (DfsStarted) job = dfs_sandbox_find_started (sandbox, self->job, NULL, error);
  if (job == NULL)
    return FALSE;
  gboolean removed = dfs_sandbox_remove_started (sandbox, job, NULL, error);
  dfs_mount_link_refresh (self->pool, sandbox, DFS_VERB_CHANGES_FILES);
  return removed;
}

gboolean
dfs_target_remove (const DfsTarget *self, GError **error)
{
  if (self->kind == DFS_TARGET_SNAPSHOT)
    return remove_snapshot (self, error);
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (self->pool, self->name, NULL, error);
  if (sandbox == NULL)
    return FALSE;
  if (self->kind == DFS_TARGET_JOB)
    return remove_job (self, sandbox, error);
  /* An attached sandbox lives on, so its changes should land. As with rmdir, it is forgotten even
   * if they cannot. */
  g_autoptr (GError) failure = NULL;
  if (dfs_sandbox_is_attached (sandbox) && !dfs_mount_link_sync (sandbox, NULL, &failure))
    dfs_complain (failure);
  gboolean deleted = dfs_sandbox_delete (sandbox, NULL, error);
  dfs_mount_link_refresh (self->pool, sandbox, 0);
  return deleted;
}
