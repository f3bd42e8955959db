#include "cache/guard.h"

#include <fcntl.h>

#include "base/json.h"
#include "base/report.h"
#include "cache/git/allow-list.h"
#include "cache/git/names.h"
#include "gate/record.h"

#define REMEDY "Run git in the sandbox, or, if you trust the sandbox, write 'trust-git' to its ctl"

static gboolean
is_trusted (DfsNode *node)
{
  DfsGate *gate = dfs_cache_of (node)->source.gate;
  g_autofree char *id = dfs_gate_dup_id (gate);
  g_autoptr (json_object) trusted = dfs_member_load (
      dfs_gate_get_provider (gate), dfs_gate_get_name (gate), id, DFS_MEMBER_TRUST_GIT);
  return json_object_get_boolean (trusted);
}

/* Returns %TRUE if the user has lifted the guard. */
static gboolean
refuse (DfsNode *node, const DfsName *name, const char *reason, GError **error)
{
  if (is_trusted (node))
    return TRUE;
  g_autofree char *path = dfs_dir_path (name->dir, name->name);
  g_autoptr (GError) failure = NULL;
  dfs_fail (&failure, DFS_ERROR_UNTRUSTED, REMEDY, "%s is kept from programs on this machine: %s",
            path ?: name->name, reason);
  dfs_report (node->tree->options.pool, node->tree->options.name, failure);
  return dfs_propagate (error, &failure);
}

/* The caller may have come by the name that has gone. ESTALE makes the kernel look it up again. */
static gboolean
check_names_unchanged (DfsNode *node, GError **error)
{
  gboolean changed = node->lost_git_name || node->lost;
  node->lost_git_name = FALSE;
  return !changed || dfs_fail_errno (error, ESTALE, "Using a name that has gone");
}

gboolean
dfs_guard_check_execute (DfsNode *node, gboolean is_exec, DfsCallFlags call, GError **error)
{
  if (node->tree->git_dirs == NULL || !S_ISREG (node->mode))
    return TRUE;
  if (!check_names_unchanged (node, error))
    return FALSE;
  for (GSList *link = node->names; link != NULL; link = link->next)
    {
      const DfsName *name = link->data;
      if ((call & DFS_CALL_THROUGH_HOOK_LINK) == 0
          && dfs_git_classify (name->name) != DFS_NAME_HOOK)
        continue;
      return is_exec ? refuse (node, name, "it was to be run under the name of a git hook", error)
                     : is_trusted (node) || dfs_fail_errno (error, EACCES, "Running a git hook");
    }
  return TRUE;
}

static gboolean
has_name (DfsNode *dir, const char *text)
{
  return dir->names != NULL && g_str_equal (((DfsName *) dir->names->data)->name, text);
}

/* A folder that the user has renamed is not in the set under its new path. */
static gboolean
is_git_dir (DfsNode *dir)
{
  if (has_name (dir, ".git") || dfs_dir_find (dir, "HEAD") != NULL
      || dfs_dir_find (dir, "objects") != NULL || dfs_dir_find (dir, "refs") != NULL)
    return TRUE;
  g_autofree char *path = dfs_node_path (dir);
  return path == NULL || dfs_git_dirs_contains (dir->tree->git_dirs, path);
}

/* Returns %DFS_NAME_ORDINARY unless a file with that name, in that folder, is to be judged. Notes
 * where git has been. */
static DfsGitName
visit (const DfsName *name)
{
  DfsGitName kind = dfs_git_classify (name->name);
  g_autofree char *folder = kind == DFS_NAME_HEAD ? dfs_node_path (name->dir) : NULL;
  if (folder != NULL)
    dfs_git_dirs_add_visited (name->dir->tree->git_dirs, folder, G_MAXSIZE);
  switch (kind)
    {
    case DFS_NAME_DOT_GIT:
      return kind;
    case DFS_NAME_GIT_CONFIG:
    case DFS_NAME_COMMONDIR:
      return is_git_dir (name->dir) ? kind : DFS_NAME_ORDINARY;
    case DFS_NAME_HG_CONFIG:
    case DFS_NAME_HG_SHAREDPATH:
      return has_name (name->dir, ".hg") ? kind : DFS_NAME_ORDINARY;
    default:
      return DFS_NAME_ORDINARY;
    }
}

/* Returns: (transfer container): those of @settings that are not on the allow-list */
static GPtrArray *
select_unlisted (const DfsGitPlace *place, GArray *settings, gboolean is_hg)
{
  GPtrArray *unlisted = g_ptr_array_new ();
  for (guint i = 0; i < settings->len; i++)
    {
      DfsSetting *setting = &g_array_index (settings, DfsSetting, i);
      if (!(is_hg ? dfs_hg_allows : dfs_git_allows) (place, setting))
        g_ptr_array_add (unlisted, setting);
    }
  return unlisted;
}

static GArray *
parse (gboolean is_hg, const char *text, gsize size, guint *out_line)
{
  return (is_hg ? dfs_settings_parse_hg : dfs_settings_parse_git) (text, size, out_line);
}

/* Each of these returns why the file is refused, or %NULL. */

static char *
judge_settings (const DfsName *name, const DfsGitPlace *place, gboolean is_hg, const char *text,
                gsize size)
{
  guint line;
  g_autoptr (GArray) settings = parse (is_hg, text, size, &line);
  if (settings == NULL)
    return g_strdup_printf ("its line %u is not understood as a setting", line);
  g_autoptr (GPtrArray) unlisted = select_unlisted (place, settings, is_hg);
  g_autofree char *path = g_strconcat (place->folder, "/", name->name, NULL);
  const DfsSetting *found =
      dfs_approvals_find_missing (dfs_cache_of (name->dir)->approvals, path, unlisted);
  return found != NULL ? g_strdup_printf ("it sets %.200s, which is not known to be harmless there",
                                          found->key)
                       : NULL;
}

static char *
judge_pointer (DfsTree *tree, const DfsGitPlace *place, DfsGitName kind, const char *text,
               gsize size)
{
  g_autofree char *path = NULL;
  if (!dfs_git_follow_pointer (place, kind, text, size, &path))
    return g_strdup ("it can lead git out of files/");
  if (path == NULL)
    return NULL;
  gsize shared = 0;
  while (path[shared] != '\0' && path[shared] == place->folder[shared])
    shared++;
  dfs_git_dirs_add_visited (tree->git_dirs, place->folder, G_MAXSIZE);
  dfs_git_dirs_add_visited (tree->git_dirs, path, shared);
  return NULL;
}

static char *
judge (const DfsName *name, DfsGitName kind, GBytes *content)
{
  gsize size;
  const char *text = g_bytes_get_data (content, &size);
  g_autofree char *folder = dfs_node_path (name->dir);
  DfsGitPlace place = { folder, dfs_cache_of (name->dir)->host_path };
  if (size > DFS_GIT_MAX_JUDGED_BYTES)
    return g_strdup_printf ("it is larger than %d KiB", DFS_GIT_MAX_JUDGED_BYTES / 1024);
  if (folder == NULL || kind == DFS_NAME_HG_SHAREDPATH)
    return g_strdup ("it can lead to a configuration that is not checked");
  if (kind == DFS_NAME_DOT_GIT || kind == DFS_NAME_COMMONDIR)
    return judge_pointer (name->dir->tree, &place, kind, text, size);
  return judge_settings (name, &place, kind == DFS_NAME_HG_CONFIG, text, size);
}

gboolean
dfs_guard_check_read (DfsNode *node, GBytes **out_judged, GCancellable *cancellable, GError **error)
{
  *out_judged = NULL;
  if (node->tree->git_dirs == NULL)
    return TRUE;
  gboolean is_judged = FALSE;
  for (GSList *link = node->names; link != NULL; link = link->next)
    is_judged |= visit (link->data) != DFS_NAME_ORDINARY;
  DfsReadPattern pattern = { 0 };
  g_autoptr (GBytes) content =
      is_judged ? dfs_downloader_read (dfs_cache_of (node)->downloader, node, &pattern, 0,
                                       DFS_GIT_MAX_JUDGED_BYTES + 1, cancellable, error)
                : NULL;
  if ((is_judged && content == NULL) || !check_names_unchanged (node, error))
    return FALSE;

  for (GSList *link = node->names; link != NULL && is_judged; link = link->next)
    {
      DfsGitName kind = visit (link->data);
      g_autofree char *reason =
          kind != DFS_NAME_ORDINARY ? judge (link->data, kind, content) : NULL;
      if (reason != NULL)
        return refuse (node, link->data, reason, error);
    }
  *out_judged = g_steal_pointer (&content);
  return TRUE;
}

gboolean
dfs_guard_check_link (DfsNode *node, gboolean *out_is_hook, GError **error)
{
  if (node->tree->git_dirs == NULL)
    return TRUE;
  if (node->names == NULL)
    return dfs_fail_errno (error, ESTALE, "Reading a link that has gone");
  const DfsName *name = node->names->data;
  DfsGitName kind = dfs_git_classify (name->name);
  if (out_is_hook != NULL && kind == DFS_NAME_HOOK)
    *out_is_hook = !is_trusted (node);
  if (visit (name) != DFS_NAME_ORDINARY || kind == DFS_NAME_DOT_HG)
    return refuse (node, name, "as a symlink it can lead to a configuration that is not checked",
                   error);
  g_autofree char *path = dfs_node_path (node);
  return (path != NULL && !dfs_git_dirs_is_on_the_way (node->tree->git_dirs, path))
         || refuse (node, name, "it is a symlink on the way to where git has found a repository",
                    error);
}

static gboolean
is_below (DfsNode *node, const char *folder)
{
  DfsNode *dir = dfs_node_parent (node);
  while (dir != NULL && !has_name (dir, folder))
    dir = dfs_node_parent (dir);
  return dir != NULL;
}

/* git changes a configuration by renaming config.lock. Where it writes one directly, it is checking
 * out a file of the sandbox's. */
static gboolean
is_checkout (DfsNode *node, pid_t writer)
{
  DfsGitName kind = dfs_git_classify (((DfsName *) node->names->data)->name);
  if (kind != DFS_NAME_GIT_CONFIG && kind != DFS_NAME_HG_CONFIG)
    return FALSE;
  g_autofree char *path = g_strdup_printf ("/proc/%d/comm", (int) writer);
  g_autofree char *program = NULL;
  return !g_file_get_contents (path, &program, NULL, NULL) || g_str_equal (program, "git\n")
         || g_str_equal (program, "hg\n");
}

void
dfs_file_watch_settings (DfsFile *self, pid_t writer)
{
  DfsNode *node = self->node;
  if (node->tree->git_dirs == NULL || (self->flags & O_ACCMODE) == O_RDONLY)
    return;
  DFS_LOCK (&node->tree->lock);
  if ((is_below (node, ".git") || is_below (node, ".hg")) && !is_checkout (node, writer))
    self->written = g_string_new (NULL);
}

/* Only a text that the user gave from its start to its end counts, never the sandbox's bytes around
 * it. */
void
dfs_guard_note_write (DfsFile *file, off_t offset, const void *data, gsize size, DfsWriteKind kind)
{
  GString *text = file->written;
  if (text == NULL)
    return;
  if ((kind == DFS_WRITE_AT_END || (kind == DFS_WRITE_AT_OFFSET && (gsize) offset == text->len))
      && text->len + size <= DFS_GIT_MAX_JUDGED_BYTES && memchr (data, '\0', size) == NULL)
    g_string_append_len (text, data, (gssize) size);
  else
    g_string_free (g_steal_pointer (&file->written), TRUE);
}

void
dfs_guard_approve_written (DfsFile *file)
{
  DfsNode *node = file->node;
  if (file->written == NULL || node->names == NULL || node->names->next != NULL || node->links > 1)
    return;
  guint line;
  gboolean is_hg = !is_below (node, ".git");
  g_autoptr (GArray) settings = parse (is_hg, file->written->str, file->written->len, &line);
  g_autofree char *folder = settings != NULL ? dfs_node_path (dfs_node_parent (node)) : NULL;
  if (folder == NULL)
    return;
  g_autoptr (GPtrArray) unlisted =
      select_unlisted (&(DfsGitPlace){ folder, dfs_cache_of (node)->host_path }, settings, is_hg);
  for (guint i = unlisted->len; i-- > 0;)
    if (dfs_setting_is_include (unlisted->pdata[i]))
      g_ptr_array_remove_index_fast (unlisted, i);
  /* While the guard is lifted, git copies the sandbox's own settings into what it writes. */
  if (unlisted->len > 0 && is_trusted (node))
    g_ptr_array_set_size (unlisted, 0);
  g_autofree char *path = dfs_node_path (node);
  dfs_approvals_add (dfs_cache_of (node)->approvals, path, unlisted);
}
