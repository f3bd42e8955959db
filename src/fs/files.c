/* files/ and everything under it: the cache does the work. The kernel keeps a name or
 * attributes only under a lease, which the cache ends when an exec does. */
#include <errno.h>
#include <fcntl.h>

#include "fs/handle.h"
#include "fs/holders.h"
#include "fs/inodes.h"
#include "fs/listing.h"
#include "fs/ops.h"

/* Long enough for the fstat that follows most creates, and over before a request could be. */
#define NEW_FILE_SECONDS 0.001

typedef struct
{
  DfsHandle handle;
  DfsFile *file;
  DfsCallers *callers;
  pid_t opener;
  gint was_read;    /* atomic */
  gint interrupted; /* atomic: a signal ended its last write, fsync or flush */
} OpenFile;

static DfsNode *
node_of (const DfsRequest *request)
{
  return dfs_inodes_get_node (request->ino);
}

static DfsFile *
file_of (const DfsRequest *request)
{
  const OpenFile *open_file = dfs_handle_of (&request->file);
  return open_file->file;
}

static pid_t
caller_of (const DfsRequest *request)
{
  return fuse_req_ctx (request->req)->pid;
}

/* Returns @ok. */
static gboolean
note_outcome (const DfsRequest *request, gboolean ok, GCancellable *cancellable)
{
  OpenFile *open_file = dfs_handle_of (&request->file);
  if (ok || cancellable != DFS_NO_WAIT)
    g_atomic_int_set (&open_file->interrupted, !ok && g_cancellable_is_cancelled (cancellable));
  return ok;
}

static void
count_lookup (DfsRequest *request, DfsNode *node, struct fuse_entry_param *entry)
{
  entry->ino = dfs_inodes_add_node (request->fs, node);
  dfs_request_set_owner (request, &entry->attr);
}

/* Takes @node, which is %NULL after a failure. */
static gboolean
reply_node (DfsRequest *request, DfsNode *node, struct fuse_entry_param *entry)
{
  if (node == NULL)
    return FALSE;
  count_lookup (request, node, entry);
  dfs_node_unref (node);
  fuse_reply_entry (request->req, entry);
  return TRUE;
}

static double
to_seconds (gint64 lease)
{
  return (double) lease / G_USEC_PER_SEC;
}

static gboolean
lease_entry (DfsRequest *request, const char *name, struct fuse_entry_param *entry)
{
  gint64 lease = 0;
  g_autoptr (DfsNode) node =
      g_atomic_int_get (&request->fs->takes_leases)
          ? dfs_dir_lease_entry (node_of (request), name, &entry->attr, &lease)
          : NULL;
  if (node == NULL)
    return FALSE;
  entry->entry_timeout = entry->attr_timeout = to_seconds (lease);
  count_lookup (request, node, entry);
  return TRUE;
}

static gboolean
files_lookup (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  struct fuse_entry_param entry = { 0 };
  if (lease_entry (request, request->name, &entry))
    {
      fuse_reply_entry (request->req, &entry);
      return TRUE;
    }
  return reply_node (
      request, dfs_node_lookup (node_of (request), request->name, &entry.attr, cancellable, error),
      &entry);
}

/* `ls -l` of a sandbox that is starting or paused shows files/ as last known. */
static gboolean
is_root_at_rest (const DfsRequest *request)
{
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  if (entry == NULL)
    return FALSE;
  DfsState state = dfs_sandbox_peek_state (entry->sandbox);
  return state != DFS_STATE_RUNNING && state != DFS_STATE_GONE;
}

static gboolean
files_getattr (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  struct stat attr;
  if (is_root_at_rest (request))
    dfs_node_peek (node_of (request), &attr);
  else if (!dfs_node_getattr (node_of (request), &attr, cancellable, error))
    return FALSE;
  gint64 lease =
      g_atomic_int_get (&request->fs->takes_leases) ? dfs_node_lease (node_of (request), &attr) : 0;
  return dfs_request_reply_attr (request, &attr, to_seconds (lease));
}

static const struct timespec *
time_to_set (const DfsRequest *request, unsigned given, unsigned present,
             const struct timespec *time)
{
  static const struct timespec now = { .tv_nsec = UTIME_NOW };
  if ((request->flags & present) != 0)
    return &now;
  return (request->flags & given) != 0 ? time : NULL;
}

static gboolean
files_setattr (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const struct stat *wanted = &request->attr;
  DfsAttrChange change = {
    .mode = (request->flags & FUSE_SET_ATTR_MODE) != 0 ? &wanted->st_mode : NULL,
    .size = (request->flags & FUSE_SET_ATTR_SIZE) != 0 ? &wanted->st_size : NULL,
    .atime = time_to_set (request, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, &wanted->st_atim),
    .mtime = time_to_set (request, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, &wanted->st_mtim),
  };
  /* A chown succeeds and changes nothing. */
  if (change.mode == NULL && change.size == NULL && change.atime == NULL && change.mtime == NULL)
    return files_getattr (request, cancellable, error);

  DfsFile *file = change.size != NULL && request->file.fh != 0 ? file_of (request) : NULL;
  struct stat attr;
  return dfs_node_setattr (node_of (request), file, &change, &attr, cancellable, error)
         && dfs_request_reply_attr (request, &attr, 0);
}

static gboolean
files_access (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  DfsCallers *callers = &request->fs->callers;
  g_autoptr (GError) failure = NULL;
  gboolean ok =
      dfs_node_access (node_of (request), (int) request->flags,
                       dfs_callers_get_flags (callers, caller_of (request)), cancellable, &failure);
  dfs_callers_note_outcome (callers, caller_of (request), failure);
  return ok ? dfs_request_reply_ok (request) : dfs_propagate (error, &failure);
}

static gboolean
files_readlink (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  gboolean is_hook = FALSE;
  g_autofree char *target = dfs_node_readlink (node_of (request), &is_hook, error);
  if (target == NULL)
    return FALSE;
  /* Callers in other process namespaces cannot be told apart. */
  if (is_hook && caller_of (request) == 0)
    return dfs_request_refuse (error, EACCES);
  dfs_callers_note_link (&request->fs->callers, caller_of (request), is_hook);
  fuse_reply_readlink (request->req, target);
  return TRUE;
}

static gboolean
files_statfs (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  struct statvfs usage = { 0 };
  if (!dfs_node_statfs (node_of (request), &usage, cancellable, error))
    return FALSE;
  fuse_reply_statfs (request->req, &usage);
  return TRUE;
}

static gboolean
files_make (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  if (S_ISCHR (request->mode) || S_ISBLK (request->mode) || S_ISSOCK (request->mode))
    return dfs_request_refuse (error, EPERM);
  struct fuse_entry_param entry = { 0 };
  DfsNode *node = dfs_node_make (node_of (request), request->name, request->mode,
                                 request->other_name, &entry.attr, cancellable, error);
  return reply_node (request, node, &entry);
}

static gboolean
files_link (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  struct fuse_entry_param entry = { 0 };
  DfsNode *node = dfs_node_link (node_of (request), dfs_inodes_get_node (request->new_dir),
                                 request->name, &entry.attr, cancellable, error);
  return reply_node (request, node, &entry);
}

static gboolean
files_rename (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return dfs_node_rename (node_of (request), request->name, dfs_inodes_get_node (request->new_dir),
                          request->other_name, request->flags, cancellable, error)
         && dfs_request_reply_ok (request);
}

static gboolean
files_unlink (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return dfs_node_remove (node_of (request), request->name, FALSE, cancellable, error)
         && dfs_request_reply_ok (request);
}

static gboolean
files_rmdir (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return dfs_node_remove (node_of (request), request->name, TRUE, cancellable, error)
         && dfs_request_reply_ok (request);
}

static GArray *
list_node (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return dfs_node_list (node_of (request), cancellable, error);
}

/* Until files/ is first listed, its attributes are made up. tar compares them from after its open
 * with those at its end. A failure is for the readdir to report. */
static gboolean
learn_root (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  if (dfs_inodes_get_entry (request->ino) == NULL || is_root_at_rest (request))
    return TRUE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GArray) entries = list_node (request, cancellable, &failure);
  return !(dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
         || dfs_propagate (error, &failure);
}

static gboolean
files_opendir (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  return learn_root (request, cancellable, error)
         && dfs_node_access (node_of (request), R_OK, 0, cancellable, error)
         && dfs_listing_open (request, list_node, lease_entry, node_of (request));
}

static void
note_read (const DfsRequest *request)
{
  OpenFile *self = dfs_handle_of (&request->file);
  g_atomic_int_set (&self->was_read, TRUE);
  dfs_callers_note_read (self->callers, self->opener);
}

static gboolean
file_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  note_read (request);
  g_autoptr (GBytes) bytes =
      dfs_file_read (file_of (request), request->offset, request->size, cancellable, error);
  return bytes != NULL
         && dfs_request_reply_data (request, g_bytes_get_data (bytes, NULL),
                                    g_bytes_get_size (bytes));
}

static gboolean
file_write (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  DfsWriteKind kind = request->file.writepage                 ? DFS_WRITE_MAPPED_PAGE
                      : (request->file.flags & O_APPEND) != 0 ? DFS_WRITE_AT_END
                                                              : DFS_WRITE_AT_OFFSET;
  gboolean ok = dfs_file_write (file_of (request), request->offset, request->data, request->size,
                                kind, cancellable, error);
  if (!note_outcome (request, ok, cancellable))
    return FALSE;
  fuse_reply_write (request->req, request->size);
  return TRUE;
}

static gboolean
file_allocate (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  if (request->flags != 0)
    return dfs_request_refuse (error, EOPNOTSUPP);
  return dfs_file_extend (file_of (request), (guint64) request->attr.st_size, cancellable, error)
         && dfs_request_reply_ok (request);
}

static gboolean
file_seek (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  guint64 offset = (guint64) request->offset;
  if (!dfs_file_seek (file_of (request), request->flags == SEEK_HOLE, &offset, cancellable, error))
    return FALSE;
  fuse_reply_lseek (request->req, (off_t) offset);
  return TRUE;
}

static gboolean
file_copy (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  const OpenFile *target = GSIZE_TO_POINTER (request->target_fh);
  gsize size = request->size;
  note_read (request);
  if (!dfs_file_copy (file_of (request), (guint64) request->offset, target->file,
                      (guint64) request->target_offset, &size, cancellable, error))
    return FALSE;
  fuse_reply_write (request->req, size);
  return TRUE;
}

/* Each command that `make > log` starts closes a copy, and must not send half of the new log. */
static gboolean
rewrite_goes_on (const DfsRequest *request, const OpenFile *self)
{
  if (!dfs_file_awaits_last_close (self->file))
    return FALSE;
  struct stat attr;
  dfs_node_peek (node_of (request), &attr);
  return dfs_holders_remain (self->opener, caller_of (request), attr.st_ino);
}

static gboolean
file_flush (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  OpenFile *self = dfs_handle_of (&request->file);
  if (rewrite_goes_on (request, self))
    return dfs_request_reply_ok (request);
  /* A program that catches Ctrl-C closes its files on the way out, and must not wait again. The
   * change is journaled all the same. */
  if (g_atomic_int_get (&self->interrupted) && cancellable != DFS_NO_WAIT)
    g_cancellable_cancel (cancellable);
  return note_outcome (request, dfs_file_flush (self->file, cancellable, error), cancellable)
         && dfs_request_reply_ok (request);
}

static void
file_release (DfsHandle *handle)
{
  g_autofree OpenFile *self = (OpenFile *) handle;
  if (!g_atomic_int_get (&self->was_read) && dfs_file_was_opened_cold (self->file))
    dfs_callers_note_closed_unread (self->callers, self->opener);
  dfs_file_release (self->file);
}

static const DfsHandleType file_type = { .read = file_read,
                                         .write = file_write,
                                         .allocate = file_allocate,
                                         .seek = file_seek,
                                         .copy = file_copy,
                                         .flush = file_flush,
                                         .release = file_release };

static gboolean
files_fsync (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  gboolean ok = dfs_node_fsync (node_of (request), cancellable, error);
  const DfsHandle *handle = dfs_handle_of (&request->file);
  if (handle->type == &file_type)
    note_outcome (request, ok, cancellable);
  return ok && dfs_request_reply_ok (request);
}

static void
add_handle (DfsRequest *request, DfsFile *file, DfsCallFlags call)
{
  if ((call & DFS_CALL_THROUGH_LINK) == 0)
    dfs_file_watch_settings (file, caller_of (request));
  OpenFile *self = g_new0 (OpenFile, 1);
  self->file = file;
  self->callers = &request->fs->callers;
  self->opener = caller_of (request);
  dfs_handle_add (request, &self->handle, &file_type);
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 11)
  request->file.noflush = (request->file.flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
#endif
}

static gboolean
files_open (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  DfsCallers *callers = &request->fs->callers;
  DfsPages pages = DFS_PAGES_DROP;
  g_autoptr (GError) failure = NULL;
  DfsCallFlags call = dfs_callers_get_flags (callers, caller_of (request));
  DfsFile *file =
      dfs_node_open (node_of (request), request->file.flags, call, &pages, cancellable, &failure);
  dfs_callers_note_outcome (callers, caller_of (request), failure);
  if (file == NULL)
    return dfs_propagate (error, &failure);
  add_handle (request, file, call);
  request->file.keep_cache = pages == DFS_PAGES_KEEP;
  request->file.direct_io = pages == DFS_PAGES_BYPASS;
  fuse_reply_open (request->req, &request->file);
  return TRUE;
}

static gboolean
files_create (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  struct fuse_entry_param entry = { 0 };
  DfsCallers *callers = &request->fs->callers;
  DfsCallFlags call = dfs_callers_get_flags (callers, caller_of (request));
  g_autoptr (GError) failure = NULL;
  DfsFile *file = dfs_node_create (node_of (request), request->name, request->mode,
                                   request->file.flags, &entry.attr, cancellable, &failure);
  dfs_callers_note_outcome (callers, caller_of (request), failure);
  if (file == NULL)
    return dfs_propagate (error, &failure);
  add_handle (request, file, call);
  count_lookup (request, dfs_file_get_node (file), &entry);
  entry.attr_timeout = NEW_FILE_SECONDS;
  fuse_reply_create (request->req, &entry, &request->file);
  return TRUE;
}

const DfsNodeOps dfs_files_ops = {
  .lookup = files_lookup,
  .getattr = files_getattr,
  .setattr = files_setattr,
  .access = files_access,
  .readlink = files_readlink,
  .statfs = files_statfs,
  .make = files_make,
  .create = files_create,
  .link = files_link,
  .rename = files_rename,
  .unlink = files_unlink,
  .rmdir = files_rmdir,
  .open = files_open,
  .opendir = files_opendir,
  .fsync = files_fsync,
};
