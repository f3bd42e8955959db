#include "job/inherited.h"

#include "job/private.h"

#include "job/inherited.sh.h"
#include "job/spool.sh.h"

enum
{
  MAX_VARIABLES_REPLY = 32 << 20,
};

char *
dfs_runner_fetch_variables (DfsRunner *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  DfsCall call = { .script = inherited_sh,
                   .body = DFS_VARIABLES_FILE "dfs_print_variables",
                   .max_size = MAX_VARIABLES_REPLY };
  g_autoptr (GBytes) reply =
      probe != NULL ? dfs_remote_call (self->remote, probe, &call, cancellable, error) : NULL;
  if (reply == NULL)
    return NULL;
  g_autofree char *text = g_strchomp (g_strdup (g_bytes_get_data (reply, NULL) ?: ""));
  if (g_str_has_prefix (text, "ok"))
    return g_strdup (text + strlen ("ok"));
  dfs_runner_fail (text, error);
  return NULL;
}

gboolean
dfs_runner_put_back_variables (DfsRunner *self, const char *fetched, GCancellable *cancellable,
                               GError **error)
{
  gsize size = 0;
  guchar *bytes = g_base64_decode (fetched, &size);
  g_autoptr (GBytes) exports = g_bytes_new_take (bytes, size);
  return size == 0 || dfs_runner_store_exports (self, exports, cancellable, error);
}

gboolean
dfs_runner_drop_inherited (DfsRunner *self, gboolean keep_variables, GCancellable *cancellable,
                           GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autoptr (GString) body = g_string_new (DFS_VARIABLES_FILE);
  if (!keep_variables)
    {
      g_autofree char **names =
          (char **) g_hash_table_get_keys_as_array (self->provider->config->env, NULL);
      g_autofree char *joined = g_strjoinv (" ", names);
      g_string_append_printf (body, "dfs_drop_variables '%s' && ", joined);
    }
  /* With no isolation a snapshot has no scratch directory, and live sandboxes may share one. */
  if ((self->provider->capabilities & DFS_CAN_ISOLATE) != 0)
    {
      g_autofree char *tag = dfs_runner_dup_tag (self);
      g_string_append_printf (body, "dfs_drop_output %s && ", tag);
    }
  g_string_append (body, "echo ok");
  g_autofree char *script = g_strconcat (spool_sh, inherited_sh, NULL);
  g_autofree char *word = dfs_runner_call (self, probe, script, body->str, cancellable, error);
  return word != NULL
         && (g_str_equal (word, "ok")
             || dfs_fail (
                 error, DFS_ERROR_SANDBOX_FAILED,
                 "Use a snapshot whose home and temporary directories are writable",
                 "Cannot remove the variables and job output that came with the snapshot"));
}
