#include "fs/objects.h"

#include <errno.h>

#include "base/report.h"
#include "fs/inodes.h"

gboolean
dfs_find_pool (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable G_GNUC_UNUSED,
               GError **error)
{
  entry->pool = g_strdup (entry->name);
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  return pool != NULL;
}

gboolean
dfs_list_pools (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  g_autoptr (GPtrArray) pools = dfs_pools_list (fs->pools);
  for (guint i = 0; i < pools->len; i++)
    dfs_tree_entry_append (entries, dir, kind, dfs_pool_get_name (pools->pdata[i]));
  return TRUE;
}

static gboolean
sync_pool (DfsPool *pool, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (pool, cancellable, error);
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    if (!dfs_sandbox_sync (sandboxes->pdata[i], cancellable, error))
      return FALSE;
  return sandboxes != NULL;
}

/* A pool with nothing to send is not even listed. */
gboolean
dfs_sync_pools (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) stats = dfs_pools_describe_stats (fs->pools);
  g_autoptr (GPtrArray) pools = dfs_pools_list (fs->pools);
  for (guint i = 0; i < pools->len; i++)
    {
      const char *name = dfs_pool_get_name (pools->pdata[i]);
      json_object *counts = dfs_json_get (stats, name, json_type_object);
      gint64 unsent = dfs_json_get_int (counts, "pending_changes", 0)
                      + dfs_json_get_int (counts, "refused_changes", 0);
      if (unsent > 0 && (entry->pool == NULL || g_str_equal (entry->pool, name))
          && !sync_pool (pools->pdata[i], cancellable, error))
        return FALSE;
    }
  return TRUE;
}

gboolean
dfs_find_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  g_autoptr (DfsSandbox) sandbox =
      pool != NULL ? dfs_pool_lookup (pool, entry->name, cancellable, error) : NULL;
  if (sandbox != NULL)
    dfs_tree_entry_set_sandbox (entry, sandbox);
  return sandbox != NULL;
}

gboolean
dfs_list_sandboxes (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, dir->pool, error);
  g_autoptr (GPtrArray) sandboxes = pool != NULL ? dfs_pool_list (pool, cancellable, error) : NULL;
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    {
      DfsSandbox *sandbox = sandboxes->pdata[i];
      dfs_tree_entry_set_sandbox (
          dfs_tree_entry_append (entries, dir, kind, dfs_sandbox_get_name (sandbox)), sandbox);
    }
  return sandboxes != NULL;
}

gboolean
dfs_make_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  if (pool == NULL)
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandbox) sandbox =
      dfs_pool_create (pool, &(DfsCreateOptions){ .name = entry->name }, cancellable, &failure);
  if (sandbox == NULL)
    {
      dfs_report (entry->pool, dfs_name_is_valid (entry->name) ? entry->name : NULL, failure);
      return dfs_propagate (error, &failure);
    }
  dfs_tree_entry_set_sandbox (entry, sandbox);
  return TRUE;
}

gboolean
dfs_remove_sandbox (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, GCancellable *cancellable,
                    GError **error)
{
  return dfs_sandbox_delete (entry->sandbox, cancellable, error);
}

gboolean
dfs_sync_sandbox (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, GCancellable *cancellable,
                  GError **error)
{
  return dfs_sandbox_sync (entry->sandbox, cancellable, error);
}

gboolean
dfs_find_snapshot (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  g_autoptr (json_object) snapshot =
      pool != NULL ? dfs_pool_describe_snapshot (pool, entry->name, cancellable, error) : NULL;
  entry->created = dfs_json_get_time (snapshot, "created");
  return snapshot != NULL;
}

gboolean
dfs_list_snapshots (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, dir->pool, error);
  g_autoptr (GPtrArray) snapshots =
      pool != NULL ? dfs_pool_list_snapshots (pool, cancellable, error) : NULL;
  for (guint i = 0; snapshots != NULL && i < snapshots->len; i++)
    dfs_tree_entry_append (entries, dir, kind, ((DfsSnapshotInfo *) snapshots->pdata[i])->name);
  return snapshots != NULL;
}

gboolean
dfs_remove_snapshot (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  return pool != NULL && dfs_pool_delete_snapshot (pool, entry->name, cancellable, error);
}

gboolean
dfs_find_files (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry,
                GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (entry->sandbox, error);
  if (cache != NULL)
    entry->root = dfs_cache_ref_root (cache);
  return cache != NULL;
}

static gboolean
check_empty (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  static const guint dots = 2;
  g_autoptr (GArray) entries = dfs_node_list (dir, cancellable, error);
  return entries != NULL && (entries->len <= dots || dfs_request_refuse (error, ENOTEMPTY));
}

/* After `rm -rf NAME/files`, the sandbox may be deleted next, and its pending changes with it. A
 * workingDir outlives the sandbox, so the removal of its files must land first. */
gboolean
dfs_remove_files (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (entry->sandbox, error);
  if (cache == NULL || !check_empty (entry->root, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  /* A refused removal brings its file back; any other refused change does not matter here. */
  if (!dfs_node_fsync (entry->root, cancellable, &failure)
      && (dfs_error_is_cancelled (failure) || dfs_cache_get_status (cache).refused_changes == 0))
    return dfs_propagate (error, &failure);
  if (!check_empty (entry->root, cancellable, error))
    return FALSE;
  /* files/ still exists after rmdir, but the kernel marks this inode as dead. */
  dfs_inodes_invalidate_entry (fs, entry->ino);
  return TRUE;
}
