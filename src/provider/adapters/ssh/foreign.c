#include "provider/adapters/ssh/foreign.h"

#include "provider/adapters/ssh/foreign.sh.h"
#include "provider/adapters/ssh/host.h"

/* An id has to fit in JSON and in a line of a table. */
static gboolean
is_plain_path (const char *path)
{
  for (const char *at = path; *at != '\0'; at++)
    if (g_ascii_iscntrl (*at))
      return FALSE;
  return path[0] == '/' && g_utf8_validate (path, -1, NULL);
}

static DfsSandboxInfo *
describe (DfsSsh *self, const char *path)
{
  DfsSandboxInfo *info = g_new0 (DfsSandboxInfo, 1);
  info->name = g_strdup (path);
  info->id = g_strconcat (self->host, ":", path, NULL);
  info->state = DFS_STATE_RUNNING;
  return info;
}

DfsSandboxInfo *
dfs_ssh_find_foreign (DfsProvider *provider, const char *given, GCancellable *cancellable,
                      GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  const char *wanted = dfs_ssh_foreign_path (self, given) ?: given;
  if (*wanted == '\0' || strlen (wanted) >= PATH_MAX)
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give the path of a folder on the host",
                "The path is empty or too long");
      return NULL;
    }
  if (g_str_equal (wanted, "~") || g_str_has_prefix (wanted, "~/"))
    wanted += 1 + strspn (wanted + 1, "/");
  g_autoptr (GBytes) output = dfs_ssh_call (
      self, foreign_sh, (const char *[]){ "dfs_find", wanted, NULL }, FALSE, cancellable, error);
  if (output == NULL)
    return NULL;
  const char *path = g_bytes_get_data (output, NULL) ?: "";
  if (is_plain_path (path))
    return describe (self, path);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Rename the folder, or attach one above it",
            "The folder's real path has control characters or is not UTF-8");
  return NULL;
}

GPtrArray *
dfs_ssh_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_autoptr (GBytes) output = dfs_ssh_call (
      self, foreign_sh, (const char *[]){ "dfs_list_foreign", NULL }, FALSE, cancellable, error);
  if (output == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  gsize size = 0;
  const char *paths = g_bytes_get_data (output, &size);
  for (gsize at = 0; at < size; at += strlen (paths + at) + 1)
    if (is_plain_path (paths + at) && g_hash_table_add (seen, (char *) paths + at))
      g_ptr_array_add (list, describe (self, paths + at));
  return list;
}
