#include "cli/diff/side.h"

#include "base/report.h"
#include "cli/transfer/transfer.h"
#include "shell/write/change.h"

#include "cli/diff/tree.sh.h"
#include "cli/transfer/carry.sh.h"

enum
{
  SUM_DIGITS = 32,
  MAX_REPLY_BYTES = 512 << 20,
  MAX_NAMES_BYTES = 16 << 10, /* in one request */
};

static GBytes *
run_here (const char *root, const char *functions, const char *body, GCancellable *cancellable,
          GError **error)
{
  g_autofree char *text = g_strconcat ("export LC_ALL=C; dfs_root=$1\n", functions, "{ ", body,
                                       "\n} </dev/null\n", NULL);
  g_autoptr (GBytes) script = g_bytes_new_static (text, strlen (text));
  g_autoptr (GSubprocess) shell =
      g_subprocess_new (G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE, error,
                        "/bin/sh", "-s", root, NULL);
  GBytes *output = NULL;
  return shell != NULL
                 && g_subprocess_communicate (shell, script, cancellable, &output, NULL, error)
             ? output
             : NULL;
}

GBytes *
dfs_diff_side_run (DfsDiffSide *self, const char *script, const char *body,
                   GCancellable *cancellable, GError **error)
{
  if (self->sandbox == NULL)
    return run_here (self->folder.path, script, body, cancellable, error);
  DfsRemote *remote = dfs_sandbox_get_remote (self->sandbox);
  g_autoptr (DfsProbe) probe = dfs_sandbox_wait_ready (self->sandbox, cancellable, error)
                                   ? dfs_remote_probe (remote, cancellable, error)
                                   : NULL;
  DfsCall call = { .script = script, .body = body, .compress = TRUE, .max_size = MAX_REPLY_BYTES };
  return probe != NULL ? dfs_remote_call (remote, probe, &call, cancellable, error) : NULL;
}

static void
entry_free (gpointer data)
{
  g_autofree DfsDiffEntry *self = data;
  g_free (self->sum);
  g_bytes_unref (self->content);
}

/* @found: as find prints it. Returns %NULL for a bad one. */
static DfsDiffEntry *
add_entry (DfsDiffSide *self, const char *found, mode_t mode)
{
  if (!g_str_has_prefix (found, "./") || !dfs_diff_path_is_safe (found + 2))
    return NULL;
  DfsDiffEntry *entry = g_new0 (DfsDiffEntry, 1);
  entry->mode = mode;
  g_hash_table_replace (self->entries, g_strdup (found + 2), entry);
  return entry;
}

static gboolean
add_file (DfsDiffSide *self, const char *record, gsize path_offset)
{
  DfsDiffEntry *entry =
      strlen (record) > path_offset ? add_entry (self, record + path_offset, S_IFREG | 0644) : NULL;
  if (entry != NULL)
    entry->sum = g_strndup (record, SUM_DIGITS);
  return entry != NULL;
}

static gboolean
add_lines (DfsDiffSide *self, const char *text)
{
  for (const char *end; (end = strchr (text, '\n')) != NULL; text = end + 1)
    {
      g_autofree char *line = g_strndup (text, end - text);
      if (!add_file (self, line, SUM_DIGITS + 2))
        return FALSE;
    }
  return *text == '\0';
}

static gboolean
take_record (DfsDiffSide *self, const char *record, const char *before)
{
  const char *text = record + 1;
  DfsDiffEntry *entry;
  switch (*record)
    {
    case 'P':
      return add_lines (self, text);
    case 'F':
      return add_file (self, text, SUM_DIGITS);
    case 'X':
      entry = g_str_has_prefix (text, "./") ? g_hash_table_lookup (self->entries, text + 2) : NULL;
      if (entry != NULL && S_ISREG (entry->mode))
        entry->mode = S_IFREG | 0755;
      return TRUE;
    case 'T':
      entry = *before == 'L' ? add_entry (self, before + 1, S_IFLNK) : NULL;
      if (entry != NULL)
        entry->content = g_bytes_new (text, strlen (text));
      return entry != NULL;
    default:
      return *record == 'L';
    }
}

/* A patch would write such a path through the link. */
static gboolean
has_path_below_an_entry (DfsDiffSide *self)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->entries);
  for (gpointer key; g_hash_table_iter_next (&iter, &key, NULL);)
    if (dfs_path_lookup_above (self->entries, key) != NULL)
      return TRUE;
  return FALSE;
}

static gboolean
parse (DfsDiffSide *self, GBytes *reply, GError **error)
{
  gsize size;
  const char *record = g_bytes_get_data (reply, &size);
  const char *before = "";
  for (const char *end; size > 0 && (end = memchr (record, '\0', size)) != NULL;
       size -= end + 1 - record, record = end + 1)
    {
      if (*record == 'E' && record[1] != '\0')
        {
          g_autofree char *complaint = dfs_printable (record + 1);
          return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                           "Make it readable, or leave it out with --exclude",
                           "Cannot read all of %s: %s", self->label, complaint);
        }
      if (*record == 'E' && !has_path_below_an_entry (self))
        return TRUE;
      if (!take_record (self, record, before))
        break;
      before = record;
    }
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that its find and md5sum are the real ones",
                   "%s gave a list of files that no folder can have", self->label);
}

static void
append_exclusion (GString *body, const char *glob)
{
  g_autofree char *bare = g_strdup (glob + (g_str_has_prefix (glob, "./") ? 2 : *glob == '/'));
  if (g_str_has_suffix (bare, "/"))
    bare[strlen (bare) - 1] = '\0';
  gboolean is_path = strchr (bare, '/') != NULL || *glob == '/' || g_str_has_prefix (glob, "./");
  g_autofree char *pattern = g_strconcat (is_path ? "./" : "", bare, NULL);
  g_string_append (body, is_path ? " -o -path" : " -o -name");
  dfs_shell_append (body, pattern);
}

static gsize
room_for_names (DfsDiffSide *self)
{
  if (self->sandbox == NULL)
    return MAX_NAMES_BYTES;
  gsize room = dfs_remote_body_room (dfs_sandbox_get_remote (self->sandbox), tree_sh) / 2;
  return MIN (room, MAX_NAMES_BYTES);
}

gboolean
dfs_diff_side_describe (DfsDiffSide *self, char **excludes, GPtrArray *needless,
                        GCancellable *cancellable, GError **error)
{
  self->entries = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, entry_free);
  g_autoptr (GString) body = g_string_new ("dfs_describe -iname .git -o -name '.differently~*'");
  for (; excludes != NULL && *excludes != NULL; excludes++)
    append_exclusion (body, *excludes);
  for (guint i = 0; needless != NULL && i < needless->len; i++)
    {
      g_autofree char *path = g_strconcat ("./", needless->pdata[i], NULL);
      if (strpbrk (path, "*?[\\") != NULL || body->len + strlen (path) > room_for_names (self))
        continue;
      g_string_append (body, " -o -type d -path");
      dfs_shell_append (body, path);
    }
  g_autoptr (GBytes) reply = dfs_diff_side_run (self, tree_sh, body->str, cancellable, error);
  return reply != NULL && parse (self, reply, error);
}

/* Returns: (nullable): the file at @path, if it still lacks its content */
static DfsDiffEntry *
find_unfetched (DfsDiffSide *self, const char *path)
{
  DfsDiffEntry *entry = g_hash_table_lookup (self->entries, path);
  return entry != NULL && entry->content == NULL ? entry : NULL;
}

static gboolean
take_content (const DfsTreeEntry *sent, DfsTreeReader *reader, gpointer data, GError **error)
{
  DfsDiffSide *self = data;
  DfsDiffEntry *entry = find_unfetched (self, sent->path);
  if (entry != NULL && sent->kind == DFS_ENTRY_FILE)
    return (entry->content = dfs_tree_reader_load (reader, MAX_REPLY_BYTES, error)) != NULL;
  const DfsDiffEntry *same =
      sent->kind == DFS_ENTRY_HARD_LINK ? g_hash_table_lookup (self->entries, sent->target) : NULL;
  if (entry != NULL && same != NULL && same->content != NULL)
    entry->content = g_bytes_ref (same->content);
  return TRUE;
}

static gboolean
fetch_from_sandbox (DfsDiffSide *self, GPtrArray *paths, GCancellable *cancellable, GError **error)
{
  GString *list = g_string_new (NULL);
  for (guint i = 0; i < paths->len; i++)
    if (find_unfetched (self, paths->pdata[i]) != NULL)
      g_string_append_printf (list, "./%s%c", (char *) paths->pdata[i], '\0');
  g_autoptr (GBytes) input = g_string_free_to_bytes (list);
  g_auto (DfsTransfer) transfer = {
    .script = carry_sh,
    .argv = (const char *[]){ "dfs_tolerate_missing", "dfs_send_paths", NULL },
    .input = input,
    .receive = take_content,
    .data = self,
    .repeatable = TRUE,
  };
  return g_bytes_get_size (input) == 0
         || dfs_transfer_run (&transfer, self->sandbox, cancellable, error);
}

static GBytes *
load_from_folder (DfsDiffSide *self, const char *path)
{
  g_autofree char *file = g_build_filename (self->folder.path, path, NULL);
  char *text;
  gsize size;
  return g_file_get_contents (file, &text, &size, NULL) ? g_bytes_new_take (text, size) : NULL;
}

gboolean
dfs_diff_side_fetch (DfsDiffSide *self, GPtrArray *paths, GCancellable *cancellable, GError **error)
{
  if (self->sandbox != NULL && !fetch_from_sandbox (self, paths, cancellable, error))
    return FALSE;
  for (guint i = 0; i < paths->len; i++)
    {
      DfsDiffEntry *entry = find_unfetched (self, paths->pdata[i]);
      if (entry != NULL && self->sandbox == NULL)
        entry->content = load_from_folder (self, paths->pdata[i]);
      if (entry != NULL && entry->content == NULL)
        {
          g_autofree char *path = dfs_printable (paths->pdata[i]);
          return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                           "Try again, or leave it out with --exclude",
                           "%s went from %s while it was compared", path, self->label);
        }
    }
  return !g_cancellable_set_error_if_cancelled (cancellable, error);
}
