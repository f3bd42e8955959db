#include "cache/fetch/version.h"

#include "cache/fetch/fill.h"
#include "cache/tree/chunks.h"
#include "cache/tree/readers.h"

enum
{
  MAX_ROUNDS = 12,
  /* A larger file is often read elsewhere than at its start, or copied without being read, and one
   * more round trip adds little to reading all of it. */
  MAX_FETCHED_AT_OPEN_BYTES = 8 * 1024 * 1024,
};

static gboolean
fail_stale (GError **error)
{
  return dfs_fail_errno (error, ESTALE, "Reading a file that was replaced while it was open");
}

gboolean
dfs_version_settle (DfsDownloader *downloader, DfsNode *node, DfsSettle how,
                    DfsReadPattern *pattern, GCancellable *cancellable, GError **error)
{
  if (node->torn && !dfs_node_is_busy (node))
    {
      dfs_node_drop_content (node);
      dfs_node_invalidate (node);
    }
  for (guint round = 0; round < MAX_ROUNDS; round++)
    {
      /* What is on its way will be here sooner than the answer to a new request. */
      while (node->downloads > 0 && (node->was_guessed || !node->was_fetched))
        if (!dfs_may_wait (cancellable, error) || !dfs_tree_wait (node->tree, cancellable, error))
          return FALSE;
      if (dfs_node_is_busy (node) || node->names == NULL
          || dfs_chunks_has_all (node->content, node->base.size)
          || (round > 0 && node->was_fetched))
        return dfs_version_confirm (downloader, node, cancellable, error);

      dfs_fill_forget_if_evicted (node);
      /* The kernel may still have pages that we wrote, and that no request would make sure of. */
      node->kernel_is_stale |= !node->was_fetched;
      if (how == DFS_SETTLE_AT_READ)
        return dfs_version_confirm (downloader, node, cancellable, error);
      if (!(how == DFS_SETTLE_BY_CHECKING || node->was_fetched
                    || node->base.size > MAX_FETCHED_AT_OPEN_BYTES
                ? dfs_downloader_fetch_attrs (downloader, node, cancellable, error)
                : dfs_downloader_fetch_start (downloader, node, pattern, cancellable, error)))
        return FALSE;
    }
  return dfs_fail_errno (error, ESTALE, "Opening a file that keeps being replaced");
}

static gboolean
fail_and_lose (DfsNode *node, GError **error)
{
  while (node->names != NULL && !dfs_node_is_busy (node))
    dfs_fill_lose_name (node, dfs_node_get_name_id (node));
  return fail_stale (error);
}

gboolean
dfs_version_confirm (DfsDownloader *downloader, DfsNode *node, GCancellable *cancellable,
                     GError **error)
{
  const DfsUnverifiedChange *unverified = dfs_node_get_unverified_change (node);
  if (unverified == NULL)
    return TRUE;
  if (node->lost)
    return fail_stale (error);

  /* Any download verifies the change if it shows that this is still the same file. Otherwise the
   * bytes decide. Another thread may do either while this one waits. */
  g_autoptr (GArray) samples = g_array_ref (unverified->samples);
  gint64 asked_at = dfs_sandbox_clock_floor (&node->tree->clock);
  gboolean has_only_grown = samples->len > 0;
  DfsReadPattern pattern = { 0 };
  for (guint i = 0; i < samples->len && has_only_grown; i++)
    {
      const DfsSample *sample = &g_array_index (samples, DfsSample, i);
      g_autoptr (GBytes) now =
          dfs_downloader_read (downloader, node, &pattern, sample->index * DFS_CHUNK_BYTES,
                               g_bytes_get_size (sample->data), cancellable, error);
      if (now == NULL)
        return FALSE;
      has_only_grown = g_bytes_equal (now, sample->data);
    }
  if (dfs_node_get_unverified_change (node) != NULL && !has_only_grown
      && !dfs_downloader_fetch_attrs (downloader, node, cancellable, error))
    return FALSE;

  unverified = dfs_node_get_unverified_change (node);
  if (unverified == NULL || unverified->samples != samples)
    return TRUE;
  if (!has_only_grown)
    return fail_and_lose (node, error);
  node->readers->named_by = asked_at;
  dfs_node_clear_unverified_change (node);
  return TRUE;
}
