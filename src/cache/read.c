/* A read is the sandbox's chunks with the pending writes laid over them, oldest first. */
#include "shell/read.h"
#include "cache/chunks.h"
#include "cache/private.h"
#include "cache/spool.h"

enum
{
  SEQUENCE_SLACK = 1024 * 1024, /* the kernel's own read-ahead arrives out of order */
  MAX_ABSORBED_BYTES = 8 * 1024 * 1024,
  PATIENT_ROUNDS = 4,
  MAX_ROUNDS = 12,
};

/* The writes that show from @offset on. Sets how much of the sandbox's file shows beneath them. */
static GPtrArray *
find_layers (DfsNode *node, guint64 offset, guint64 *out_base_size)
{
  GPtrArray *layers = g_ptr_array_new ();
  *out_base_size = node->base.size;
  if (node->dirty != NULL)
    g_ptr_array_add (layers, &node->dirty->change);
  for (GList *link = node->layers; link != NULL; link = link->next)
    g_ptr_array_add (layers, &((DfsOp *) link->data)->change);
  for (guint i = 0; i < layers->len; i++)
    {
      guint64 kept = ((DfsChange *) layers->pdata[i])->kept;
      *out_base_size = MIN (*out_base_size, kept);
      if (kept <= offset)
        g_ptr_array_set_size (layers, (gint) i + 1);
    }
  return layers;
}

static gboolean
is_covered (GPtrArray *layers, guint64 start, guint64 end)
{
  for (guint i = 0; i < layers->len; i++)
    if (dfs_extents_cover (((DfsChange *) layers->pdata[i])->extents, start, end))
      return TRUE;
  return FALSE;
}

/* Copies what is cached of the range. Returns %FALSE, and the first chunk that is not. */
static gboolean
copy_chunks (DfsNode *node, GPtrArray *layers, guint64 offset, guint64 end, guint8 *buffer,
             guint64 *out_missing)
{
  for (guint64 at = offset, next; at < end; at = next)
    {
      guint64 index = at / DFS_CHUNK_BYTES;
      next = MIN ((index + 1) * DFS_CHUNK_BYTES, end);
      if (is_covered (layers, at, next))
        continue;
      g_autoptr (GBytes) chunk = dfs_chunks_get (node->content, index);
      *out_missing = index;
      if (chunk == NULL)
        return FALSE;
      gsize size;
      const guint8 *data = g_bytes_get_data (chunk, &size);
      gsize skip = at % DFS_CHUNK_BYTES;
      if (skip < size)
        memcpy (buffer + (at - offset), data + skip, MIN (size - skip, next - at));
    }
  return TRUE;
}

static gboolean
apply_layer (const DfsChange *layer, guint64 offset, guint8 *buffer, gsize size, GError **error)
{
  gsize kept = CLAMP (layer->kept, offset, offset + size) - offset;
  memset (buffer + kept, 0, size - kept);
  return dfs_extents_read (layer->extents, offset, buffer, size, error);
}

/* Returns %NULL with no error if chunk @out_missing is needed first. */
static GBytes *
assemble (DfsNode *node, guint64 offset, gsize size, guint64 *out_missing, GError **error)
{
  size = MIN (size, MAX (node->size, offset) - offset);
  if (size == 0)
    return g_bytes_new (NULL, 0);
  guint64 base_size;
  g_autoptr (GPtrArray) layers = find_layers (node, offset, &base_size);
  g_autofree guint8 *buffer = g_malloc0 (size);
  if (!copy_chunks (node, layers, offset, MIN (offset + size, base_size), buffer, out_missing))
    return NULL;
  for (guint i = layers->len; i-- > 0;)
    if (!apply_layer (layers->pdata[i], offset, buffer, size, error))
      return NULL;
  return g_bytes_new_take (g_steal_pointer (&buffer), size);
}

static void
note_read (DfsFile *self, guint64 offset, gsize size)
{
  gboolean in_sequence =
      offset <= self->next_offset + SEQUENCE_SLACK && offset + SEQUENCE_SLACK >= self->next_offset;
  self->streak = (in_sequence ? self->streak : 0) + size;
  self->next_offset = in_sequence ? MAX (self->next_offset, offset + size) : offset + size;
  self->node->was_read = TRUE;
  dfs_download_ahead (self);
}

GBytes *
dfs_file_read (DfsFile *self, off_t offset, gsize size, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = node->cache;
  DFS_LOCK (&cache->lock);
  if (!dfs_node_refresh (node, cancellable, error))
    return NULL;

  g_autoptr (GError) failure = NULL;
  for (guint round = 0; round < MAX_ROUNDS && dfs_cache_check (cache, &failure);)
    {
      guint64 missing = 0;
      GBytes *data = assemble (node, offset, size, &missing, &failure);
      if (data != NULL)
        {
          cache->stats->cache_hits += round == 0;
          note_read (self, offset, g_bytes_get_size (data));
          return data;
        }
      if (failure != NULL || (cancellable == DFS_NO_WAIT && !dfs_may_wait (cancellable, &failure)))
        break;

      /* A file that keeps changing has to come in one piece. */
      gboolean patient = round < PATIENT_ROUNDS;
      gboolean coming = patient && dfs_download_is_under_way (node, missing);
      round += !coming;
      if (!(coming ? dfs_cache_wait (cache, cancellable, &failure)
                   : dfs_download (self, patient ? missing : offset / DFS_CHUNK_BYTES,
                                   (offset + size - 1) / DFS_CHUNK_BYTES, cancellable, &failure)))
        break;
    }
  if (failure == NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail_errno (error, ESTALE, "Reading a file that is gone or keeps changing");
  else
    dfs_propagate (error, &failure);
  return NULL;
}

/* Returns %FALSE if the spool cannot be read. */
static gboolean
absorb_chunk (DfsNode *self, const DfsChange *change, guint64 index)
{
  guint64 start = index * DFS_CHUNK_BYTES;
  gsize size = MIN (DFS_CHUNK_BYTES, change->size - start);
  g_autoptr (GBytes) old = dfs_chunks_get (self->content, index);
  if (old == NULL && start < change->kept
      && !dfs_extents_cover (change->extents, start, start + size))
    return TRUE;
  g_autofree guint8 *buffer = g_malloc0 (size);
  if (old != NULL && g_bytes_get_size (old) > 0)
    memcpy (buffer, g_bytes_get_data (old, NULL), MIN (size, g_bytes_get_size (old)));
  if (!apply_layer (change, start, buffer, size, NULL))
    return FALSE;
  dfs_chunks_put (self->content, index, buffer, size);
  self->was_fetched = TRUE;
  return TRUE;
}

void
dfs_node_absorb (DfsNode *self, const DfsChange *change)
{
  gboolean ok = dfs_change_data_size (change) <= MAX_ABSORBED_BYTES;
  if (!ok || change->kept < self->base.size)
    dfs_node_drop_content (self);
  self->base.size = change->size;

  guint64 index = 0;
  for (guint i = 0; ok && i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      for (index = MAX (index, extent->offset / DFS_CHUNK_BYTES);
           ok && index * DFS_CHUNK_BYTES < extent->offset + extent->length; index++)
        if (!(ok = absorb_chunk (self, change, index)))
          dfs_node_drop_content (self);
    }
}
