#include "cli/transfer/destination.h"

#include <sys/stat.h>

#include "cli/transfer/kind.sh.h"

enum
{
  MAX_REPLY_BYTES = 64,
};

/* Returns what dfs_kind would print. */
static const char *
ask_here (const char *path, const char *parent)
{
  struct stat attr;
  return g_file_test (path, G_FILE_TEST_IS_DIR)     ? "folder"
         : lstat (path, &attr) == 0                 ? "other"
         : g_file_test (parent, G_FILE_TEST_IS_DIR) ? "new"
                                                    : "lost";
}

static char *
ask_sandbox (DfsSandbox *sandbox, const char *path, const char *parent, GCancellable *cancellable,
             GError **error)
{
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  g_autoptr (DfsProbe) probe = dfs_sandbox_wait_ready (sandbox, cancellable, error)
                                   ? dfs_remote_probe (remote, cancellable, error)
                                   : NULL;
  g_autoptr (GString) body = g_string_new ("dfs_kind");
  dfs_shell_append (body, path);
  dfs_shell_append (body, parent);
  DfsCall call = { .script = kind_sh, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply =
      probe != NULL ? dfs_remote_call (remote, probe, &call, cancellable, error) : NULL;
  return reply != NULL ? g_strdup (g_bytes_get_data (reply, NULL) ?: "") : NULL;
}

gboolean
dfs_destination_init (DfsDestination *self, const DfsLocation *location, guint n_sources,
                      GCancellable *cancellable, GError **error)
{
  *self = (DfsDestination){ .sandbox = location->sandbox, .label = location->label };
  g_autofree char *path = g_strdup (location->path);
  for (gsize end = strlen (path); end > 1 && path[end - 1] == '/'; end--)
    path[end - 1] = '\0';
  g_autofree char *parent = g_path_get_dirname (path);
  g_autofree char *kind = self->sandbox != NULL
                              ? ask_sandbox (self->sandbox, path, parent, cancellable, error)
                              : g_strdup (ask_here (path, parent));
  if (kind == NULL)
    return FALSE;
  if (g_str_equal (kind, "folder"))
    {
      self->folder = g_steal_pointer (&path);
      return TRUE;
    }
  self->exists = g_str_equal (kind, "other");
  self->needs_folder = g_str_has_suffix (location->path, "/");
  if (n_sources > 1 || (self->exists && self->needs_folder))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Name a folder that exists",
                     "%s is not a folder", self->label);
  if (!self->exists && !g_str_equal (kind, "new"))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Make it first",
                     "The folder that is to hold %s does not exist", self->label);
  self->folder = g_steal_pointer (&parent);
  self->name = g_path_get_basename (path);
  return TRUE;
}

void
dfs_destination_clear (DfsDestination *self)
{
  g_clear_pointer (&self->folder, g_free);
  g_clear_pointer (&self->name, g_free);
}

char *
dfs_destination_name_source (const DfsDestination *self, const char *path)
{
  if (self->name != NULL)
    return g_strdup (self->name);
  g_autofree char *base = g_path_get_basename (path);
  return g_strdup (g_str_equal (base, "..") || g_str_equal (base, "/") ? "." : base);
}

gboolean
dfs_destination_accepts (const DfsDestination *self, gboolean is_folder, GError **error)
{
  if (is_folder && self->exists)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Remove it, or choose another name",
                     "A folder cannot replace the file %s", self->label);
  return is_folder || !self->needs_folder
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Make it first, or leave out the last '/'",
                      "There is no folder %s", self->label);
}
