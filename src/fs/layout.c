#include "fs/layout.h"

#include <errno.h>

#include "fs/ctl/ctl.h"
#include "fs/jobs.h"
#include "fs/objects.h"
#include "fs/texts.h"
#include "fs/views.h"

/* The rows that others name as their parent. */
enum
{
  ROOT,
  POOLS,
  POOL,
  SNAPSHOTS,
  SANDBOX,
  SANDBOX_CTL,
  JOBS,
  JOB,
};

#define IN(row) .parent = &kinds[row]
#define DIRECTORY .mode = S_IFDIR | 0755
#define STABLE_DIRECTORY DIRECTORY, .kernel_keeps_name = TRUE, .kernel_keeps_attr = TRUE
#define READ_ONLY .mode = S_IFREG | 0444
/* The kernel serialises writes to one inode, so each user of a ctl needs their own. */
#define CTL                                                                                        \
  .mode = S_IFREG | 0600, .private_inode = TRUE, .ignores_truncation = TRUE, .open = dfs_ctl_open
#define TEXT(func)                                                                                 \
  .text = (func), .private_inode = TRUE, .open = dfs_view_open_text, .stat = dfs_view_stat_text
#define LOG(func) READ_ONLY, .text = (func), .open = dfs_view_open_log
#define OUTPUT(which)                                                                              \
  READ_ONLY, .stream = (which), .open = dfs_view_open_output, .stat = dfs_view_stat_output
#define JOB_OUTPUT(which)                                                                          \
  READ_ONLY, .stream = (which), .private_inode = TRUE, .find = dfs_find_job_output,                \
             .open = dfs_open_job_output, .stat = dfs_stat_job_output

static const DfsKind kinds[] = {
  [ROOT] = { STABLE_DIRECTORY, .sync = dfs_sync_pools },
  [POOLS] = { IN (ROOT), "pools", STABLE_DIRECTORY, .sync = dfs_sync_pools },
  [POOL] = { IN (POOLS), STABLE_DIRECTORY, .find = dfs_find_pool, .list = dfs_list_pools,
             .sync = dfs_sync_pools },
  [SNAPSHOTS] = { IN (POOL), ".snapshots", STABLE_DIRECTORY },
  /* The name can come to mean another sandbox, so the kernel asks for it each time. */
  [SANDBOX] = { IN (POOL), DIRECTORY, .kernel_keeps_attr = TRUE, .find = dfs_find_sandbox,
                .list = dfs_list_sandboxes, .make = dfs_make_sandbox, .remove = dfs_remove_sandbox,
                .sync = dfs_sync_sandbox, .removed_whole = TRUE },
  /* A control file must be listed first: see removal.h. */
  [SANDBOX_CTL] = { IN (SANDBOX), "ctl", CTL },
  [JOBS] = { IN (SANDBOX), "jobs", STABLE_DIRECTORY, .remove = dfs_remove_jobs,
             .hidden_from_removal = TRUE },
  [JOB] = { IN (JOBS), DIRECTORY, .kernel_keeps_attr = TRUE, .find = dfs_find_job,
            .list = dfs_list_jobs, .remove = dfs_remove_job },

  { IN (ROOT), "errors", LOG (dfs_text_of_errors), .stat = dfs_view_stat_log },
  { IN (ROOT), "stats", READ_ONLY, TEXT (dfs_text_of_stats) },

  { IN (POOL), ".ctl", CTL },
  { IN (POOL), ".info", READ_ONLY, TEXT (dfs_text_of_pool) },
  /* Writable, or rm would ask first. */
  { IN (SNAPSHOTS), .mode = S_IFREG | 0644, TEXT (dfs_text_of_snapshot), .find = dfs_find_snapshot,
    .list = dfs_list_snapshots, .remove = dfs_remove_snapshot },

  { IN (SANDBOX), "audit", .mode = S_IFREG | 0400, .text = dfs_text_of_audit, .private_inode = TRUE,
    .open = dfs_view_open_log, .stat = dfs_view_stat_text },
  { IN (SANDBOX), "errors", LOG (dfs_text_of_errors), .stat = dfs_view_stat_log },
  { IN (SANDBOX), "exit_code", LOG (dfs_text_of_exit_code), .stat = dfs_view_stat_job_log },
  { IN (SANDBOX), "files", DIRECTORY, .kernel_keeps_name = TRUE, .find = dfs_find_files,
    .remove = dfs_remove_files, .hidden_from_removal = TRUE },
  { IN (SANDBOX), "info", READ_ONLY, TEXT (dfs_text_of_sandbox) },
  { IN (SANDBOX), "status", READ_ONLY, TEXT (dfs_text_of_status),
    .known_text = dfs_text_of_known_status },
  { IN (SANDBOX), "stderr", OUTPUT (DFS_STDERR) },
  { IN (SANDBOX), "stdout", OUTPUT (DFS_STDOUT) },

  { IN (JOB), "command", READ_ONLY, TEXT (dfs_text_of_job_command) },
  { IN (JOB), "exit_code", READ_ONLY, TEXT (dfs_text_of_job_exit_code) },
  { IN (JOB), "status", READ_ONLY, TEXT (dfs_text_of_job_status) },
  { IN (JOB), "stderr", JOB_OUTPUT (DFS_STDERR) },
  { IN (JOB), "stdout", JOB_OUTPUT (DFS_STDOUT) },
};

const DfsKind *
dfs_layout_root (void)
{
  return &kinds[ROOT];
}

/* @name: (nullable): as in the table */
static const DfsKind *
find_kind (const DfsTreeEntry *dir, const char *name)
{
  for (const DfsKind *kind = kinds; kind < kinds + G_N_ELEMENTS (kinds); kind++)
    if (kind->parent == dir->kind && g_strcmp0 (kind->name, name) == 0)
      return kind;
  return NULL;
}

const DfsKind *
dfs_layout_named_by_users (const DfsTreeEntry *dir)
{
  return find_kind (dir, NULL);
}

gboolean
dfs_layout_find (DfsFs *fs, const DfsTreeEntry *dir, const char *name, DfsTreeEntry *out_child,
                 GCancellable *cancellable, GError **error)
{
  const DfsKind *kind = find_kind (dir, name);
  /* A prompt that looks for .git costs no request. */
  if (kind == NULL && dfs_name_is_valid (name))
    kind = dfs_layout_named_by_users (dir);
  if (kind == NULL
      || (dir->sandbox != NULL && dfs_sandbox_peek_state (dir->sandbox) == DFS_STATE_GONE))
    return dfs_request_refuse (error, ENOENT);
  *out_child = dfs_tree_entry_child (dir, kind, name);
  return kind->find == NULL || kind->find (fs, out_child, cancellable, error);
}

static gboolean
add_children (DfsFs *fs, const DfsTreeEntry *dir, GArray *children, GCancellable *cancellable,
              GError **error)
{
  for (const DfsKind *kind = kinds; kind < kinds + G_N_ELEMENTS (kinds); kind++)
    if (kind->parent == dir->kind && kind->name != NULL)
      {
        DfsTreeEntry child = { 0 };
        gboolean found = dfs_layout_find (fs, dir, kind->name, &child, cancellable, error);
        g_array_append_val (children, child);
        if (!found)
          return FALSE;
      }
  const DfsKind *others = dfs_layout_named_by_users (dir);
  return others == NULL || others->list (fs, dir, others, children, cancellable, error);
}

static void
clear_row (gpointer data)
{
  DfsDirEntry *row = data;
  g_free (row->name);
}

static void
add_row (GArray *rows, const char *name, guint64 ino, mode_t mode)
{
  DfsDirEntry row = { g_strdup (name), ino, mode & S_IFMT };
  g_array_append_val (rows, row);
}

GArray *
dfs_layout_list_dots (const DfsTreeEntry *dir)
{
  GArray *rows = g_array_new (FALSE, FALSE, sizeof (DfsDirEntry));
  g_array_set_clear_func (rows, clear_row);
  add_row (rows, ".", dir->ino, S_IFDIR);
  add_row (rows, "..", dir->parent_ino, S_IFDIR);
  return rows;
}

GArray *
dfs_layout_list (DfsFs *fs, const DfsTreeEntry *dir, GCancellable *cancellable, GError **error)
{
  g_autoptr (GArray) children = g_array_new (FALSE, FALSE, sizeof (DfsTreeEntry));
  g_array_set_clear_func (children, (GDestroyNotify) dfs_tree_entry_clear);
  if (!add_children (fs, dir, children, cancellable, error))
    return NULL;

  GArray *rows = dfs_layout_list_dots (dir);
  for (guint i = 0; i < children->len; i++)
    {
      const DfsTreeEntry *child = &g_array_index (children, DfsTreeEntry, i);
      struct stat attr = { .st_ino = child->ino };
      if (child->root != NULL)
        dfs_node_peek (child->root, &attr);
      add_row (rows, child->name, attr.st_ino, child->kind->mode);
    }
  return rows;
}
