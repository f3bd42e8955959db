#include "cli/project/guard.h"

#include "base/report.h"
#include "cli/diff/repositories.h"
#include "shell/write/change.h"

#define RAW_OPTIONS "--raw", "-z", "--no-renames"

/* What the commits do that the pushed one has not. */
typedef struct
{
  GHashTable *written; /* each path to whether it is a symlink in any commit */
  GHashTable *deleted; /* a set */
} Changes;

static void
changes_clear (Changes *self)
{
  g_clear_pointer (&self->written, g_hash_table_unref);
  g_clear_pointer (&self->deleted, g_hash_table_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Changes, changes_clear)

/* @input: (nullable): lines for diff-tree --stdin */
static gboolean
read_changes (Changes *self, const DfsWork *work, const char *const *argv, GBytes *input,
              GError **error)
{
  DfsGitCall call = dfs_scratch_call (work->scratch, "compare the sandbox's commits");
  call.input = input;
  call.limits_time_and_output = TRUE;
  g_autoptr (GPtrArray) fields =
      dfs_git_take_fields (dfs_git_run (&call, argv, work->cancellable, error));
  self->written = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self->deleted = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; fields != NULL && i + 1 < fields->len; i += 2)
    {
      /* ":MODE MODE ID ID STATUS", and then the path */
      g_auto (GStrv) words = g_strsplit (fields->pdata[i], " ", 5);
      const char *path = fields->pdata[i + 1];
      guint mode = g_ascii_strtoull (words[1], NULL, 8);
      const DfsTreeItem *base = g_hash_table_lookup (work->base_items, path);
      if (mode == 0 && base != NULL)
        g_hash_table_add (self->deleted, g_strdup (path));
      else if (mode != 0
               && (base == NULL || base->mode != mode || !g_str_equal (base->id, words[3])))
        g_hash_table_replace (
            self->written, g_strdup (path),
            GINT_TO_POINTER (S_ISLNK (mode) || g_hash_table_lookup (self->written, path)));
    }
  return fields != NULL;
}

/* Each new commit is compared with its parents. The result, and any other commit that the history
 * starts from, is compared with the pushed one. */
static GBytes *
list_comparisons (const DfsWork *work, GError **error)
{
  const char *base = work->manifest->base;
  DfsGitCall call = dfs_scratch_call (work->scratch, "follow the sandbox's history");
  call.limits_time_and_output = TRUE;
  g_autofree char *commits =
      g_str_equal (work->head, base)
          ? g_strdup ("")
          : dfs_git_take_text (
              dfs_git_run (&call, DFS_GIT_ARGV ("rev-list", "--boundary", work->tip, "--not", base),
                           work->cancellable, error));
  if (commits == NULL)
    return NULL;
  GString *lines = g_string_new (NULL);
  g_auto (GStrv) ids = g_strsplit (commits, "\n", -1);
  for (char **id = ids; *id != NULL; id++)
    if (**id != '-')
      g_string_append_printf (lines, "%s\n", *id);
    else if (!g_str_equal (*id + 1, base))
      g_string_append_printf (lines, "%s %s\n", *id + 1, base);
  g_string_append_printf (lines, "%s %s\n", work->tip, base);
  return g_string_free_to_bytes (lines);
}

static const char *
get_name (const char *path)
{
  const char *slash = strrchr (path, '/');
  return slash != NULL ? slash + 1 : path;
}

/* The work tree may be on another branch by now, so the pushed commit's folders count too. */
static void
add_pushed_parts (GPtrArray *findings, const char *root, GHashTable *paths, DfsFindingKind kind)
{
  static const char *const parts[] = { "HEAD", "objects", "refs", "commondir" };
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, paths);
  for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
    for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
      if (g_ascii_strcasecmp (get_name (path), parts[i]) == 0)
        {
          g_autofree char *place = g_build_filename (root, path, NULL);
          dfs_findings_add (findings, kind, place, "");
        }
}

static GPtrArray *
find_repositories (const DfsWork *work, GError **error)
{
  char *root = work->repository->work_tree;
  DfsDiffSide side = { .label = root, .folder.path = root };
  GPtrArray *findings =
      dfs_diff_survey (&side, DFS_SURVEY_REPOSITORIES, "", work->cancellable, error);
  if (findings == NULL)
    return NULL;
  g_autoptr (GHashTable) folders = dfs_path_table_get_folders (work->base_items);
  add_pushed_parts (findings, root, work->base_items, DFS_FINDING_GIT_FILE);
  add_pushed_parts (findings, root, folders, DFS_FINDING_GIT_FOLDER);
  return findings;
}

static gboolean
check_repositories (const DfsWork *work, const Changes *changes, DfsCarrier carrier, GError **error)
{
  if (dfs_sandbox_trusts_git (work->sandbox)
      || g_hash_table_size (changes->written) + g_hash_table_size (changes->deleted) == 0)
    return TRUE;
  g_autoptr (GPtrArray) findings = find_repositories (work, error);
  if (findings == NULL)
    return FALSE;
  /* git writes through no symlink of a commit. So symlinks come last, the deepest first, and their
   * targets do not matter: one that a repository uses is refused whatever it leads to. */
  g_autoptr (GBytes) no_target = g_bytes_new_static ("", 0);
  DfsDiffEntry file = { .mode = S_IFREG }, link = { .mode = S_IFLNK, .content = no_target };
  g_autoptr (GHashTable) after = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (changes->deleted);
  g_autoptr (GPtrArray) links = g_ptr_array_new ();
  g_autoptr (GPtrArray) written = dfs_path_table_sort (changes->written);
  for (guint i = 0; i < written->len; i++)
    {
      gboolean is_link = g_hash_table_lookup (changes->written, written->pdata[i]) != NULL;
      g_hash_table_insert (after, written->pdata[i], is_link ? &link : &file);
      g_ptr_array_add (is_link ? links : paths, written->pdata[i]);
    }
  for (guint i = links->len; i-- > 0;)
    g_ptr_array_add (paths, links->pdata[i]);
  return dfs_diff_check_repositories (findings, paths, after, carrier, error);
}

/* Returns: (transfer full) (nullable): what a checkout of @path would replace in the work tree */
static char *
find_occupant (const char *root, const char *path)
{
  for (const char *end = path;; end++)
    {
      end = strchrnul (end, '/');
      g_autofree char *start = g_strndup (path, end - path);
      g_autofree char *place = g_build_filename (root, start, NULL);
      struct stat attr;
      if (lstat (place, &attr) != 0)
        return NULL;
      if (*end == '\0' || !S_ISDIR (attr.st_mode))
        return g_steal_pointer (&start);
    }
}

/* Returns: (transfer full): the set of ignored files, and of folders that are ignored whole */
static GHashTable *
list_ignored (const DfsWork *work, GError **error)
{
  const DfsGitCall call = dfs_repository_call (work->repository, "list the ignored files");
  g_autoptr (GPtrArray) paths = dfs_git_take_fields (dfs_git_run (
      &call,
      DFS_GIT_ARGV ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
      work->cancellable, error));
  if (paths == NULL)
    return NULL;
  GHashTable *ignored = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < paths->len; i++)
    g_hash_table_add (ignored, g_canonicalize_filename (paths->pdata[i], "/"));
  return ignored;
}

static gboolean
check_ignored (const DfsWork *work, const Changes *changes, GError **error)
{
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (changes->written);
  g_autoptr (GHashTable) ignored = NULL;
  g_autoptr (GHashTable) holders = NULL;
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *occupant = find_occupant (work->repository->work_tree, paths->pdata[i]);
      if (occupant == NULL)
        continue;
      if (ignored == NULL && (ignored = list_ignored (work, error)) == NULL)
        return FALSE;
      if (holders == NULL)
        holders = dfs_path_table_get_folders (ignored);
      g_autofree char *key = g_strconcat ("/", occupant, NULL);
      if (!g_hash_table_contains (ignored, key) && !g_hash_table_contains (holders, key)
          && dfs_path_lookup_above (ignored, key) == NULL)
        continue;
      g_autofree char *added = dfs_printable (paths->pdata[i]);
      g_autofree char *yours = dfs_printable (occupant);
      return dfs_fail (error, DFS_ERROR_UNTRUSTED,
                       "Take it out of the sandbox's files and commits, or move yours away",
                       "The branch would add '%s', and a merge would overwrite your ignored %s'%s' "
                       "without a word",
                       added, g_hash_table_contains (holders, key) ? "files in " : "", yours);
    }
  return TRUE;
}

gboolean
dfs_guard_branch (const DfsWork *work, GError **error)
{
  if (g_str_equal (work->tip, work->manifest->base))
    return TRUE;
  g_autoptr (GBytes) comparisons = list_comparisons (work, error);
  g_auto (Changes) changes = { 0 };
  return comparisons != NULL
         && read_changes (&changes, work,
                          DFS_GIT_ARGV ("diff-tree", "--stdin", "--no-commit-id", "-r", "-m",
                                        "--root", RAW_OPTIONS),
                          comparisons, error)
         && check_repositories (work, &changes, DFS_CARRIER_BRANCH, error)
         && check_ignored (work, &changes, error);
}

GStrv
dfs_work_diff_argv (const DfsWork *work, const char *const *options, char **pathspecs)
{
  g_autoptr (GStrvBuilder) words = g_strv_builder_new ();
  g_strv_builder_add_many (words, "git", "diff-tree", "-r", NULL);
  g_strv_builder_addv (words, (const char **) options);
  g_strv_builder_add_many (words, work->manifest->base, work->tip, "--", NULL);
  if (pathspecs != NULL)
    g_strv_builder_addv (words, (const char **) pathspecs);
  return g_strv_builder_end (words);
}

gboolean
dfs_guard_patch (const DfsWork *work, char **pathspecs, GError **error)
{
  g_auto (GStrv) argv =
      dfs_work_diff_argv (work, (const char *const[]){ RAW_OPTIONS, NULL }, pathspecs);
  g_auto (Changes) changes = { 0 };
  return read_changes (&changes, work, (const char *const *) argv, NULL, error)
         && check_repositories (work, &changes, DFS_CARRIER_PATCH, error);
}
