#include "cli/diff/folder.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/diff/git.h"
#include "cli/mount.h"

static gboolean
is_work_tree (const char *folder)
{
  g_autofree char *dot_git = g_build_filename (folder, ".git", NULL);
  g_autofree char *head = g_build_filename (dot_git, "HEAD", NULL);
  return g_file_test (dot_git, G_FILE_TEST_IS_REGULAR) || g_file_test (head, G_FILE_TEST_EXISTS);
}

/* Like git, it stops at the edge of the file system. */
static char *
find_prefix (const char *path, dev_t device)
{
  g_autofree char *top = g_strdup (path);
  while (!is_work_tree (*top != '\0' ? top : "/"))
    {
      char *slash = strrchr (top, '/');
      if (slash == NULL)
        return g_strdup ("");
      *slash = '\0';
      struct stat attr;
      if (stat (*top != '\0' ? top : "/", &attr) != 0 || attr.st_dev != device)
        return g_strdup ("");
    }
  const char *rest = path + strlen (top);
  return *rest != '\0' ? g_strconcat (rest + 1, "/", NULL) : g_strdup ("");
}

gboolean
dfs_diff_folder_init (DfsDiffFolder *self, const char *path, GError **error)
{
  struct stat attr;
  self->path = realpath (path, NULL);
  if (self->path == NULL || stat (self->path, &attr) != 0)
    return dfs_fail_errno (error, errno, "Cannot open %s", path);
  self->mountpoint = dfs_mount_find (self->path);
  self->prefix = find_prefix (self->path, attr.st_dev);
  return TRUE;
}

void
dfs_diff_folder_clear (DfsDiffFolder *self)
{
  g_clear_pointer (&self->path, free);
  g_clear_pointer (&self->mountpoint, g_free);
  g_clear_pointer (&self->prefix, g_free);
}

/* Returns: (transfer full) (nullable): the answer, without its newline */
static char *
ask_git (const DfsDiffFolder *self, const char *const *argv, GCancellable *cancellable,
         GError **error)
{
  g_autoptr (GBytes) output = dfs_git_run (
      &(DfsGitCall){ .folder = self->path, .may_say_none = TRUE }, argv, cancellable, error);
  gsize size = output != NULL ? g_bytes_get_size (output) : 0;
  return size > 0 ? g_strndup (g_bytes_get_data (output, NULL), size - 1) : NULL;
}

/* git may refuse a repository, such as another user's, and then applies as outside one. */
char *
dfs_diff_folder_get_patch_prefix (const DfsDiffFolder *self, GCancellable *cancellable)
{
  if (self->mountpoint != NULL)
    return g_strdup (self->prefix);
  g_autoptr (GError) failure = NULL;
  char *prefix = ask_git (self, DFS_GIT_ARGV ("rev-parse", "--show-prefix"), cancellable, &failure);
  return prefix ?: g_strdup (dfs_error_is (failure, DFS_ERROR_UNSUPPORTED) ? self->prefix : "");
}

char *
dfs_diff_folder_get_excludes_file (const DfsDiffFolder *self, GCancellable *cancellable)
{
  if (self->mountpoint != NULL)
    return NULL;
  g_autofree char *file =
      ask_git (self, DFS_GIT_ARGV ("config", "--path", "core.excludesFile"), cancellable, NULL);
  if (file == NULL)
    return g_build_filename (g_get_user_config_dir (), "git", "ignore", NULL);
  g_autofree char *top = g_strndup (self->path, strlen (self->path) - strlen (self->prefix));
  return *file != '\0' ? g_canonicalize_filename (file, *top != '\0' ? top : "/") : NULL;
}

gboolean
dfs_diff_folder_trusts_git (const DfsDiffFolder *self)
{
  /* "", "pools", the pool, the sandbox, and the rest */
  g_auto (GStrv) parts = g_strsplit (self->path + strlen (self->mountpoint), "/", 5);
  if (g_strv_length (parts) < 4)
    return FALSE;
  g_autofree char *sandbox = g_build_filename (self->mountpoint, "pools", parts[2], parts[3], NULL);
  g_autoptr (json_object) info = dfs_mount_read_json (sandbox, "info", NULL);
  return dfs_json_get_bool (info, "trust_git");
}
