#include "cache/fetch/prefetch.h"

#include "cache/fetch/fill.h"
#include "cache/fetch/trail.h"
#include "cache/tree/chunks.h"
#include "shell/read/read.h"

#define MIB ((gsize) 1024 * 1024)
#define NEAR_BYTES (MIB / 2)
#define FIRST_REQUEST_BYTES (3 * MIB / 2)
#define MAX_REQUEST_BYTES (4 * MIB)
#define FIRST_WINDOW_BYTES (6 * MIB)
#define MAX_WINDOW_BYTES (32 * MIB)
#define SAME_READER_TIMEOUT DFS_SECONDS (2)
/* The next files may compress less than the last, and a reply that is too long needs paging. */
#define SHRINKAGE_MARGIN 1.5

enum
{
  WINDOW_GROWTH = 3,
  MAX_REQUESTS = 4,
};

struct DfsPrefetch
{
  DfsDownloads *downloads;
  DfsListFunc list;
  gpointer list_data;
  gboolean awaits_listing;
  guint requests; /* under way */

  /* What we know of the reading program. */
  gint64 last_seen_at;
  DfsTrail *trail; /* nullable */
  guint64 used;    /* bytes of prefetched files that it has read */
  guint64 unread;  /* bytes prefetched since its last miss that it has not read */
  guint pass;      /* rises when it starts, or starts again */
  gboolean by_name;
  guint64 last_dir; /* this and the following describe the last file that it began to read */
  guint64 last_number;
  char *last_name;
  gboolean last_was_prefetched;
  guint64 last_large_miss; /* that file's size if it was a large miss, or 0 */
};

DfsPrefetch *
dfs_prefetch_new (DfsDownloads *downloads, DfsListFunc list, gpointer data)
{
  DfsPrefetch *self = g_new0 (DfsPrefetch, 1);
  self->downloads = downloads;
  self->list = list;
  self->list_data = data;
  return self;
}

void
dfs_prefetch_free (DfsPrefetch *self)
{
  g_free (self->last_name);
  g_free (self);
}

void
dfs_prefetch_stop (DfsPrefetch *self)
{
  g_clear_pointer (&self->trail, dfs_trail_free);
}

static guint64
window_size (const DfsPrefetch *self)
{
  return MIN (MIN (FIRST_WINDOW_BYTES + WINDOW_GROWTH * self->used, MAX_WINDOW_BYTES),
              dfs_chunks_capacity () / 2);
}

static gsize
request_bytes (DfsPrefetch *self)
{
  double shrinkage = CLAMP (self->downloads->shrinkage * SHRINKAGE_MARGIN, 0.25, 1);
  return dfs_downloads_fit (self->downloads,
                            CLAMP (self->used, FIRST_REQUEST_BYTES, MAX_REQUEST_BYTES), shrinkage);
}

/* Large files are prefetched only for a reader that has read much. Others tend to skip them.
 * Files beyond an unlisted directory would fill the window long before they are read, so this
 * returns %NULL while that directory may be about to be listed. */
static DfsNode *
peek_next (DfsPrefetch *self, DfsTrail *trail)
{
  guint64 max_size = CLAMP (2 * self->used, DFS_SMALL_FILE_BYTES,
                            MAX (window_size (self) / 2, DFS_SMALL_FILE_BYTES));
  DfsNode *node;
  while ((node = dfs_trail_peek (trail, max_size)) != NULL && node->dir != NULL)
    {
      self->awaits_listing = self->list (node, self->list_data);
      if (self->awaits_listing)
        return NULL;
      dfs_trail_advance (trail);
    }
  return node;
}

static void
note_prefetched (DfsPrefetch *self, DfsNode *node)
{
  node->was_guessed = TRUE;
  self->unread += node->size;
}

static void
fill (DfsPrefetch *self, DfsDownload *download, DfsTrail *trail, gsize limit)
{
  for (DfsNode *node; (node = peek_next (self, trail)) != NULL
                      && dfs_download_add_neighbour (download, node, limit);)
    note_prefetched (self, node);
}

static void keep_ahead (DfsPrefetch *self);

static void
end_request (DfsNode *node G_GNUC_UNUSED, gboolean ok, gpointer data)
{
  DfsPrefetch *self = data;
  self->requests--;
  /* The trail could otherwise offer the same files for ever. The next miss starts a new one. */
  if (!ok)
    dfs_prefetch_stop (self);
  keep_ahead (self);
}

/* Downloads all of @node, in as many requests as that takes. Other files fill up the last. */
static gboolean
start_requests (DfsPrefetch *self, DfsNode *node, gsize limit)
{
  guint64 count = dfs_chunks_in (node->size);
  note_prefetched (self, node);
  for (guint64 first = 0; first < count;)
    {
      guint chunks = MIN (count - first, limit / DFS_CHUNK_BYTES);
      DfsDownload *download =
          dfs_download_new (self->downloads, node, first, chunks, 0, DFS_PRIORITY_PREFETCH);
      first += chunks;
      if (first == count)
        fill (self, download, self->trail, limit);
      if (!dfs_download_start (download, end_request, self))
        return FALSE;
      self->requests++;
    }
  return TRUE;
}

static void
keep_ahead (DfsPrefetch *self)
{
  while (self->trail != NULL && self->requests < MAX_REQUESTS
         && dfs_downloads_may_guess (self->downloads))
    {
      gsize limit = request_bytes (self);
      if (self->unread + limit > window_size (self))
        return;
      DfsNode *node = peek_next (self, self->trail);
      if (node == NULL && self->awaits_listing)
        return;
      if (node == NULL || !start_requests (self, node, limit))
        dfs_prefetch_stop (self);
    }
}

void
dfs_prefetch_resume (DfsPrefetch *self)
{
  if (!self->awaits_listing)
    return;
  self->awaits_listing = FALSE;
  keep_ahead (self);
}

/* Two consecutive files of a directory show whether the reader sorts by name or by inode number,
 * if those orders differ for them. */
static void
note_begun (DfsPrefetch *self, DfsNode *node)
{
  const DfsName *name = node->names->data;
  if (self->last_dir == name->dir->ino)
    {
      gboolean name_follows = strcmp (name->name, self->last_name) > 0;
      if (name_follows != (node->number > self->last_number))
        self->by_name = name_follows;
    }
  self->last_dir = name->dir->ino;
  self->last_number = node->number;
  g_free (self->last_name);
  self->last_name = g_strdup (name->name);
  self->last_seen_at = dfs_monotonic_time ();
  self->last_was_prefetched = FALSE;
  self->last_large_miss = 0;
  node->pass = self->pass;
}

static gboolean
is_same_reader (const DfsPrefetch *self)
{
  return dfs_monotonic_time () < self->last_seen_at + SAME_READER_TIMEOUT;
}

static DfsTrail *
trail_in_directory (const DfsPrefetch *self, DfsNode *origin)
{
  return dfs_trail_new (origin, (DfsReaderHabits){ .by_name = self->by_name, .pass = self->pass });
}

/* A prefetched file was evicted unread. The window does not grow, as that would evict more. */
static void
refetch_evicted (DfsPrefetch *self, DfsDownload *download)
{
  self->last_was_prefetched = FALSE;
  g_autoptr (DfsTrail) trail = trail_in_directory (self, download->node);
  guint64 unread = self->unread; /* these files are counted already */
  fill (self, download, trail, dfs_downloads_fit (self->downloads, FIRST_REQUEST_BYTES, 1));
  self->unread = unread;
}

/* A second miss soon after the first looks like a reader of the whole tree. */
void
dfs_prefetch_note_miss (DfsPrefetch *self, DfsDownload *download)
{
  DfsNode *node = download->node;
  if (node->names == NULL)
    return;
  if (self->last_was_prefetched && self->last_number == node->number && !node->guess_failed)
    {
      refetch_evicted (self, download);
      return;
    }
  gboolean whole_tree = is_same_reader (self);
  self->pass += !whole_tree || node->pass == self->pass;
  note_begun (self, node);
  dfs_prefetch_stop (self);
  self->used = whole_tree ? self->used / 2 : 0;
  self->unread = 0;
  /* A file that is read again says nothing about those that were never read. */
  DfsReaderHabits habits = { .whole_tree = whole_tree,
                             .by_name = self->by_name,
                             .reads_again = node->was_read,
                             .pass = self->pass };
  g_autoptr (DfsTrail) trail = dfs_trail_new (node, habits);
  if (!whole_tree && node->size > DFS_SMALL_FILE_BYTES)
    return;
  fill (self, download, trail,
        dfs_downloads_fit (self->downloads, whole_tree ? FIRST_REQUEST_BYTES : NEAR_BYTES, 1));
  if (whole_tree)
    self->trail = g_steal_pointer (&trail);
  keep_ahead (self);
}

/* After two large misses in a row in one directory, we prefetch the rest of that directory only. */
void
dfs_prefetch_note_large_miss (DfsPrefetch *self, DfsNode *node)
{
  if (node->names == NULL)
    return;
  gboolean same_dir = self->last_dir == dfs_node_parent (node)->ino;
  guint64 before = same_dir && is_same_reader (self) ? self->last_large_miss : 0;
  note_begun (self, node);
  self->last_large_miss = node->size;
  if (before == 0)
    return;
  dfs_prefetch_stop (self);
  self->used = before + node->size;
  self->unread = 0;
  self->trail = trail_in_directory (self, node);
  keep_ahead (self);
}

void
dfs_prefetch_note_read (DfsPrefetch *self, DfsNode *node)
{
  if (!node->was_guessed || node->names == NULL)
    return;
  node->was_guessed = FALSE;
  note_begun (self, node);
  self->last_was_prefetched = TRUE;
  self->used += node->size;
  self->unread -= MIN (node->size, self->unread);
  keep_ahead (self);
}
