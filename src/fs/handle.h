/* An open file or directory. The mount keeps them all, as an unmount may drop their releases. */
#pragma once

#include "fs/request.h"

typedef struct DfsHandle DfsHandle;

typedef struct
{
  DfsHandler read;  /* also readdir */
  DfsHandler write; /* optional if the file never opens for writing */
  DfsHandler flush; /* optional, like the next */
  DfsHandler allocate;
  DfsHandler seek;
  DfsHandler copy; /* to a handle of the same type */
  /* Optional. Takes @waiter, which may be %NULL, and returns the events that are ready. */
  unsigned (*poll) (DfsHandle *self, struct fuse_pollhandle *waiter);
  /* Frees the handle. Never waits. */
  void (*release) (DfsHandle *self);
} DfsHandleType;

/* The start of each type's own struct. */
struct DfsHandle
{
  const DfsHandleType *type;
  GList link; /* under the mount's lock */
};

/* Takes @handle and puts it in @request's file. */
void dfs_handle_add (DfsRequest *request, DfsHandle *handle, const DfsHandleType *type);
/* Likewise, and replies to the open. Returns %TRUE. */
gboolean dfs_handle_reply_open (DfsRequest *request, DfsHandle *handle, const DfsHandleType *type);
void dfs_handle_release (DfsFs *fs, DfsHandle *handle);
/* Once no call is served any more. */
void dfs_handle_release_all (DfsFs *fs);

static inline gpointer
dfs_handle_of (const struct fuse_file_info *file)
{
  return GSIZE_TO_POINTER (file->fh);
}
