#include "cache/writeback/layers.h"

#include "cache/journal/spool.h"
#include "cache/tree/chunks.h"
#include "shell/read.h"

enum
{
  MAX_ABSORBED_BYTES = 8 * 1024 * 1024,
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
    g_ptr_array_add (layers, &((DfsPending *) link->data)->change);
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

GBytes *
dfs_layers_read (DfsNode *node, guint64 offset, gsize size, guint64 *out_missing, GError **error)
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

/* Returns %FALSE if the spool cannot be read. */
static gboolean
absorb_chunk (DfsNode *node, const DfsChange *change, guint64 index)
{
  guint64 start = index * DFS_CHUNK_BYTES;
  gsize size = MIN (DFS_CHUNK_BYTES, change->size - start);
  g_autoptr (GBytes) old = dfs_chunks_get (node->content, index);
  if (old == NULL && start < change->kept
      && !dfs_extents_cover (change->extents, start, start + size))
    return TRUE;
  g_autofree guint8 *buffer = g_malloc0 (size);
  if (old != NULL && g_bytes_get_size (old) > 0)
    memcpy (buffer, g_bytes_get_data (old, NULL), MIN (size, g_bytes_get_size (old)));
  if (!apply_layer (change, start, buffer, size, NULL))
    return FALSE;
  dfs_chunks_put (node->content, index, buffer, size);
  node->was_fetched = TRUE;
  return TRUE;
}

void
dfs_layers_absorb (DfsNode *node, const DfsChange *change)
{
  gboolean ok = dfs_change_data_size (change) <= MAX_ABSORBED_BYTES;
  if (!ok || change->kept < node->base.size)
    dfs_node_drop_content (node);
  node->base.size = change->size;

  guint64 index = 0;
  for (guint i = 0; ok && i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      for (index = MAX (index, extent->offset / DFS_CHUNK_BYTES);
           ok && index * DFS_CHUNK_BYTES < extent->offset + extent->length; index++)
        if (!(ok = absorb_chunk (node, change, index)))
          dfs_node_drop_content (node);
    }
}
