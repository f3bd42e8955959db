#include "job/variables.h"

#include "base/config/variables.h"
#include "job/private.h"

#include "job/store.sh.h"

enum
{
  MAX_VARIABLES_REPLY = 32 << 20,
};

static gboolean
store_exports (DfsRunner *self, GBytes *exports, GCancellable *cancellable, GError **error)
{
  g_autofree char *word =
      dfs_runner_call (self, store_sh, exports, "dfs_store_variables", cancellable, error);
  if (word == NULL)
    return FALSE;
  if (g_str_equal (word, "full"))
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                     "Use a template whose home directory is writable, or the pool's env keys",
                     "Cannot keep variables in the sandbox's home directory");
  return g_str_equal (word, "ok") || dfs_runner_fail (word, error);
}

gboolean
dfs_runner_store_variables (DfsRunner *self, GHashTable *env, GCancellable *cancellable,
                            GError **error)
{
  g_autoptr (GString) exports = g_string_new (NULL);
  dfs_append_exports (exports, env);
  g_autoptr (GBytes) data = g_bytes_new (exports->str, exports->len);
  return store_exports (self, data, cancellable, error);
}

char *
dfs_runner_fetch_variables (DfsRunner *self, GCancellable *cancellable, GError **error)
{
  DfsCall call = { .script = store_sh, .max_size = MAX_VARIABLES_REPLY };
  g_autoptr (GBytes) reply =
      dfs_runner_control (self, "dfs_print_variables", call, cancellable, error);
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
  return size == 0 || store_exports (self, exports, cancellable, error);
}

gboolean
dfs_runner_drop_inherited (DfsRunner *self, gboolean keep_variables, GCancellable *cancellable,
                           GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autoptr (GString) body = g_string_new (NULL);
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
  g_autofree char *word = dfs_runner_call (self, store_sh, NULL, body->str, cancellable, error);
  return word != NULL
         && (g_str_equal (word, "ok")
             || dfs_fail (
                 error, DFS_ERROR_SANDBOX_FAILED,
                 "Use a snapshot whose home and temporary directories are writable",
                 "Cannot remove the variables and job output that came with the snapshot"));
}
