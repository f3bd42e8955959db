#include "cli/diff/ignore.h"

#include <glib/gstdio.h>

#include "base/config/files.h"
#include "base/remove-tree.h"
#include "cli/diff/git.h"
#include "shell/write/change.h"

enum
{
  SHA256_BYTES = 32,
};

/* Within this file, a path is "." or starts with "./", from the top of the outermost work tree. */
struct DfsIgnoreRules
{
  char *scratch;
  char *tree;            /* in scratch: only the .gitignore files */
  char *root;            /* the side's */
  char *excludes_option; /* for git -c */
  const char *remedy;    /* nullable: for a failure of git */
  GCancellable *cancellable;
  GHashTable *work_trees; /* by their tops; the rules of one end where the next begins */
  GHashTable *tracked;    /* a set, with the folders on the way */
};

typedef struct
{
  char *top;
  char *git_dir;
  gboolean is_real; /* or else it stands for being outside a repository */
} WorkTree;

static void
work_tree_free (gpointer data)
{
  g_autofree WorkTree *self = data;
  g_free (self->top);
  g_free (self->git_dir);
}

static GHashTable *
new_set (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
}

static gboolean
is_safe (const char *path)
{
  return g_str_equal (path, ".")
         || (g_str_has_prefix (path, "./") && dfs_diff_path_is_safe (path + 2));
}

static gboolean
write_file (const char *folder, const char *name, GBytes *content, GError **error)
{
  g_autofree char *path = g_build_filename (folder, name, NULL);
  gsize size;
  const char *data = g_bytes_get_data (content, &size);
  return dfs_make_folder (folder, error)
         && g_file_set_contents_full (path, data ?: "", (gssize) size, G_FILE_SET_CONTENTS_NONE,
                                      0600, error);
}

/* @arguments: up to five, and %NULL. Returns: (transfer full): the set of paths that git prints */
static GHashTable *
ask_git (DfsIgnoreRules *self, const WorkTree *tree, const char *const arguments[5], GBytes *input,
         GError **error)
{
  g_autofree char *folder = g_build_filename (self->tree, tree->top, NULL);
  const DfsGitCall call = { folder,
                            self->scratch,
                            input,
                            .may_say_none = TRUE,
                            .purpose = "tell what is ignored",
                            .remedy = self->remedy,
                            .way_around = "use --no-ignore" };
  g_autoptr (GBytes) output = dfs_git_run (
      &call,
      DFS_GIT_ARGV ("--git-dir", tree->git_dir, "--work-tree=.", "-c",
                    tree->is_real ? self->excludes_option : "core.excludesFile=/dev/null",
                    arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]),
      self->cancellable, error);
  if (output == NULL)
    return NULL;
  GHashTable *paths = new_set ();
  gsize size;
  const char *path = g_bytes_get_data (output, &size);
  for (const char *end; size > 0 && (end = memchr (path, '\0', size)) != NULL;
       size -= end + 1 - path, path = end + 1)
    g_hash_table_add (
        paths, g_strconcat (tree->top, "/", path + (g_str_has_prefix (path, "./") ? 2 : 0), NULL));
  return paths;
}

/* Returns: (transfer full): the set of those among @paths that a rule matches, tracked or not */
static GHashTable *
match (DfsIgnoreRules *self, GPtrArray *paths, GError **error)
{
  g_autoptr (GHashTable) inputs =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_byte_array_unref);
  for (guint i = 0; i < paths->len; i++)
    {
      WorkTree *tree = dfs_path_lookup_above (self->work_trees, paths->pdata[i]);
      if (!g_hash_table_contains (inputs, tree))
        g_hash_table_insert (inputs, tree, g_byte_array_new ());
      /* After "./", git takes no name for a pathspec's magic. */
      g_autofree char *line =
          g_strconcat (".", (char *) paths->pdata[i] + strlen (tree->top), NULL);
      g_byte_array_append (g_hash_table_lookup (inputs, tree), (guint8 *) line, strlen (line) + 1);
    }

  g_autoptr (GHashTable) matched = new_set ();
  GHashTableIter trees;
  g_hash_table_iter_init (&trees, inputs);
  for (gpointer tree, value; g_hash_table_iter_next (&trees, &tree, &value);)
    {
      static const char *const arguments[5] = { "check-ignore", "--no-index", "--stdin", "-z" };
      const GByteArray *lines = value;
      g_autoptr (GBytes) input = g_bytes_new_static (lines->data, lines->len);
      g_autoptr (GHashTable) some = ask_git (self, tree, arguments, input, error);
      if (some == NULL)
        return NULL;
      GHashTableIter iter;
      g_hash_table_iter_init (&iter, some);
      for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
        g_hash_table_add (matched, g_strdup (path));
    }
  return g_steal_pointer (&matched);
}

/* Makes the folder @path in the scratch tree, where git looks to see that it is one. */
static gboolean
match_folder (DfsIgnoreRules *self, char *path, gboolean *out_matches, GError **error)
{
  g_autofree char *folder = g_build_filename (self->tree, path, NULL);
  if (!dfs_make_folder (folder, error))
    return FALSE;
  g_autoptr (GPtrArray) paths = g_ptr_array_new ();
  if (!g_str_equal (path, "."))
    g_ptr_array_add (paths, path);
  g_autoptr (GHashTable) matched = match (self, paths, error);
  *out_matches = matched != NULL && g_hash_table_size (matched) > 0;
  return matched != NULL;
}

static WorkTree *
add_work_tree (DfsIgnoreRules *self, const char *top, gboolean uses_sha256, GError **error)
{
  WorkTree *tree = g_new0 (WorkTree, 1);
  tree->top = g_strdup (top);
  tree->git_dir = g_strdup_printf ("%s/%u", self->scratch, g_hash_table_size (self->work_trees));
  g_hash_table_replace (self->work_trees, tree->top, tree);
  return dfs_git_make_repository (tree->git_dir, uses_sha256, error) ? tree : NULL;
}

/* An index does not name its hash, but it ends with its checksum, or with zeros in that place. */
static gboolean
ends_with_sha256 (GBytes *index)
{
  gsize size;
  const guint8 *data = g_bytes_get_data (index, &size);
  guint8 digest[SHA256_BYTES] = { 0 };
  gsize length = sizeof digest;
  if (size < length || memcmp (data + size - length, digest, length) == 0)
    return size >= length;
  g_autoptr (GChecksum) sum = g_checksum_new (G_CHECKSUM_SHA256);
  g_checksum_update (sum, data, (gssize) (size - length));
  g_checksum_get_digest (sum, digest, &length);
  return memcmp (data + size - length, digest, length) == 0;
}

static gboolean
read_index (DfsIgnoreRules *self, const WorkTree *tree, GError **error)
{
  static const char *const arguments[5] = { "ls-files", "-z" };
  g_autoptr (GHashTable) paths = ask_git (self, tree, arguments, NULL, error);
  if (paths == NULL)
    return FALSE;
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, paths);
  for (gpointer key; g_hash_table_iter_next (&iter, &key, NULL);)
    {
      g_autofree char *path = g_strndup (key, PATH_MAX);
      for (char *slash; (slash = strrchr (path, '/')) != NULL; *slash = '\0')
        if (!g_hash_table_add (self->tracked, g_strdup (path)))
          break;
    }
  return TRUE;
}

/* @found: a %DFS_FINDING_WORK_TREE, within an array that ends at @end */
static gboolean
add_repository (DfsIgnoreRules *self, DfsFinding **found, DfsFinding **end, GError **error)
{
  char *top = (*found)->name;
  gboolean is_ignored;
  if (!match_folder (self, top, &is_ignored, error))
    return FALSE;
  if ((is_ignored && !g_hash_table_contains (self->tracked, top))
      || g_hash_table_contains (self->work_trees, top))
    return TRUE;
  found++;
  gboolean has_index = found < end && (*found)->kind == DFS_FINDING_INDEX;
  WorkTree *tree =
      add_work_tree (self, top, has_index && ends_with_sha256 ((*found)->content), error);
  if (tree == NULL)
    return FALSE;
  tree->is_real = TRUE;
  for (; found < end && (*found)->kind == DFS_FINDING_INDEX; found++)
    if (g_regex_match_simple ("^(index|sharedindex\\.[0-9a-f]+)\\z", (*found)->name, G_REGEX_RAW, 0)
        && !write_file (tree->git_dir, (*found)->name, (*found)->content, error))
      return FALSE;
  g_autofree char *info = g_build_filename (tree->git_dir, "info", NULL);
  return (found == end || (*found)->kind != DFS_FINDING_EXCLUDE
          || write_file (info, "exclude", (*found)->content, error))
         && (!has_index || read_index (self, tree, error));
}

static int
compare_tops (gconstpointer a, gconstpointer b)
{
  return strcmp ((**(DfsFinding * *const *) a)->name, (**(DfsFinding * *const *) b)->name);
}

/* A side that its enclosing repository ignores counts as outside one. */
static gboolean
settle_root (DfsIgnoreRules *self, GError **error)
{
  gboolean is_ignored;
  return (g_hash_table_contains (self->work_trees, ".")
          || add_work_tree (self, ".", FALSE, error) != NULL)
         && match_folder (self, self->root, &is_ignored, error)
         && (!is_ignored || add_work_tree (self, self->root, FALSE, error) != NULL);
}

static gboolean
load (DfsIgnoreRules *self, GPtrArray *findings, GError **error)
{
  DfsFinding **end = (DfsFinding **) findings->pdata + findings->len;
  g_autoptr (GPtrArray) repositories = g_ptr_array_new ();
  for (DfsFinding **found = (DfsFinding **) findings->pdata; found < end; found++)
    {
      if (!is_safe ((*found)->name))
        continue;
      if ((*found)->kind == DFS_FINDING_WORK_TREE)
        g_ptr_array_add (repositories, found);
      g_autofree char *folder = g_build_filename (self->tree, (*found)->name, NULL);
      if ((*found)->kind == DFS_FINDING_GITIGNORE
          && !write_file (folder, ".gitignore", (*found)->content, error))
        return FALSE;
    }
  g_ptr_array_sort (repositories, compare_tops);
  guint i = 0;
  if (repositories->len > 0 && g_str_equal ((*(DfsFinding **) repositories->pdata[0])->name, ".")
      && !add_repository (self, repositories->pdata[i++], end, error))
    return FALSE;
  if (!settle_root (self, error))
    return FALSE;
  for (; i < repositories->len; i++)
    if (!add_repository (self, repositories->pdata[i], end, error))
      return FALSE;
  return TRUE;
}

gboolean
dfs_ignore_rules_exist (GPtrArray *findings)
{
  for (guint i = 0; i < findings->len; i++)
    {
      const DfsFinding *finding = findings->pdata[i];
      if (finding->kind == DFS_FINDING_GITIGNORE || finding->kind == DFS_FINDING_WORK_TREE)
        return TRUE;
    }
  return FALSE;
}

static DfsIgnoreRules *
new_rules (GPtrArray *findings, const char *prefix, const char *excludes_file, const char *remedy,
           GCancellable *cancellable, GError **error)
{
  g_autofree char *scratch = g_dir_make_tmp ("differently-diff-XXXXXX", error);
  if (scratch == NULL)
    return NULL;
  g_autoptr (DfsIgnoreRules) self = g_new0 (DfsIgnoreRules, 1);
  self->scratch = g_canonicalize_filename (scratch, NULL);
  self->tree = g_build_filename (self->scratch, "tree", NULL);
  self->root = g_strconcat ("./", prefix, NULL);
  self->root[strlen (self->root) - 1] = '\0';
  self->excludes_option = g_strconcat ("core.excludesFile=", excludes_file ?: "/dev/null", NULL);
  self->remedy = remedy;
  self->cancellable = cancellable;
  self->work_trees = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, work_tree_free);
  self->tracked = new_set ();
  return load (self, findings, error) ? g_steal_pointer (&self) : NULL;
}

DfsIgnoreRules *
dfs_ignore_rules_new (GPtrArray *findings, const char *prefix, const char *excludes_file,
                      GCancellable *cancellable, GError **error)
{
  return new_rules (findings, prefix, excludes_file, "Repair the repository, or use --no-ignore",
                    cancellable, error);
}

DfsIgnoreRules *
dfs_ignore_rules_new_from_texts (GHashTable *gitignores, const char *excludes,
                                 GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) findings = dfs_findings_new ();
  dfs_findings_add (findings, DFS_FINDING_WORK_TREE, ".", "");
  dfs_findings_add (findings, DFS_FINDING_EXCLUDE, "", excludes);
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, gitignores);
  for (gpointer path, text; g_hash_table_iter_next (&iter, &path, &text);)
    {
      g_autofree char *folder = g_strconcat ("./", path, NULL);
      *strrchr (folder, '/') = '\0';
      dfs_findings_add (findings, DFS_FINDING_GITIGNORE, folder, text);
    }
  return new_rules (findings, "", NULL, NULL, cancellable, error);
}

void
dfs_ignore_rules_free (DfsIgnoreRules *self)
{
  dfs_remove_tree (self->scratch);
  g_hash_table_unref (self->work_trees);
  g_hash_table_unref (self->tracked);
  g_free (self->scratch);
  g_free (self->tree);
  g_free (self->root);
  g_free (self->excludes_option);
  g_free (self);
}

GHashTable *
dfs_ignore_rules_select (DfsIgnoreRules *self, GPtrArray *paths, GError **error)
{
  g_autoptr (GPtrArray) untracked = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *path = g_strconcat (self->root, "/", paths->pdata[i], NULL);
      if (g_str_has_suffix (path, "/"))
        {
          g_autofree char *folder = g_build_filename (self->tree, path, NULL);
          dfs_make_folder (folder, NULL);
          path[strlen (path) - 1] = '\0';
        }
      if (!g_hash_table_contains (self->tracked, path))
        g_ptr_array_add (untracked, g_steal_pointer (&path));
    }
  g_autoptr (GHashTable) matched = match (self, untracked, error);
  if (matched == NULL)
    return NULL;
  GHashTable *ignored = new_set ();
  for (guint i = 0; i < untracked->len; i++)
    if (g_hash_table_contains (matched, untracked->pdata[i]))
      g_hash_table_add (ignored, g_strdup ((char *) untracked->pdata[i] + strlen (self->root) + 1));
  return ignored;
}

GPtrArray *
dfs_ignore_rules_select_folders (DfsIgnoreRules *self, GPtrArray *findings, GError **error)
{
  g_autoptr (GPtrArray) folders = g_ptr_array_new ();
  g_autoptr (GPtrArray) made = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < findings->len; i++)
    {
      const DfsFinding *finding = findings->pdata[i];
      if (finding->kind != DFS_FINDING_FOLDER || !is_safe (finding->name)
          || g_str_equal (finding->name, "."))
        continue;
      g_autofree char *folder = g_build_filename (self->tree, self->root, finding->name, NULL);
      if (g_mkdir (folder, 0700) == 0)
        g_ptr_array_add (made, g_strdup (folder));
      if (g_file_test (folder, G_FILE_TEST_IS_DIR))
        g_ptr_array_add (folders, finding->name + 2);
    }
  g_autoptr (GHashTable) ignored = dfs_ignore_rules_select (self, folders, error);
  /* The other side may have a file of such a name. */
  for (guint i = made->len; i-- > 0;)
    g_rmdir (made->pdata[i]);
  if (ignored == NULL)
    return NULL;
  GPtrArray *topmost = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < folders->len; i++)
    if (g_hash_table_contains (ignored, folders->pdata[i])
        && dfs_path_lookup_above (ignored, folders->pdata[i]) == NULL)
      g_ptr_array_add (topmost, g_strdup (folders->pdata[i]));
  return topmost;
}
