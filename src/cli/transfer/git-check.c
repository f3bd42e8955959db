#include "cli/transfer/git-check.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/report.h"
#include "cache/git/allow-list.h"
#include "cache/git/names.h"

#define REMEDY "Nothing was copied. Remove it in the sandbox or, if you trust that, {ctl trust-git}"

/* Paths are "." or start with "./", from the top of the copied tree. */
typedef struct
{
  const char *staged;
  const char *destination;
  GPtrArray *notes;
} Check;

static gboolean
look (const char *top, const char *folder, const char *name, struct stat *out_attr)
{
  g_autofree char *path = g_build_filename (top, folder, name, NULL);
  return lstat (path, out_attr) == 0;
}

static gboolean
has (const char *top, const char *folder, const char *name)
{
  struct stat attr;
  return look (top, folder, name, &attr);
}

static gboolean
will_have (const Check *self, const char *folder, const char *name)
{
  return has (self->staged, folder, name) || has (self->destination, folder, name);
}

/* Returns: (transfer full): where it will be, for people */
static char *
show (const Check *self, const char *folder, const char *name)
{
  g_autofree char *path = g_build_filename (self->destination, folder + 1, name, NULL);
  return dfs_printable (path);
}

static gboolean
is_named (const Check *self, const char *folder, const char *name)
{
  g_autofree char *base = g_path_get_basename (folder[1] != '\0' ? folder : self->destination);
  return g_ascii_strcasecmp (base, name) == 0;
}

/* Whether the copy has the folder @path, and no symlink on the way there. */
static gboolean
is_real_folder (const Check *self, const char *path)
{
  g_autofree char *part = g_strdup (path);
  for (char *slash; (slash = strrchr (part, '/')) != NULL; *slash = '\0')
    {
      struct stat attr;
      if (!look (self->staged, part, NULL, &attr) || !S_ISDIR (attr.st_mode))
        return FALSE;
    }
  return TRUE;
}

/* Each of these returns why the file is refused, or %NULL. */

static char *
judge_settings (const Check *self, const DfsGitPlace *place, gboolean is_hg, const char *text,
                gsize size)
{
  guint line;
  g_autoptr (GArray) settings =
      (is_hg ? dfs_settings_parse_hg : dfs_settings_parse_git) (text, size, &line);
  if (settings == NULL)
    return g_strdup_printf ("its line %u is not understood as a setting", line);
  for (guint i = 0; i < settings->len; i++)
    {
      const DfsSetting *setting = &g_array_index (settings, DfsSetting, i);
      gboolean allowed = (is_hg ? dfs_hg_allows : dfs_git_allows) (place, setting);
      /* Unlike a mount, a copy keeps the symlinks that lead to this machine's files. */
      if (allowed && g_str_equal (setting->key, "core.worktree"))
        {
          g_autofree char *work_tree = dfs_git_resolve (place, setting->value ?: "");
          allowed = work_tree != NULL && is_real_folder (self, work_tree);
        }
      if (!allowed)
        {
          g_autofree char *key = dfs_printable (setting->key);
          return g_strdup_printf ("it sets %.200s, which is not known to be harmless there", key);
        }
    }
  return NULL;
}

static char *
judge (const Check *self, const char *top, const char *folder, const char *name)
{
  DfsGitName kind = dfs_git_classify (name);
  struct stat attr;
  if (!look (top, folder, name, &attr) || S_ISDIR (attr.st_mode))
    return NULL;
  if (!S_ISREG (attr.st_mode) || kind == DFS_NAME_HG_SHAREDPATH)
    return g_strdup ("it can lead to a configuration that is not checked");
  if (kind == DFS_NAME_DOT_HG)
    return NULL;

  g_autofree char *path = g_build_filename (top, folder, name, NULL);
  g_autofree char *text = NULL;
  gsize size;
  if (attr.st_size > DFS_GIT_MAX_JUDGED_BYTES || !g_file_get_contents (path, &text, &size, NULL))
    return g_strdup ("it is too large to check, or cannot be read");
  const DfsGitPlace place = { folder, NULL };
  if (kind != DFS_NAME_DOT_GIT && kind != DFS_NAME_COMMONDIR)
    return judge_settings (self, &place, kind == DFS_NAME_HG_CONFIG, text, size);
  g_autofree char *target = NULL;
  return dfs_git_follow_pointer (&place, kind, text, size, &target)
                 && (target == NULL || is_real_folder (self, target))
             ? NULL
             : g_strdup ("it can lead git out of the copy");
}

/* @judges_old: also what the destination has there, unless the copy replaces it */
static gboolean
check_files (const Check *self, const char *folder, const char *const *names, gboolean judges_old,
             GError **error)
{
  for (; *names != NULL; names++)
    {
      gboolean is_old = judges_old && !has (self->staged, folder, *names);
      g_autofree char *reason =
          judge (self, is_old ? self->destination : self->staged, folder, *names);
      if (reason != NULL)
        {
          g_autofree char *path = show (self, folder, *names);
          return dfs_fail (error, DFS_ERROR_UNTRUSTED, REMEDY,
                           "%s could make git or Mercurial do harm on this machine: %s", path,
                           reason);
        }
    }
  return TRUE;
}

/* A repository that the destination has already is the user's, with its present configuration. */
static gboolean
check_repository (const Check *self, const char *folder, GError **error)
{
  const char *old = self->destination;
  gboolean is_git = is_named (self, folder, ".git") || will_have (self, folder, "HEAD")
                    || will_have (self, folder, "objects") || will_have (self, folder, "refs");
  gboolean was_git = is_git && has (old, folder, "HEAD")
                     && (has (old, folder, "commondir")
                         || (has (old, folder, "objects") && has (old, folder, "refs")));
  gboolean adds_part =
      is_git && !was_git
      && (has (self->staged, folder, "HEAD") || has (self->staged, folder, "objects")
          || has (self->staged, folder, "refs"));
  static const char *const anywhere[] = { ".git", ".hg", NULL };
  static const char *const of_git[] = { "config", "config.worktree", "commondir", NULL };
  static const char *const of_hg[] = { "hgrc", "hgrc-not-shared", "sharedpath", NULL };
  return check_files (self, folder, anywhere, FALSE, error)
         && (!is_git || check_files (self, folder, of_git, adds_part, error))
         && (!is_named (self, folder, ".hg") || check_files (self, folder, of_hg, FALSE, error));
}

/* On a file system that ignores case, git finds a hook under any spelling. */
static gboolean
disarm_hook (const Check *self, const char *folder, const char *name, GError **error)
{
  g_autofree char *lower = g_ascii_strdown (name, -1);
  struct stat attr;
  if (dfs_git_classify (lower) != DFS_NAME_HOOK || !look (self->staged, folder, lower, &attr)
      || S_ISDIR (attr.st_mode) || (attr.st_mode & 0111) == 0)
    return TRUE;
  g_autofree char *path = g_build_filename (self->staged, folder, lower, NULL);
  g_autofree char *shown = show (self, folder, lower);
  if (S_ISLNK (attr.st_mode))
    g_ptr_array_add (self->notes,
                     g_strdup_printf ("Left out %s, a symlink with the name of a git hook", shown));
  return (S_ISLNK (attr.st_mode) ? unlink (path) : chmod (path, attr.st_mode & 0666)) == 0
         || dfs_fail_errno (error, errno, "Cannot switch off the git hook %s", shown);
}

static gboolean
check_folder (const Check *self, const char *folder, GQueue *pending, GError **error)
{
  g_autofree char *path = g_build_filename (self->staged, folder, NULL);
  g_autoptr (GDir) names = g_dir_open (path, 0, error);
  if (names == NULL || !check_repository (self, folder, error))
    return FALSE;
  for (const char *name; (name = g_dir_read_name (names)) != NULL;)
    {
      struct stat attr;
      if (!look (self->staged, folder, name, &attr))
        return dfs_fail_errno (error, errno, "Cannot check the copy in %s", self->staged);
      if (S_ISDIR (attr.st_mode))
        g_queue_push_head (pending, g_strconcat (folder, "/", name, NULL));
      else if (!disarm_hook (self, folder, name, error))
        return FALSE;
    }
  return TRUE;
}

static gboolean
check_tree (const Check *self, GError **error)
{
  GQueue pending = G_QUEUE_INIT;
  g_queue_push_head (&pending, g_strdup ("."));
  gboolean ok = TRUE;
  while (ok && !g_queue_is_empty (&pending))
    {
      g_autofree char *folder = g_queue_pop_head (&pending);
      ok = check_folder (self, folder, &pending, error);
    }
  g_queue_clear_full (&pending, g_free);
  return ok;
}

gboolean
dfs_git_check_copy (const char *staged, const char *destination, const char *name, GPtrArray *notes,
                    GError **error)
{
  g_autofree char *real = realpath (destination, NULL);
  if (real == NULL)
    return dfs_fail_errno (error, errno, "Cannot open %s", destination);
  const Check around = { staged, real, notes };
  struct stat attr;
  if (g_str_equal (name, ".") || !look (staged, name, NULL, &attr) || !S_ISDIR (attr.st_mode))
    return check_tree (&around, error);

  /* What lies beside the copied folder is the user's, so no path may lead there. */
  g_autofree char *staged_top = g_build_filename (staged, name, NULL);
  g_autofree char *top = g_build_filename (real, name, NULL);
  return check_repository (&around, ".", error)
         && check_tree (&(Check){ staged_top, top, notes }, error);
}
