#include "fs/listing.h"

#include "fs/handle.h"
#include "fs/inodes.h"
#include "fs/removal.h"

/* The kernel sends one readdir at a time for each handle. */
typedef struct
{
  DfsHandle handle;
  DfsListFunc list;
  DfsPeekFunc peek; /* nullable */
  GArray *entries;
  DfsNode *dir;    /* nullable */
  DfsVisit *visit; /* nullable */
} Listing;

/* Returns the room that it needs, and adds it only if there is that much. */
static gsize
add_entry (Listing *self, DfsRequest *request, guint64 index, char *buffer, gsize room)
{
  const DfsDirEntry *entry = &g_array_index (self->entries, DfsDirEntry, index);
  struct fuse_entry_param found = { .attr = { .st_ino = entry->ino, .st_mode = entry->type } };
  off_t next = (off_t) index + 1;
  if (!request->plus)
    return fuse_add_direntry (request->req, buffer, room, entry->name, &found.attr, next);
  gsize needed = fuse_add_direntry_plus (request->req, NULL, 0, entry->name, NULL, 0);
  if (needed > room)
    return needed;
  if (self->peek != NULL)
    self->peek (request, entry->name, &found);
  return fuse_add_direntry_plus (request->req, buffer, room, entry->name, &found, next);
}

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
      gsize needed = add_entry (self, request, i, buffer + used, request->size - used);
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
  g_clear_pointer (&self->visit, dfs_removals_close_folder);
}

gboolean
dfs_listing_open (DfsRequest *request, DfsListFunc list, DfsPeekFunc peek, DfsNode *dir)
{
  static const DfsHandleType type = { .read = listing_read, .release = listing_release };
  Listing *self = g_new0 (Listing, 1);
  self->list = list;
  self->peek = peek;
  self->dir = dir != NULL ? dfs_node_open_dir (dir) : NULL;
  const DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  if (entry != NULL && entry->kind->removed_whole)
    self->visit =
        dfs_removals_open_folder (request->fs->removals, fuse_req_ctx (request->req)->pid, entry);
  return dfs_handle_reply_open (request, &self->handle, &type);
}
