#include "fs/listing.h"

#include "fs/handle.h"

/* The kernel sends one readdir at a time for each handle. */
typedef struct
{
  DfsHandle handle;
  DfsListFunc list;
  GArray *entries;
  DfsNode *dir; /* nullable */
} Listing;

static gboolean
listing_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  Listing *self = dfs_handle_of (&request->file);
  if (request->offset == 0 || self->entries == NULL)
    {
      g_clear_pointer (&self->entries, g_array_unref);
      self->entries = self->list (request, cancellable, error);
      if (self->entries == NULL)
        return FALSE;
    }

  g_autofree char *buffer = g_malloc (request->size);
  gsize used = 0;
  for (guint64 i = (guint64) request->offset; i < self->entries->len; i++)
    {
      const DfsDirEntry *entry = &g_array_index (self->entries, DfsDirEntry, i);
      struct stat attr = { .st_ino = entry->ino, .st_mode = entry->type };
      gsize needed = fuse_add_direntry (request->req, buffer + used, request->size - used,
                                        entry->name, &attr, (off_t) i + 1);
      if (needed > request->size - used)
        break;
      used += needed;
    }
  return dfs_request_reply_data (request, buffer, used);
}

static void
listing_release (DfsHandle *handle)
{
  g_autofree Listing *self = (Listing *) handle;
  g_clear_pointer (&self->entries, g_array_unref);
  g_clear_pointer (&self->dir, dfs_node_close_dir);
}

gboolean
dfs_listing_open (DfsRequest *request, DfsListFunc list, DfsNode *dir)
{
  static const DfsHandleType type = { .read = listing_read, .release = listing_release };
  Listing *self = g_new0 (Listing, 1);
  self->list = list;
  self->dir = dir != NULL ? dfs_node_open_dir (dir) : NULL;
  return dfs_handle_reply_open (request, &self->handle, &type);
}
