/* The operations on the tree above files/. */
#include <errno.h>

#include "base/report.h"
#include "fs/ctl/ctl.h"
#include "fs/layout.h"
#include "fs/listing.h"
#include "fs/ops.h"
#include "fs/views.h"

enum
{
  BLOCK_BYTES = 4096,
  STAT_BLOCK_BYTES = 512,
  KERNEL_CACHE_SECONDS = 1,
};

static const DfsTreeEntry *
entry_of (const DfsRequest *request)
{
  return dfs_inodes_get_entry (request->ino);
}

static gboolean
is_dir (const DfsTreeEntry *entry)
{
  return S_ISDIR (dfs_layout_mode (entry->kind));
}

static time_t
time_of (DfsFs *fs, const DfsTreeEntry *entry)
{
  if (entry->sandbox == NULL)
    return fs->started;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (entry->sandbox);
  return info->created != 0 ? info->created : fs->started;
}

static void
stat_entry (DfsFs *fs, const DfsTreeEntry *entry, struct stat *attr)
{
  if (entry->root != NULL)
    {
      dfs_node_peek (entry->root, attr);
      return;
    }
  time_t time = time_of (fs, entry);
  /* One link tells find that the count says nothing about subdirectories. */
  *attr = (struct stat){ .st_ino = entry->ino,
                         .st_mode = dfs_layout_mode (entry->kind),
                         .st_nlink = 1,
                         .st_atime = time,
                         .st_mtime = time,
                         .st_ctime = time };
  dfs_view_stat (entry, attr);
  attr->st_blocks = (attr->st_size + STAT_BLOCK_BYTES - 1) / STAT_BLOCK_BYTES;
}

static double
attr_timeout (const DfsTreeEntry *entry)
{
  return is_dir (entry) && entry->kind != DFS_KIND_FILES ? KERNEL_CACHE_SECONDS : 0;
}

static gboolean
reply_child (DfsRequest *request, const DfsChild *child)
{
  /* Of a path's directories only the sandbox's can come to mean something else, so that is the
   * one for which the kernel asks each time. */
  gboolean is_stable = is_dir (child) && child->kind != DFS_KIND_SANDBOX;
  struct fuse_entry_param reply = { .ino = dfs_inodes_add_entry (request->fs, child),
                                    .entry_timeout = is_stable ? KERNEL_CACHE_SECONDS : 0,
                                    .attr_timeout = attr_timeout (child) };
  stat_entry (request->fs, child, &reply.attr);
  dfs_request_set_owner (request, &reply.attr);
  fuse_reply_entry (request->req, &reply);
  return TRUE;
}

static gboolean
find_child (DfsRequest *request, DfsChild *out_child, GCancellable *cancellable, GError **error)
{
  return dfs_layout_find (request->fs, entry_of (request), request->name, out_child, cancellable,
                          error);
}

static gboolean
tree_lookup (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (DfsChild) child = { 0 };
  return find_child (request, &child, cancellable, error) && reply_child (request, &child);
}

static gboolean
tree_getattr (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
              GError **error G_GNUC_UNUSED)
{
  struct stat attr;
  stat_entry (request->fs, entry_of (request), &attr);
  return dfs_request_reply_attr (request, &attr, attr_timeout (entry_of (request)));
}

/* Owners, times and modes are taken and ignored, so that `mkdir -m` and `touch` succeed. */
static gboolean
tree_setattr (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  if ((request->flags & FUSE_SET_ATTR_SIZE) != 0 && entry_of (request)->kind != DFS_KIND_CTL)
    return dfs_request_refuse (error, EACCES);
  return tree_getattr (request, cancellable, error);
}

static gboolean
tree_access (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  mode_t mode = dfs_layout_mode (entry_of (request)->kind);
  if (((request->flags & W_OK) != 0 && (mode & S_IWUSR) == 0)
      || ((request->flags & X_OK) != 0 && (mode & S_IXUSR) == 0))
    return dfs_request_refuse (error, EACCES);
  return dfs_request_reply_ok (request);
}

static gboolean
tree_statfs (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
             GError **error G_GNUC_UNUSED)
{
  struct statvfs usage = { .f_bsize = BLOCK_BYTES, .f_frsize = BLOCK_BYTES, .f_namemax = NAME_MAX };
  fuse_reply_statfs (request->req, &usage);
  return TRUE;
}

static gboolean
tree_make (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const DfsTreeEntry *dir = entry_of (request);
  if (dir->kind != DFS_KIND_POOL || !S_ISDIR (request->mode))
    return dfs_request_refuse (error, EPERM);
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  g_autoptr (DfsPool) pool = dfs_pools_lookup (request->fs->pools, dir->pool, error);
  if (pool == NULL)
    return FALSE;

  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandbox) sandbox =
      dfs_pool_create (pool, &(DfsCreateOptions){ .name = request->name }, cancellable, &failure);
  if (sandbox == NULL)
    {
      dfs_report (dir->pool, dfs_name_is_valid (request->name) ? request->name : NULL, failure);
      return dfs_propagate (error, &failure);
    }
  g_auto (DfsChild) child = dfs_layout_sandbox (dir, sandbox);
  return reply_child (request, &child);
}

/* A control file stays, but says that it went, so that `rm -rf` of a sandbox succeeds. */
static gboolean
tree_unlink (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const DfsTreeEntry *dir = entry_of (request);
  if (dir->kind != DFS_KIND_SNAPSHOTS)
    return dfs_request_reply_ok (request);
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  g_autoptr (DfsPool) pool = dfs_pools_lookup (request->fs->pools, dir->pool, error);
  return pool != NULL && dfs_pool_delete_snapshot (pool, request->name, cancellable, error)
         && dfs_request_reply_ok (request);
}

static gboolean
check_empty (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  static const guint dots = 2;
  g_autoptr (GArray) entries = dfs_node_list (dir, cancellable, error);
  return entries != NULL && (entries->len <= dots || dfs_request_refuse (error, ENOTEMPTY));
}

/* `rm -rf` deletes the sandbox next, and its pending changes with it. A workingDir outlives the
 * sandbox, so the removal of its files must land first. */
static gboolean
remove_files_dir (DfsFs *fs, const DfsChild *files, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (files->sandbox, error);
  if (cache == NULL || !check_empty (files->root, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  /* A refused removal brings its file back; any other refused change does not matter here. */
  if (!dfs_node_fsync (files->root, cancellable, &failure)
      && (dfs_error_is_cancelled (failure) || dfs_cache_get_status (cache).refused_changes == 0))
    return dfs_propagate (error, &failure);
  if (!check_empty (files->root, cancellable, error))
    return FALSE;
  /* The kernel now takes that inode for dead. */
  dfs_inodes_retire_entry (fs, files->ino);
  return TRUE;
}

static gboolean
tree_rmdir (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (DfsChild) child = { 0 };
  if (!dfs_may_wait (cancellable, error) || !find_child (request, &child, cancellable, error))
    return FALSE;
  if (child.kind == DFS_KIND_SANDBOX)
    return dfs_sandbox_delete (child.sandbox, cancellable, error) && dfs_request_reply_ok (request);
  if (child.kind == DFS_KIND_FILES)
    return remove_files_dir (request->fs, &child, cancellable, error)
           && dfs_request_reply_ok (request);
  return dfs_request_refuse (error, EPERM);
}

static gboolean
tree_open (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  const DfsTreeEntry *entry = entry_of (request);
  if (entry->kind == DFS_KIND_CTL)
    return dfs_ctl_open (request, entry->pool, entry->sandbox);
  return dfs_view_open (request, error);
}

static GArray *
list_entry (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return dfs_layout_list (request->fs, entry_of (request), cancellable, error);
}

static gboolean
tree_opendir (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
              GError **error G_GNUC_UNUSED)
{
  return dfs_listing_open (request, list_entry);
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

/* @only: (nullable): a pool's name. A pool with nothing to send is not even listed. */
static gboolean
sync_pools (DfsPools *all, const char *only, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) stats = dfs_pools_describe_stats (all);
  g_autoptr (GPtrArray) pools = dfs_pools_list (all);
  for (guint i = 0; i < pools->len; i++)
    {
      const char *name = dfs_pool_get_name (pools->pdata[i]);
      json_object *counts = dfs_json_get (stats, name, json_type_object);
      gint64 unsent = dfs_json_get_int (counts, "pending_changes", 0)
                      + dfs_json_get_int (counts, "refused_changes", 0);
      if (unsent > 0 && (only == NULL || g_str_equal (only, name))
          && !sync_pool (pools->pdata[i], cancellable, error))
        return FALSE;
    }
  return TRUE;
}

static gboolean
tree_fsync (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const DfsTreeEntry *entry = entry_of (request);
  if (!is_dir (entry) || entry->kind == DFS_KIND_SNAPSHOTS)
    return dfs_request_reply_ok (request);
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  if (entry->sandbox != NULL)
    return dfs_sandbox_sync (entry->sandbox, cancellable, error) && dfs_request_reply_ok (request);
  return sync_pools (request->fs->pools, entry->pool, cancellable, error)
         && dfs_request_reply_ok (request);
}

const DfsNodeOps dfs_tree_ops = {
  .lookup = tree_lookup,
  .getattr = tree_getattr,
  .setattr = tree_setattr,
  .access = tree_access,
  .statfs = tree_statfs,
  .make = tree_make,
  .unlink = tree_unlink,
  .rmdir = tree_rmdir,
  .open = tree_open,
  .opendir = tree_opendir,
  .fsync = tree_fsync,
};
