#include "cli/project/filters.h"

#include <fcntl.h>

#include "base/config/files.h"
#include "base/report.h"

#define ATTRIBUTES_TREE "attributes"

enum
{
  SNIFFED_BYTES = 8000, /* as many as git reads to tell text from binary */
};

static gboolean
has_crlf (const char *place)
{
  char start[SNIFFED_BYTES];
  g_auto (DfsFd) fd = open (place, O_RDONLY | O_CLOEXEC);
  ssize_t size = fd >= 0 ? read (fd, start, sizeof start) : 0;
  return size > 0 && memchr (start, '\0', size) == NULL && memmem (start, size, "\r\n", 2) != NULL;
}

/* Returns: (transfer full): the set of those among @paths with an attribute that converts them */
static GHashTable *
find_converted (const DfsWork *work, GPtrArray *paths, GError **error)
{
  GString *list = g_string_new (NULL);
  for (guint i = 0; i < paths->len; i++)
    g_string_append_printf (list, "./%s%c", (char *) paths->pdata[i], '\0');
  DfsGitCall call = dfs_repository_call (work->repository, "read the attributes");
  g_autoptr (GBytes) input = call.input = g_string_free_to_bytes (list);
  g_autoptr (GPtrArray) fields = dfs_git_take_fields (dfs_git_run (
      &call,
      DFS_GIT_ARGV ("check-attr", "--stdin", "-z", "filter", "ident", "working-tree-encoding"),
      work->cancellable, error));
  if (fields == NULL)
    return NULL;
  GHashTable *converted = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i + 2 < fields->len; i += 3)
    if (!g_str_equal (fields->pdata[i + 2], "unspecified")
        && !g_str_equal (fields->pdata[i + 2], "unset"))
      g_hash_table_add (converted, g_strdup ((char *) fields->pdata[i] + strlen ("./")));
  return converted;
}

/* Copies the user's .gitattributes files on the way to @path. */
static gboolean
copy_attributes (const DfsWork *work, const char *path, GError **error)
{
  for (const char *name = path; name != NULL; name = strchr (name, '/'))
    {
      name += *name == '/';
      g_autofree char *file = g_strdup_printf ("%.*s.gitattributes", (int) (name - path), path);
      g_autofree char *source = g_build_filename (work->repository->work_tree, file, NULL);
      g_autofree char *copy = g_build_filename (ATTRIBUTES_TREE, file, NULL);
      g_autofree char *text = NULL;
      if (name != path && !g_hash_table_contains (work->manifest->files, file))
        continue;
      g_file_get_contents (source, &text, NULL, NULL);
      if (!dfs_scratch_write (work->scratch, copy, text ?: "", error))
        return FALSE;
    }
  return TRUE;
}

/* The filter runs in a tree that has only the user's attributes. Among the sandbox's files, one
 * such as "python -m strip" would load the sandbox's code. Among the user's, git-lfs would go by
 * the size of the user's file. */
static char *
filter_file (const DfsWork *work, const char *path, GError **error)
{
  if (!copy_attributes (work, path, error))
    return NULL;
  g_autofree char *tree = g_build_filename (work->scratch->path, ATTRIBUTES_TREE, NULL);
  g_autofree char *name = dfs_printable (path);
  g_autofree char *purpose = g_strdup_printf ("apply your filters to '%s'", name);
  DfsGitCall call = dfs_repository_call (work->repository, purpose);
  call.folder = call.work_tree = tree;
  call.object_dir = work->scratch->objects;
  call.input_file = g_hash_table_lookup (work->places, path);
  return dfs_git_take_text (dfs_git_run (
      &call,
      DFS_GIT_ARGV ("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", "--path", path),
      work->cancellable, error));
}

static gboolean
has_attributes (const DfsManifest *manifest)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, manifest->files);
  for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
    if (g_str_has_suffix (path, ".gitattributes"))
      return TRUE;
  return FALSE;
}

GHashTable *
dfs_filter_files (const DfsWork *work, GError **error)
{
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (work->places);
  for (guint i = paths->len; i-- > 0;)
    if (!g_hash_table_contains (work->inventory->files, paths->pdata[i]))
      g_ptr_array_remove_index_fast (paths, i);
  g_autoptr (GHashTable) converted = paths->len > 0 && has_attributes (work->manifest)
                                         ? find_converted (work, paths, error)
                                         : dfs_path_table_new ();
  if (converted == NULL)
    return NULL;
  g_autoptr (GHashTable) ids = dfs_path_table_new ();
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      if (!g_hash_table_contains (converted, path)
          && !has_crlf (g_hash_table_lookup (work->places, path)))
        continue;
      char *id = filter_file (work, path, error);
      if (id == NULL)
        return NULL;
      g_hash_table_insert (ids, g_strdup (path), id);
    }
  return g_steal_pointer (&ids);
}
