#include "cache/writeback/layers.h"

#include "cache/journal/segment.h"
#include "cache/tree/chunks.h"
#include "shell/read/read.h"

enum
{
  MAX_ABSORBED_BYTES = 8 * 1024 * 1024,
};

static guint64
kept_by (const DfsPending *layer)
{
  return layer->change.kept + layer->shift;
}

/* The writes that show from @offset on. Sets how much of the sandbox's file shows beneath them. */
static GPtrArray *
find_layers (DfsNode *node, guint64 offset, guint64 *out_base_size)
{
  GPtrArray *layers = g_ptr_array_new ();
  *out_base_size = node->base.size;
  if (node->dirty != NULL)
    g_ptr_array_add (layers, node->dirty);
  for (GList *link = node->layers; link != NULL; link = link->next)
    g_ptr_array_add (layers, link->data);
  for (guint i = 0; i < layers->len; i++)
    {
      guint64 kept = kept_by (layers->pdata[i]);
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
    {
      const DfsPending *layer = layers->pdata[i];
      if ((gint64) start >= layer->shift
          && dfs_extents_cover (layer->change.extents, start - layer->shift, end - layer->shift))
        return TRUE;
    }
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
apply_layer (const DfsPending *layer, guint64 offset, guint8 *buffer, gsize size, GError **error)
{
  gsize kept = CLAMP (kept_by (layer), offset, offset + size) - offset;
  memset (buffer + kept, 0, size - kept);
  /* An append that has moved has nothing before its start. */
  gsize skip = layer->shift != 0 ? kept : 0;
  return skip == size
         || dfs_extents_read (layer->change.extents, offset + skip - layer->shift, buffer + skip,
                              size - skip, error);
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

/* Returns %FALSE if a data file cannot be read. */
static gboolean
absorb_chunk (DfsNode *node, const DfsPending *layer, guint64 index)
{
  const DfsChange *change = &layer->change;
  guint64 start = index * DFS_CHUNK_BYTES;
  gsize size = MIN (DFS_CHUNK_BYTES, change->size - start);
  g_autoptr (GBytes) old = dfs_chunks_get (node->content, index);
  if (old == NULL && start < change->kept
      && !dfs_extents_cover (change->extents, start, start + size))
    return TRUE;
  g_autofree guint8 *buffer = g_malloc0 (size);
  if (old != NULL && g_bytes_get_size (old) > 0)
    memcpy (buffer, g_bytes_get_data (old, NULL), MIN (size, g_bytes_get_size (old)));
  if (!apply_layer (layer, start, buffer, size, NULL))
    return FALSE;
  dfs_chunks_put (node->content, index, g_bytes_new_take (g_steal_pointer (&buffer), size));
  node->was_fetched = TRUE;
  return TRUE;
}

void
dfs_layers_absorb (DfsNode *node, const DfsPending *layer)
{
  const DfsChange *change = &layer->change;
  gboolean ok = layer->shift == 0 && dfs_change_data_size (change) <= MAX_ABSORBED_BYTES;
  if (!ok || change->kept < node->base.size)
    dfs_node_drop_content (node);
  node->base.size = change->size + layer->shift;

  guint64 index = 0;
  for (guint i = 0; ok && i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      for (index = MAX (index, extent->offset / DFS_CHUNK_BYTES);
           ok && index * DFS_CHUNK_BYTES < extent->offset + extent->length; index++)
        if (!(ok = absorb_chunk (node, layer, index)))
          dfs_node_drop_content (node);
    }
}

gboolean
dfs_layers_hold_data (DfsNode *node)
{
  for (GList *link = node->layers; link != NULL; link = link->next)
    if (dfs_change_data_size (&((DfsPending *) link->data)->change) > 0)
      return TRUE;
  return FALSE;
}

gboolean
dfs_layers_only_append (DfsNode *node)
{
  guint appends = 0;
  for (GList *link = node->layers; link != NULL; link = link->next)
    appends += ((DfsPending *) link->data)->change.kind == DFS_CHANGE_APPEND;
  return dfs_node_is_busy (node) && !node->unborn && appends == node->pending
         && (node->dirty == NULL || node->dirty->change.kind == DFS_CHANGE_APPEND);
}

void
dfs_layers_rebase (DfsNode *node, guint64 base_size)
{
  g_assert (node->dirty == NULL);
  gint64 shift = (gint64) base_size - (gint64) node->base.size;
  for (GList *link = node->layers; link != NULL; link = link->next)
    ((DfsPending *) link->data)->shift += shift;
  node->size += shift;
}
