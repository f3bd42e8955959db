#include "cli/project/commit.h"

#include <errno.h>
#include <stdio.h>

#include "cli/project/filters.h"
#include "cli/project/survey.h"

enum
{
  BUFFER_BYTES = 64 << 10,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC (FILE, fclose)

static void
put_path (FILE *stream, const char *path)
{
  fputc ('"', stream);
  for (const guchar *c = (const guchar *) path; *c != '\0'; c++)
    if (g_ascii_isprint (*c) && *c != '"' && *c != '\\')
      fputc (*c, stream);
    else
      fprintf (stream, "\\%03o", *c);
  fputs ("\"\n", stream);
}

static gboolean
put_content (FILE *stream, const char *place)
{
  g_autoptr (FILE) content = fopen (place, "re");
  struct stat attr;
  if (content == NULL || fstat (fileno (content), &attr) != 0)
    return FALSE;
  fprintf (stream, "data %" G_GINT64_FORMAT "\n", (gint64) attr.st_size);
  char buffer[BUFFER_BYTES];
  while (!feof (content) && !ferror (content))
    fwrite (buffer, 1, fread (buffer, 1, sizeof buffer, content), stream);
  return !ferror (content);
}

/* A file that was pushed need not equal its blob, as with LFS or core.fileMode=false. So what has
 * not changed since the push keeps what the pushed commit has. */
static gboolean
put_file (FILE *stream, const DfsWork *work, const char *path, GHashTable *filtered)
{
  const DfsProjectFile *file = g_hash_table_lookup (work->inventory->files, path);
  const DfsProjectFile *pushed = g_hash_table_lookup (work->manifest->files, path);
  const DfsTreeItem *base = g_hash_table_lookup (work->base_items, path);
  const DfsTreeItem *head = g_hash_table_lookup (work->head_items, path);
  gboolean keeps_mode = base != NULL && pushed != NULL && pushed->mode == file->mode
                        && base->mode != DFS_MODE_SUBMODULE;
  guint mode = keeps_mode ? base->mode : file->mode;
  const char *id = base != NULL && dfs_work_is_unchanged (work, path)
                       ? base->id
                       : g_hash_table_lookup (filtered, path);
  if (id != NULL && head != NULL && head->mode == mode && g_str_equal (head->id, id))
    return TRUE;
  fprintf (stream, "M %o %s ", mode, id ?: "inline");
  put_path (stream, path);
  if (id == NULL && S_ISLNK (file->mode))
    fprintf (stream, "data %zu\n%s\n", strlen (file->target), file->target);
  else if (id == NULL)
    return put_content (stream, g_hash_table_lookup (work->places, path));
  return TRUE;
}

static void
put_deletions (FILE *stream, const DfsWork *work)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, work->head_items);
  for (gpointer path, item; g_hash_table_iter_next (&iter, &path, &item);)
    {
      /* As outside a sparse checkout. */
      gboolean was_never_sent = g_hash_table_contains (work->base_items, path)
                                && !g_hash_table_contains (work->manifest->files, path);
      if (((DfsTreeItem *) item)->mode == DFS_MODE_SUBMODULE || was_never_sent
          || g_hash_table_contains (work->inventory->files, path))
        continue;
      fputs ("D ", stream);
      put_path (stream, path);
    }
}

static void
note_change (DfsWork *work, const char *path)
{
  if (!dfs_work_is_unchanged (work, path))
    g_ptr_array_add (dfs_work_is_in_submodule (work, path) ? work->in_submodules : work->changed,
                     g_strdup (path));
}

/* A pushed file that the inventory lacks may only have been skipped, if it is not tracked. */
static void
note_deletions (DfsWork *work)
{
  g_autoptr (GPtrArray) pushed = dfs_path_table_sort (work->manifest->files);
  for (guint i = 0; i < pushed->len; i++)
    {
      const char *path = pushed->pdata[i];
      const DfsProjectFile *file = g_hash_table_lookup (work->manifest->files, path);
      if (file->role == DFS_FILE_OF_PROJECT && !g_hash_table_contains (work->inventory->files, path)
          && !dfs_survey_has_skipped (work->inventory, path))
        note_change (work, path);
    }
}

static gboolean
put_changes (FILE *stream, DfsWork *work, GHashTable *filtered)
{
  put_deletions (stream, work);
  note_deletions (work);
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (work->inventory->files);
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      if (!dfs_work_counts (work, path))
        continue;
      note_change (work, path);
      if (!dfs_work_is_in_submodule (work, path) && !put_file (stream, work, path, filtered))
        return FALSE;
    }
  return TRUE;
}

/* @joins: whether the pushed commit becomes a second parent */
static gboolean
write_stream (const char *path, DfsWork *work, gboolean joins, GError **error)
{
  g_autoptr (GHashTable) filtered = dfs_filter_files (work, error);
  if (filtered == NULL)
    return FALSE;
  g_autoptr (FILE) stream = fopen (path, "we");
  if (stream == NULL)
    return dfs_fail_errno (error, errno, "Cannot write %s", path);
  const DfsManifest *manifest = work->manifest;
  g_autofree char *label = dfs_label_sandbox (work->sandbox);
  g_autofree char *message = g_strdup_printf (
      joins ? "Join the new history of %s to the pushed one\n" : "Uncommitted work in %s\n", label);
  fprintf (stream, "commit refs/heads/work\nmark :1\ncommitter %s <%s> now\ndata %zu\n%sfrom %s\n",
           manifest->name, manifest->email, strlen (message), message, work->head);
  if (joins)
    fprintf (stream, "merge %s\n", manifest->base);
  gboolean written = put_changes (stream, work, filtered);
  fprintf (stream, "\nget-mark :1\nls :1 \"\"\nls %s \"\"\n", work->head);
  return (written && fflush (stream) == 0 && !ferror (stream))
         || dfs_fail_errno (error, errno, "Cannot write %s", path);
}

/* After "rm -rf .git; git init", the sandbox's history alone would not merge. */
static gboolean
is_unrelated (const DfsWork *work, gboolean *out_unrelated, GError **error)
{
  *out_unrelated = FALSE;
  if (g_str_equal (work->head, work->manifest->base))
    return TRUE;
  DfsGitCall call = dfs_scratch_call (work->scratch, "follow the sandbox's history");
  call.may_say_none = TRUE;
  g_autofree char *common = dfs_git_take_text (
      dfs_git_run (&call, DFS_GIT_ARGV ("merge-base", work->head, work->manifest->base),
                   work->cancellable, error));
  *out_unrelated = common != NULL && *common == '\0';
  return common != NULL;
}

gboolean
dfs_work_commit (DfsWork *work, GError **error)
{
  work->changed = g_ptr_array_new_with_free_func (g_free);
  work->in_submodules = g_ptr_array_new_with_free_func (g_free);
  g_autofree char *path = g_build_filename (work->scratch->path, "stream", NULL);
  gboolean joins;
  if (!is_unrelated (work, &joins, error) || !write_stream (path, work, joins, error))
    return FALSE;
  DfsGitCall call = dfs_scratch_call (work->scratch, "commit the sandbox's files");
  call.input_file = path;
  g_autofree char *output =
      dfs_git_take_text (dfs_git_run (&call,
                                      DFS_GIT_ARGV ("-c", "fastimport.unpackLimit=0", "fast-import",
                                                    "--quiet", "--date-format=now"),
                                      work->cancellable, error));
  if (output == NULL)
    return FALSE;
  /* The commit's id, and "040000 tree ID<tab>" for its tree and for its parent's. */
  g_auto (GStrv) words = g_strsplit_set (output, " \t\n", -1);
  if (g_strv_length (words) != 9)
    return dfs_fail (error, DFS_ERROR_PROTOCOL, "Use git 2.31 or later",
                     "The answer of git fast-import is not understood");
  work->tree = g_strdup (words[3]);
  work->tip = g_strdup (joins || !g_str_equal (words[3], words[7]) ? words[0] : work->head);
  return TRUE;
}
