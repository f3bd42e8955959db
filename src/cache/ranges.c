/* What open files ask the sandbox in place of reading: a copy within it, and where the holes are.
 */
#include "cache/fetch/merge.h"
#include "cache/private.h"
#include "cache/tree/readers.h"
#include "shell/read/holes.h"
#include "shell/write/copy.h"

enum
{
  MIN_COPY_BYTES = 512 * 1024,        /* less goes quicker in a batch, together with other files */
  MAX_COPY_BYTES = 256 * 1024 * 1024, /* so that one command ends in time */
  MIN_HOLE_BYTES = 4096,
};

static gboolean
refresh_open_file (DfsNode *node, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (node);
  return dfs_lister_refresh_node (cache->lister, node, cancellable, error)
         && dfs_version_confirm (cache->downloader, node, cancellable, error);
}

/* An open rewrite must not be sent before it is whole, so its file stays busy. */
static gboolean
wait_for_landing (DfsNode *node, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (node);
  return (dfs_dirty_is_rewrite (node) || dfs_dirty_commit (cache->queue, node, error))
         && (node->pending == 0
             || dfs_writeback_wait_for (cache->writeback, node->last_seq, cancellable, error));
}

static gboolean
is_in_sandbox (const DfsNode *node)
{
  return node->names != NULL && node->pending == 0 && !node->unborn && node->refusal == 0;
}

static gboolean
decline_copy (GError **error)
{
  return dfs_fail_errno (error, EOPNOTSUPP, "Copying within the sandbox");
}

static DfsCopyEnd
copy_end (DfsFile *file, guint64 offset)
{
  DfsNode *node = file->node;
  dfs_node_use_name (node, file->access.name_id);
  return (DfsCopyEnd){ dfs_queue_remote_path (dfs_cache_of (node)->queue, node),
                       node->dirty != NULL ? node->dirty->change.assumed : dfs_node_assume (node),
                       offset };
}

/* The sandbox has made the change that the truncation and the writes would have. */
static void
take_copy (DfsNode *node, const DfsCopyResult *result)
{
  dfs_dirty_drop (dfs_cache_of (node)->queue, node);
  dfs_node_drop_content (node);
  /* So the merge finds news, but not of someone else's making. */
  node->base.size = result->attrs.size;
  node->base.mtime = result->attrs.mtime;
  node->base.ctime = node->ours_until = 0;
  dfs_merge_attrs (node, &result->attrs, dfs_monotonic_time ());
  node->written_at = result->clock ?: DFS_ANY_TIME;
}

/* Commits are held back, so both paths stay right. */
static gboolean
copy_there (DfsFile *source, guint64 offset, DfsFile *target, guint64 target_offset,
            gsize *inout_size, DfsProbe *probe, GCancellable *cancellable, GError **error)
{
  DfsNode *from = source->node;
  DfsNode *to = target->node;
  gboolean empty = dfs_dirty_is_bare_truncation (to);
  if (!is_in_sandbox (from) || from->dirty != NULL || !is_in_sandbox (to)
      || (to->dirty != NULL && !empty) || target_offset < to->size || offset >= from->size
      || dfs_node_get_unverified_change (from) != NULL)
    return decline_copy (error);

  /* The old bytes go only if there is room for all that is likely to replace them. */
  guint64 freed = empty ? to->base.size - to->base.holes : 0;
  guint64 needed =
      MIN (empty ? from->size - offset : *inout_size, from->size - MIN (from->holes, from->size));
  DfsCopyRequest request = { copy_end (source, offset),
                             copy_end (target, target_offset),
                             *inout_size,
                             needed - MIN (freed, needed),
                             empty,
                             from->holes >= MIN_HOLE_BYTES };
  DfsCopyResult result;
  g_mutex_unlock (&to->tree->lock);
  gboolean answered =
      dfs_copy (dfs_cache_of (to)->source.remote, probe, &request, &result, cancellable, error);
  g_mutex_lock (&to->tree->lock);
  g_free ((char *) request.from.path);
  g_free ((char *) request.to.path);
  if (!answered)
    {
      dfs_node_distrust (to);
      return FALSE;
    }
  /* A barrier may have queued the truncation meanwhile, and that will empty the file again. */
  if (!result.began || (empty && to->dirty == NULL))
    return decline_copy (error);

  take_copy (to, &result);
  *inout_size = MIN (*inout_size, MAX (to->size, target_offset) - target_offset);
  return result.failure == 0
         || dfs_fail_errno (error, result.failure, "Copying within the sandbox");
}

gboolean
dfs_file_copy (DfsFile *self, guint64 offset, DfsFile *target, guint64 target_offset,
               gsize *inout_size, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  if (node->tree != target->node->tree || node == target->node || *inout_size < MIN_COPY_BYTES)
    return decline_copy (error);
  DFS_LOCK (&node->tree->lock);
  if (!refresh_open_file (node, cancellable, error))
    return FALSE;
  *inout_size = MIN (MIN (*inout_size, MAX_COPY_BYTES), MAX (node->size, offset) - offset);
  if (*inout_size < MIN_COPY_BYTES || target_offset < target->node->size
      || (node->tree->probe->tools & DFS_TOOL_DD_BYTES) == 0)
    return decline_copy (error);

  if (!dfs_may_wait (cancellable, error) || !wait_for_landing (node, cancellable, error)
      || !wait_for_landing (target->node, cancellable, error))
    return FALSE;
  g_autoptr (DfsProbe) probe =
      dfs_source_begin (&cache->source, NULL, 0, DFS_DELIVERY_ACTIVE, cancellable, error);
  if (probe == NULL)
    return FALSE;
  gboolean ok =
      copy_there (self, offset, target, target_offset, inout_size, probe, cancellable, error);
  dfs_source_end (&cache->source);
  return ok;
}

static gboolean
knows_ranges (const DfsFile *self)
{
  return self->data_ranges != NULL && self->ranges_content == self->node->content
         && self->ranges_seq == self->node->last_seq && !dfs_node_is_busy (self->node);
}

/* Leaves them unknown if the file is not the one that the mount shows. */
static gboolean
learn_ranges (DfsFile *self, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  const DfsSource *source = &dfs_cache_of (node)->source;
  g_autoptr (DfsProbe) probe =
      wait_for_landing (node, cancellable, error)
          ? dfs_source_begin (source, NULL, 0, DFS_DELIVERY_ACTIVE, cancellable, error)
          : NULL;
  if (probe == NULL)
    return FALSE;
  gboolean ok = TRUE;
  if (is_in_sandbox (node) && node->dirty == NULL)
    {
      g_autofree char *path = dfs_queue_remote_path (source->queue, node);
      guint64 content = node->content;
      guint64 seq = node->last_seq;
      DfsAttrs attrs;
      g_mutex_unlock (&node->tree->lock);
      g_autoptr (GArray) ranges =
          dfs_ask_data_ranges (source->remote, probe, path, &attrs, cancellable, error);
      g_mutex_lock (&node->tree->lock);
      ok = ranges != NULL;
      if (ok && dfs_node_matches (node, &attrs))
        {
          g_clear_pointer (&self->data_ranges, g_array_unref);
          self->data_ranges = g_steal_pointer (&ranges);
          self->ranges_content = content;
          self->ranges_seq = seq;
        }
    }
  dfs_source_end (source);
  return ok;
}

/* Returns the first range that ends after @offset, or an empty one beyond any file. */
static DfsRange
find_range (const GArray *ranges, guint64 offset)
{
  guint low = 0;
  for (guint high = ranges->len; low < high;)
    {
      guint middle = low + (high - low) / 2;
      if (g_array_index (ranges, DfsRange, middle).end <= offset)
        low = middle + 1;
      else
        high = middle;
    }
  return low < ranges->len ? g_array_index (ranges, DfsRange, low)
                           : (DfsRange){ G_MAXUINT64, G_MAXUINT64 };
}

/* To call a hole data is always right, so that is the answer in any doubt. */
gboolean
dfs_file_seek (DfsFile *self, gboolean hole, guint64 *inout_offset, GCancellable *cancellable,
               GError **error)
{
  DfsNode *node = self->node;
  if (cancellable != DFS_NO_WAIT)
    dfs_tree_invalidate_open (node->tree, TRUE);
  DFS_LOCK (&node->tree->lock);
  if (!refresh_open_file (node, cancellable, error))
    return FALSE;
  gboolean sparse = node->holes >= MIN_HOLE_BYTES && *inout_offset < node->size;
  /* A mapped page may have filled a hole, and only the waiting call has those sent. */
  if (sparse && (node->mappable > 0 || !knows_ranges (self)) && !dfs_may_wait (cancellable, error))
    return FALSE;
  if (sparse && !knows_ranges (self) && !learn_ranges (self, cancellable, error))
    return FALSE;

  guint64 offset = *inout_offset;
  DfsRange data = sparse && knows_ranges (self) ? find_range (self->data_ranges, offset)
                                                : (DfsRange){ 0, G_MAXUINT64 };
  if (hole)
    *inout_offset = offset < data.start ? offset : MIN (data.end, node->size);
  else
    *inout_offset = MAX (offset, data.start);
  return (hole ? offset : *inout_offset) < node->size || dfs_fail_errno (error, ENXIO, "Seeking");
}
