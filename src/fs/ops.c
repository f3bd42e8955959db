#include "fs/ops.h"

#include <errno.h>
#include <poll.h>

#include "fs/events/event-replay.h"
#include "fs/events/watchers.h"
#include "fs/handle.h"
#include "fs/inodes.h"
#include "fs/notices.h"
#include "fs/removal.h"

enum
{
  MAX_WRITE_BYTES = 1 << 20,
  /* Read-ahead counts against this across the mount, so one stalled sandbox must not fill it. */
  MAX_BACKGROUND_REQUESTS = 1024,
};

/* Any call by a path or a name may be the start of a watch. */
static const DfsNodeOps *
ops_of (fuse_req_t req, fuse_ino_t ino)
{
  DfsFs *fs = fuse_req_userdata (req);
  pid_t caller = fuse_req_ctx (req)->pid;
  gboolean is_replay = dfs_event_replay_is_caller (fs->event_replay, caller);
  if (!is_replay)
    dfs_watchers_note_caller (fs->watchers, caller);
  if (dfs_inodes_get_node (ino) == NULL)
    return &dfs_tree_ops;
  return is_replay ? &dfs_event_replay_ops : &dfs_files_ops;
}

/* For the calls by which a recursive removal looks into a directory. They need no sandbox that
 * answers. Calls by name go on as usual, as they must with the names that the kernel has cached. */
static const DfsNodeOps *
listing_ops_of (fuse_req_t req, fuse_ino_t ino)
{
  DfsFs *fs = fuse_req_userdata (req);
  return dfs_removals_hide (fs->removals, fuse_req_ctx (req)->pid, dfs_inodes_get_entry (ino))
             ? &dfs_hidden_dir_ops
             : ops_of (req, ino);
}

static const DfsHandleType *
type_of (const struct fuse_file_info *file)
{
  const DfsHandle *handle = dfs_handle_of (file);
  return handle->type;
}

static void
run (fuse_req_t req, DfsHandler handler, DfsRequest *request)
{
  if (handler != NULL)
    dfs_request_run (request, req, handler);
  else
    fuse_reply_err (req, EPERM);
}

static void
on_init (void *data, struct fuse_conn_info *connection)
{
  DfsFs *fs = data;
  g_atomic_int_set (&fs->answering_init, TRUE);
  g_atomic_int_set (&fs->takes_leases, dfs_notices_can_expire (connection));
  connection->want |=
      connection->capable
      & (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_PARALLEL_DIROPS);
  /* The kernel's write-back cache would keep its own idea of a file's size, and corrupt appends. */
  connection->want &= ~(unsigned) FUSE_CAP_WRITEBACK_CACHE;
  connection->max_write = MAX_WRITE_BYTES;
  connection->max_background = MAX_BACKGROUND_REQUESTS;
}

static void
on_lookup (fuse_req_t req, fuse_ino_t dir, const char *name)
{
  run (req, ops_of (req, dir)->lookup, &(DfsRequest){ .ino = dir, .name = name });
}

static void
on_forget (fuse_req_t req, fuse_ino_t ino, uint64_t lookups)
{
  dfs_inodes_forget (fuse_req_userdata (req), ino, lookups);
  fuse_reply_none (req);
}

static void
on_forget_multi (fuse_req_t req, size_t count, struct fuse_forget_data *forgets)
{
  for (size_t i = 0; i < count; i++)
    dfs_inodes_forget (fuse_req_userdata (req), forgets[i].ino, forgets[i].nlookup);
  fuse_reply_none (req);
}

static void
on_getattr (fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
  run (req, listing_ops_of (req, ino)->getattr,
       &(DfsRequest){ .ino = ino, .file.fh = file ? file->fh : 0 });
}

static void
on_setattr (fuse_req_t req, fuse_ino_t ino, struct stat *attr, int to_set,
            struct fuse_file_info *file)
{
  run (req, ops_of (req, ino)->setattr,
       &(DfsRequest){
           .ino = ino, .attr = *attr, .flags = (unsigned) to_set, .file.fh = file ? file->fh : 0 });
}

static void
on_access (fuse_req_t req, fuse_ino_t ino, int mask)
{
  run (req, listing_ops_of (req, ino)->access,
       &(DfsRequest){ .ino = ino, .flags = (unsigned) mask });
}

static void
on_readlink (fuse_req_t req, fuse_ino_t ino)
{
  run (req, ops_of (req, ino)->readlink, &(DfsRequest){ .ino = ino });
}

static void
on_statfs (fuse_req_t req, fuse_ino_t ino)
{
  run (req, listing_ops_of (req, ino)->statfs, &(DfsRequest){ .ino = ino });
}

static void
on_mknod (fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device G_GNUC_UNUSED)
{
  run (req, ops_of (req, dir)->make, &(DfsRequest){ .ino = dir, .name = name, .mode = mode });
}

static void
on_mkdir (fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
  on_mknod (req, dir, name, S_IFDIR | mode, 0);
}

static void
on_symlink (fuse_req_t req, const char *target, fuse_ino_t dir, const char *name)
{
  run (req, ops_of (req, dir)->make,
       &(DfsRequest){
           .ino = dir, .name = name, .other_name = target, .mode = S_IFLNK | ACCESSPERMS });
}

static void
on_create (fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
           struct fuse_file_info *file)
{
  run (req, ops_of (req, dir)->create,
       &(DfsRequest){ .ino = dir, .name = name, .mode = mode, .file = *file });
}

static void
on_link (fuse_req_t req, fuse_ino_t ino, fuse_ino_t new_dir, const char *name)
{
  run (req, ops_of (req, ino) == ops_of (req, new_dir) ? ops_of (req, ino)->link : NULL,
       &(DfsRequest){ .ino = ino, .new_dir = new_dir, .name = name });
}

static void
on_rename (fuse_req_t req, fuse_ino_t dir, const char *name, fuse_ino_t new_dir,
           const char *new_name, unsigned flags)
{
  run (req, ops_of (req, dir) == ops_of (req, new_dir) ? ops_of (req, dir)->rename : NULL,
       &(DfsRequest){
           .ino = dir, .name = name, .new_dir = new_dir, .other_name = new_name, .flags = flags });
}

static void
on_unlink (fuse_req_t req, fuse_ino_t dir, const char *name)
{
  run (req, ops_of (req, dir)->unlink, &(DfsRequest){ .ino = dir, .name = name });
}

static void
on_rmdir (fuse_req_t req, fuse_ino_t dir, const char *name)
{
  run (req, ops_of (req, dir)->rmdir, &(DfsRequest){ .ino = dir, .name = name });
}

static void
on_open (fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
  run (req, ops_of (req, ino)->open, &(DfsRequest){ .ino = ino, .file = *file });
}

static void
on_opendir (fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
  run (req, listing_ops_of (req, ino)->opendir, &(DfsRequest){ .ino = ino, .file = *file });
}

static void
on_fsync (fuse_req_t req, fuse_ino_t ino, int data_only G_GNUC_UNUSED, struct fuse_file_info *file)
{
  run (req, ops_of (req, ino)->fsync, &(DfsRequest){ .ino = ino, .file = *file });
}

static void
on_read (fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset, struct fuse_file_info *file)
{
  run (req, type_of (file)->read,
       &(DfsRequest){ .ino = ino, .size = size, .offset = offset, .file = *file });
}

static void
on_readdirplus (fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
                struct fuse_file_info *file)
{
  run (req, type_of (file)->read,
       &(DfsRequest){ .ino = ino, .size = size, .offset = offset, .plus = TRUE, .file = *file });
}

static void
on_write (fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
          struct fuse_file_info *file)
{
  run (req, type_of (file)->write,
       &(DfsRequest){ .ino = ino, .data = data, .size = size, .offset = offset, .file = *file });
}

static void
on_flush (fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
  if (type_of (file)->flush != NULL)
    run (req, type_of (file)->flush, &(DfsRequest){ .ino = ino, .closing = TRUE, .file = *file });
  else
    fuse_reply_err (req, 0);
}

static void
on_fallocate (fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
              struct fuse_file_info *file)
{
  if (type_of (file)->allocate != NULL)
    run (
        req, type_of (file)->allocate,
        &(DfsRequest){
            .ino = ino, .flags = (unsigned) mode, .attr.st_size = offset + length, .file = *file });
  else
    fuse_reply_err (req, EOPNOTSUPP);
}

static void
on_lseek (fuse_req_t req, fuse_ino_t ino, off_t offset, int whence, struct fuse_file_info *file)
{
  /* ENOSYS would turn it off for files/ too. */
  if (type_of (file)->seek != NULL)
    run (req, type_of (file)->seek,
         &(DfsRequest){ .ino = ino, .offset = offset, .flags = (unsigned) whence, .file = *file });
  else
    fuse_reply_err (req, EINVAL);
}

static void
on_copy_file_range (fuse_req_t req, fuse_ino_t ino, off_t offset, struct fuse_file_info *file,
                    fuse_ino_t target_ino G_GNUC_UNUSED, off_t target_offset,
                    struct fuse_file_info *target, size_t size, int flags G_GNUC_UNUSED)
{
  if (type_of (file)->copy != NULL && type_of (file) == type_of (target))
    run (req, type_of (file)->copy,
         &(DfsRequest){ .ino = ino,
                        .size = size,
                        .offset = offset,
                        .file = *file,
                        .target_fh = target->fh,
                        .target_offset = target_offset });
  else
    fuse_reply_err (req, EOPNOTSUPP);
}

static void
on_poll (fuse_req_t req, fuse_ino_t ino G_GNUC_UNUSED, struct fuse_file_info *file,
         struct fuse_pollhandle *waiter)
{
  unsigned ready = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
  if (type_of (file)->poll != NULL)
    ready = type_of (file)->poll (dfs_handle_of (file), waiter);
  else if (waiter != NULL)
    fuse_pollhandle_destroy (waiter);
  fuse_reply_poll (req, ready);
}

static gboolean
release (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  dfs_handle_release (request->fs, dfs_handle_of (&request->file));
  return dfs_request_reply_ok (request);
}

static void
on_release (fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
  run (req, release, &(DfsRequest){ .ino = ino, .file = *file });
}

/* What is missing gets ENOSYS once, and the kernel then does without: it keeps locks by itself and
 * asks for no more extended attributes. */
const struct fuse_lowlevel_ops dfs_fuse_ops = {
  .init = on_init,
  .lookup = on_lookup,
  .forget = on_forget,
  .forget_multi = on_forget_multi,
  .getattr = on_getattr,
  .setattr = on_setattr,
  .access = on_access,
  .readlink = on_readlink,
  .statfs = on_statfs,
  .mknod = on_mknod,
  .mkdir = on_mkdir,
  .symlink = on_symlink,
  .create = on_create,
  .link = on_link,
  .rename = on_rename,
  .unlink = on_unlink,
  .rmdir = on_rmdir,
  .open = on_open,
  .read = on_read,
  .write = on_write,
  .flush = on_flush,
  .fsync = on_fsync,
  .fallocate = on_fallocate,
  .lseek = on_lseek,
  .copy_file_range = on_copy_file_range,
  .poll = on_poll,
  .release = on_release,
  .opendir = on_opendir,
  .readdir = on_read,
  .readdirplus = on_readdirplus,
  .fsyncdir = on_fsync,
  .releasedir = on_release,
};
