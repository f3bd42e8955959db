#include "cache/fetch/fill.h"

#include "cache/fetch/merge.h"
#include "cache/tree/chunks.h"
#include "cache/tree/readers.h"
#include "shell/codec.h"

/* A file that was kept for its readers may be a copy, and keeping it has made sure of it. One
 * that lost its name while the request was under way has no such guarantee. */
static gboolean
is_another_file (DfsNode *node, const DfsContent *content)
{
  if (node->names == NULL && node->pending == 0)
    return node->lost;
  return (node->base.ino != 0 && node->base.ino != content->attrs.ino)
         || (dfs_node_is_pinned (node) && content->born > MAX (node->born_by, node->written_at));
}

/* A name cannot come to another file without a change to its directory. */
static void
verify_same_file (DfsNode *node, const DfsContent *content)
{
  const DfsUnverifiedChange *unverified = dfs_node_get_unverified_change (node);
  if (unverified != NULL && !unverified->predates_open
      && (content->born != 0 || content->dir_changed_at < node->readers->named_by))
    dfs_node_clear_unverified_change (node);
}

void
dfs_fill_lose_name (DfsNode *node, guint64 name_id)
{
  if (!dfs_node_use_name (node, name_id))
    return;
  const DfsName *name = node->names->data;
  g_autofree char *text = g_strdup (name->name);
  dfs_dir_unlist (name->dir, FALSE);
  if (!dfs_node_is_busy (node))
    dfs_dir_lose (name->dir, text);
}

gboolean
dfs_fill_chunks (DfsQueue *queue, DfsNode *node, guint64 name_id, guint64 first_chunk, guint chunks,
                 const DfsContent *content, gint64 asked_at)
{
  gsize size;
  const guint8 *data = g_bytes_get_data (content->data, &size);
  guint64 offset = first_chunk * DFS_CHUNK_BYTES;
  if (is_another_file (node, content)
      && (dfs_node_is_pinned (node) || dfs_node_is_busy (node) || node->names == NULL
          || node->names->next != NULL))
    {
      dfs_fill_lose_name (node, name_id);
      return FALSE;
    }
  if (dfs_layers_only_append (node))
    dfs_merge_beneath_appends (queue, node, &content->attrs);

  /* Beneath other pending writes, the base must stay as it is. */
  if (dfs_node_is_busy (node) || node->names == NULL)
    {
      gsize wanted = MIN (chunks * DFS_CHUNK_BYTES, MAX (node->base.size, offset) - offset);
      if (size < wanted)
        return FALSE;
      size = wanted;
      node->racy |= !dfs_node_matches (node, &content->attrs);
    }
  else if (!dfs_merge_attrs (node, &content->attrs, asked_at))
    return TRUE;

  verify_same_file (node, content);
  node->torn |= content->torn;
  /* The time that we set ourselves would not survive someone else's write. */
  node->racy |= content->racy && content->attrs.mtime + DFS_NANO > content->attrs.ctime;
  node->was_fetched = TRUE;
  if (size >= 2 * DFS_CHUNK_BYTES)
    node->incompressible = !dfs_data_compresses (data, size);
  for (gsize done = 0; done < size; done += DFS_CHUNK_BYTES)
    dfs_chunks_put (node->content, first_chunk + done / DFS_CHUNK_BYTES,
                    g_bytes_new_from_bytes (content->chunks->pdata[done / DFS_CHUNK_BYTES], 0,
                                            MIN (DFS_CHUNK_BYTES, size - done)));
  return TRUE;
}

void
dfs_fill_forget_if_evicted (DfsNode *node)
{
  if (!node->was_fetched || node->base.size > DFS_SMALL_FILE_BYTES || node->opens > 0
      || dfs_node_is_busy (node) || dfs_chunks_has_all (node->content, node->base.size))
    return;
  dfs_node_drop_content (node);
  node->kernel_is_stale = TRUE;
}
