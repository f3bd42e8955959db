#include "fs/handle.h"

void
dfs_handle_add (DfsRequest *request, DfsHandle *handle, const DfsHandleType *type)
{
  *handle = (DfsHandle){ type, { .data = handle } };
  request->file.fh = GPOINTER_TO_SIZE (handle);
  g_mutex_lock (&request->fs->lock);
  g_queue_push_tail_link (&request->fs->handles, &handle->link);
  g_mutex_unlock (&request->fs->lock);
}

gboolean
dfs_handle_reply_open (DfsRequest *request, DfsHandle *handle, const DfsHandleType *type)
{
  dfs_handle_add (request, handle, type);
  fuse_reply_open (request->req, &request->file);
  return TRUE;
}

void
dfs_handle_release (DfsFs *fs, DfsHandle *handle)
{
  g_mutex_lock (&fs->lock);
  g_queue_unlink (&fs->handles, &handle->link);
  g_mutex_unlock (&fs->lock);
  handle->type->release (handle);
}

void
dfs_handle_release_all (DfsFs *fs)
{
  while (!g_queue_is_empty (&fs->handles))
    dfs_handle_release (fs, g_queue_peek_head (&fs->handles));
}
