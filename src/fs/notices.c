/* A notification fails only if the kernel does not know the node, and so has nothing cached. */
#include "fs/notices.h"

#include "base/wait.h"
#include "fs/events/watchers.h"
#include "fs/inodes.h"

static gboolean
begin_notice (DfsFs *fs)
{
  DFS_LOCK (&fs->lock);
  fs->notices += fs->notifying != FALSE;
  return fs->notifying;
}

static void
end_notice (DfsFs *fs)
{
  DFS_LOCK (&fs->lock);
  fs->notices--;
  g_cond_broadcast (&fs->notice_ended);
}

/* @offset: where the data to drop starts, or -1 for none */
static void
invalidate (DfsFs *fs, DfsNode *node, off_t offset)
{
  if (!begin_notice (fs))
    return;
  fuse_lowlevel_notify_inval_inode (fs->session, dfs_inodes_id_of_node (node), offset, 0);
  end_notice (fs);
}

static void
drop_data (DfsNode *node, gpointer data)
{
  invalidate (data, node, 0);
}

static void
drop_attrs (DfsNode *node, gpointer data)
{
  invalidate (data, node, -1);
}

#ifdef FUSE_CAP_EXPIRE_ONLY

gboolean
dfs_notices_can_expire (const struct fuse_conn_info *connection)
{
  return (connection->capable & FUSE_CAP_EXPIRE_ONLY) != 0;
}

static void
expire_name (DfsNode *dir, const char *name, gpointer data)
{
  DfsFs *fs = data;
  if (!begin_notice (fs))
    return;
  fuse_ino_t id = dfs_inodes_id_of_dir (fs, dir);
#ifdef DFS_EXPIRE_TAKES_FLAGS
  fuse_lowlevel_notify_expire_entry (fs->session, id, name, strlen (name), FUSE_LL_EXPIRE_ONLY);
#else
  fuse_lowlevel_notify_expire_entry (fs->session, id, name, strlen (name));
#endif
  end_notice (fs);
}

#else

gboolean
dfs_notices_can_expire (const struct fuse_conn_info *connection G_GNUC_UNUSED)
{
  return FALSE;
}

#define expire_name NULL

#endif

static void
tell_of_events (gpointer data)
{
  dfs_watchers_note_events (((DfsFs *) data)->watchers);
}

const DfsKernelHooks dfs_kernel_hooks = { drop_data, drop_attrs, expire_name, tell_of_events };
