/* The operations on the tree above files/. What they do comes from each entry's kind. */
#include <errno.h>

#include "base/report.h"
#include "fs/inodes.h"
#include "fs/layout.h"
#include "fs/listing.h"
#include "fs/ops.h"
#include "fs/proc.h"
#include "fs/removal.h"

enum
{
  BLOCK_BYTES = 4096,
  STAT_BLOCK_BYTES = 512,
  KERNEL_CACHE_SECONDS = 1,
};

static DfsTreeEntry *
entry_of (const DfsRequest *request)
{
  return dfs_inodes_get_entry (request->ino);
}

static time_t
time_of (DfsFs *fs, const DfsTreeEntry *entry)
{
  if (entry->job != NULL && entry->job->started != 0)
    return entry->job->started;
  if (entry->sandbox == NULL)
    return entry->created != 0 ? entry->created : fs->started;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (entry->sandbox);
  return info->created != 0 ? info->created : fs->started;
}

static gboolean
stat_entry (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr, GCancellable *cancellable,
            GError **error)
{
  if (entry->root != NULL)
    {
      dfs_node_peek (entry->root, attr);
      return TRUE;
    }
  time_t time = time_of (fs, entry);
  /* A link count of 1 tells find that the count says nothing about subdirectories. */
  *attr = (struct stat){ .st_ino = entry->ino,
                         .st_mode = entry->kind->mode,
                         .st_nlink = 1,
                         .st_atime = time,
                         .st_mtime = time,
                         .st_ctime = time };
  if (entry->kind->stat != NULL && !entry->kind->stat (fs, entry, attr, cancellable, error))
    return FALSE;
  attr->st_blocks = (attr->st_size + STAT_BLOCK_BYTES - 1) / STAT_BLOCK_BYTES;
  return TRUE;
}

static double
attr_timeout (const DfsTreeEntry *entry)
{
  return entry->kind->kernel_keeps_attr ? KERNEL_CACHE_SECONDS : 0;
}

/* Takes what @child holds. */
static gboolean
reply_child (DfsRequest *request, DfsTreeEntry *child, GCancellable *cancellable, GError **error)
{
  struct fuse_entry_param reply = { .entry_timeout =
                                        child->kind->kernel_keeps_name ? KERNEL_CACHE_SECONDS : 0,
                                    .attr_timeout = attr_timeout (child) };
  if (!stat_entry (request->fs, child, &reply.attr, cancellable, error))
    return FALSE;
  dfs_request_set_owner (request, &reply.attr);
  reply.ino = dfs_inodes_add_entry (request->fs, child);
  fuse_reply_entry (request->req, &reply);
  return TRUE;
}

static gboolean
find_child (DfsRequest *request, DfsTreeEntry *out_child, GCancellable *cancellable, GError **error)
{
  return dfs_layout_find (request->fs, entry_of (request), request->name, out_child, cancellable,
                          error);
}

static gboolean
tree_lookup (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (DfsTreeEntry) child = { 0 };
  return find_child (request, &child, cancellable, error)
         && reply_child (request, &child, cancellable, error);
}

static gboolean
tree_getattr (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  DfsTreeEntry *entry = entry_of (request);
  struct stat attr;
  return stat_entry (request->fs, entry, &attr, cancellable, error)
         && dfs_request_reply_attr (request, &attr, attr_timeout (entry));
}

/* Owners, times and modes are taken and ignored, so that `mkdir -m` and `touch` succeed. */
static gboolean
tree_setattr (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  if ((request->flags & FUSE_SET_ATTR_SIZE) != 0 && !entry_of (request)->kind->ignores_truncation)
    return dfs_request_refuse (error, EACCES);
  return tree_getattr (request, cancellable, error);
}

static gboolean
tree_access (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  mode_t mode = entry_of (request)->kind->mode;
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

/* cp then fails on each of the sandbox's entries in the kernel, which tells us nothing. */
static void
explain_to_cp (DfsRequest *request, const DfsTreeEntry *made)
{
  g_autofree char *program = dfs_proc_read (fuse_req_ctx (request->req)->pid, "comm");
  if (g_strcmp0 (program, "cp\n") != 0)
    return;
  g_autoptr (GError) hint = NULL;
  dfs_fail (&hint, DFS_ERROR_INVALID_REQUEST,
            "To copy a sandbox, rmdir this one and write 'fork NAME' to the other's ctl",
            "cp -r has made an empty sandbox, and cannot fill its folder");
  dfs_report (made->pool, made->name, hint);
}

static gboolean
tree_make (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const DfsKind *kind = dfs_layout_named_by_users (entry_of (request));
  if (kind == NULL || kind->make == NULL || !S_ISDIR (request->mode))
    return dfs_request_refuse (error, EPERM);
  g_auto (DfsTreeEntry) child = dfs_tree_entry_child (entry_of (request), kind, request->name);
  if (!dfs_may_wait (cancellable, error) || !kind->make (request->fs, &child, cancellable, error))
    return FALSE;
  explain_to_cp (request, &child);
  return reply_child (request, &child, cancellable, error);
}

static gboolean
tree_remove (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  g_auto (DfsTreeEntry) child = { 0 };
  if (!dfs_may_wait (cancellable, error) || !find_child (request, &child, cancellable, error))
    return FALSE;
  pid_t caller = fuse_req_ctx (request->req)->pid;
  if (dfs_removals_hide (request->fs->removals, caller, &child))
    {
      /* The directory still exists, but the kernel marks this inode as dead. */
      dfs_inodes_invalidate_entry (request->fs, child.ino);
      return dfs_request_reply_ok (request);
    }
  if (child.kind->remove != NULL)
    return child.kind->remove (request->fs, &child, cancellable, error)
           && dfs_request_reply_ok (request);
  if (S_ISDIR (child.kind->mode))
    return dfs_request_refuse (error, EPERM);
  /* Unlinking a control file reports success and leaves it, so that `rm -rf` of a sandbox
   * succeeds. */
  if (entry_of (request)->kind->removed_whole)
    dfs_removals_begin (request->fs->removals, caller, entry_of (request));
  return dfs_request_reply_ok (request);
}

static gboolean
tree_open (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return entry_of (request)->kind->open (request, cancellable, error);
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
  return dfs_listing_open (request, list_entry, NULL, NULL);
}

static gboolean
tree_fsync (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  DfsTreeEntry *entry = entry_of (request);
  if (entry->kind->sync == NULL)
    return dfs_request_reply_ok (request);
  return dfs_may_wait (cancellable, error)
         && entry->kind->sync (request->fs, entry, cancellable, error)
         && dfs_request_reply_ok (request);
}

const DfsNodeOps dfs_tree_ops = {
  .lookup = tree_lookup,
  .getattr = tree_getattr,
  .setattr = tree_setattr,
  .access = tree_access,
  .statfs = tree_statfs,
  .make = tree_make,
  .unlink = tree_remove,
  .rmdir = tree_remove,
  .open = tree_open,
  .opendir = tree_opendir,
  .fsync = tree_fsync,
};

static GArray *
list_nothing (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
              GError **error G_GNUC_UNUSED)
{
  return dfs_layout_list_dots (entry_of (request));
}

static gboolean
hidden_opendir (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
                GError **error G_GNUC_UNUSED)
{
  return dfs_listing_open (request, list_nothing, NULL, NULL);
}

const DfsNodeOps dfs_hidden_dir_ops = {
  .getattr = tree_getattr,
  .access = tree_access,
  .opendir = hidden_opendir,
  .statfs = tree_statfs,
};
