/* A cache's life, and what acts on it as a whole. */
#include "cache/private.h"
#include "cache/tree/chunks.h"
#include "cache/tree/forest.h"

void
dfs_cache_set_size (gsize bytes)
{
  dfs_chunks_set_capacity (bytes);
}

void
dfs_cache_collect_mapped_pages (void)
{
  dfs_forest_collect_mapped_pages ();
}

static void
cache_free (gpointer data)
{
  DfsCache *self = data;
  dfs_approvals_free (self->approvals);
  g_free (self->host_path);
  dfs_downloader_free (self->downloader);
  dfs_lister_free (self->lister);
  dfs_writeback_free (self->writeback);
  g_cond_clear (&self->watching.wakeup);
  g_free (self->transport);
  dfs_remote_unref (self->source.remote);
  g_free (self);
}

DfsCache *
dfs_cache_new (DfsRemote *remote, const DfsCacheOptions *options)
{
  DfsGate *gate = dfs_remote_get_gate (remote);
  DfsProvider *provider = dfs_gate_get_provider (gate);
  DfsCache *self = g_new0 (DfsCache, 1);
  g_cond_init (&self->watching.wakeup);
  self->sync = options->sync;
  self->find_own_path = options->find_own_path;
  if (options->mountpoint != NULL)
    self->host_path = g_build_filename (options->mountpoint, "pools", provider->config->name,
                                        dfs_gate_get_name (gate), "files", NULL);
  self->approvals = dfs_approvals_new (gate);
  self->tree = dfs_tree_new (&(DfsTreeOptions){ .pool = provider->config->name,
                                                .name = dfs_gate_get_name (gate),
                                                .raw_symlinks = options->raw_symlinks,
                                                .trusts_git = provider->trusts_git,
                                                .kernel = options->kernel,
                                                .kernel_data = options->data,
                                                .owner = self,
                                                .free_owner = cache_free });
  DFS_LOCK (&self->tree->lock);
  self->tree->root = dfs_node_new (self->tree, S_IFDIR | 0755);
  dfs_forest_add (self->tree);
  self->transport = dfs_batch_transport_new (remote);
  self->writeback = dfs_writeback_new (
      self->tree, self->transport,
      &(DfsWritebackOptions){ options->state_dir, options->timeout, options->sync });
  self->queue = dfs_writeback_get_queue (self->writeback);
  self->refusals = dfs_writeback_get_refusals (self->writeback);
  self->source = (DfsSource){ .tree = self->tree,
                              .writeback = self->writeback,
                              .queue = self->queue,
                              .remote = dfs_remote_ref (remote),
                              .gate = gate,
                              .stats = &provider->stats,
                              .timeout = options->timeout };
  self->lister = dfs_lister_new (&self->source);
  self->downloader = dfs_downloader_new (&self->source, self->lister);

  /* If this fails, so does the first change, which then tells why. */
  dfs_writeback_open (self->writeback, NULL);
  return self;
}

DfsCache *
dfs_cache_ref (DfsCache *self)
{
  dfs_tree_ref (self->tree);
  return self;
}

void
dfs_cache_unref (DfsCache *self)
{
  dfs_tree_unref (self->tree);
}

gboolean
dfs_cache_close (DfsCache *self, DfsCloseMode mode)
{
  static const DfsPendingFate fates[] = { [DFS_CLOSE_KEEP] = DFS_PENDING_KEEP,
                                          [DFS_CLOSE_DISCARD] = DFS_PENDING_DROP,
                                          [DFS_CLOSE_RESCUE] = DFS_PENDING_RESCUE };
  DfsTree *tree = self->tree;
  DFS_LOCK (&tree->lock);
  if (tree->closed)
    return FALSE;
  tree->closed = TRUE;
  self->closed_with_all_landed = mode == DFS_CLOSE_KEEP && self->queue->changes.length == 0
                                 && g_hash_table_size (self->queue->dirty) == 0
                                 && dfs_refusals_count (self->refusals) == 0;
  dfs_forest_remove (tree);
  g_cond_broadcast (&tree->changed);
  guint left = dfs_writeback_close (self->writeback, fates[mode]);
  if (mode == DFS_CLOSE_RESCUE)
    self->source.stats->stranded_changes += left;
  dfs_cache_end_watching (self);
  dfs_downloader_stop (self->downloader);
  dfs_dir_lose_all (tree->root);
  g_clear_pointer (&tree->root, dfs_node_unref);

  /* After an unmount the hook is about to go. */
  while (mode == DFS_CLOSE_KEEP && tree->invalidating > 0)
    g_cond_wait (&tree->changed, &tree->lock);
  return mode == DFS_CLOSE_KEEP && left > 0;
}

DfsNode *
dfs_cache_ref_root (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  return self->tree->root != NULL ? dfs_node_ref (self->tree->root)
                                  : dfs_node_new (self->tree, S_IFDIR | 0755);
}

static gboolean
await_all_changes (DfsCache *self, GCancellable *cancellable, GError **error)
{
  if (self->tree->closed)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox %s is gone",
                     self->tree->options.name);
  return dfs_dirty_commit_below (self->queue, NULL, error)
         && dfs_writeback_wait_for (self->writeback, self->queue->last_seq, cancellable, error)
         && dfs_refusals_check (self->refusals, NULL, TRUE, error);
}

gboolean
dfs_cache_sync (DfsCache *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  dfs_tree_invalidate_open (self->tree, TRUE);
  DFS_LOCK (&self->tree->lock);
  g_autoptr (GError) failure = NULL;
  /* An unmount waits for the same changes, and may close the cache before this thread wakes. */
  return await_all_changes (self, cancellable, &failure) || self->closed_with_all_landed
         || dfs_propagate (error, &failure);
}

void
dfs_cache_bar_leases (DfsCache *self, gboolean bar)
{
  DFS_LOCK (&self->tree->lock);
  dfs_tree_bar_leases (self->tree, bar);
}

static void
end_leases (DfsTree *tree)
{
  dfs_tree_bar_leases (tree, TRUE);
  dfs_tree_end_leases (tree);
  dfs_tree_await_lease_ends (tree);
  dfs_tree_bar_leases (tree, FALSE);
}

void
dfs_cache_end_leases (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  end_leases (self->tree);
}

void
dfs_cache_expire (DfsCache *self)
{
  g_mutex_lock (&self->tree->lock);
  /* First, while lookups are still quick: the kernel waits for those before it expires a name. */
  end_leases (self->tree);
  self->tree->epoch++;
  self->tree->expired_at = dfs_monotonic_time ();
  g_cond_signal (&self->watching.wakeup);
  self->space_expires_at = 0;
  dfs_writeback_retry_now (self->writeback);
  g_mutex_unlock (&self->tree->lock);
  dfs_tree_invalidate_open (self->tree, FALSE);
}

void
dfs_cache_forget_inodes (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  if (self->tree->root != NULL)
    dfs_node_forget_inodes (self->tree->root);
}

static void
forget_contents (DfsNode *node)
{
  dfs_node_drop_content (node);
  node->kernel_is_stale = TRUE;
  node->was_read = FALSE;
  g_autoptr (GPtrArray) names = node->dir != NULL ? dfs_dir_names (node) : NULL;
  for (guint i = 0; names != NULL && i < names->len; i++)
    forget_contents (((DfsName *) names->pdata[i])->node);
}

void
dfs_cache_refresh (DfsCache *self)
{
  g_mutex_lock (&self->tree->lock);
  if (self->tree->root != NULL)
    {
      dfs_dir_unlist (self->tree->root, TRUE);
      forget_contents (self->tree->root);
    }
  g_mutex_unlock (&self->tree->lock);
  dfs_cache_expire (self);
}

void
dfs_cache_hold_changes (DfsCache *self, gboolean hold)
{
  DFS_LOCK (&self->tree->lock);
  dfs_writeback_hold (self->writeback, hold);
}

void
dfs_cache_follow_id (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  dfs_writeback_follow_id (self->writeback);
  /* Open files belong to the sandbox that has gone, also where the new one has their names. */
  g_autoptr (GList) open = g_hash_table_get_keys (self->tree->open);
  for (GList *link = open; link != NULL; link = link->next)
    {
      DfsNode *node = link->data;
      if (node->names != NULL)
        forget_contents (node);
      while (node->names != NULL && !dfs_node_is_busy (node))
        {
          const DfsName *name = node->names->data;
          g_autofree char *text = g_strdup (name->name);
          dfs_dir_unlist (name->dir, FALSE);
          dfs_dir_lose (name->dir, text);
        }
    }
}

void
dfs_cache_discard (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  dfs_writeback_discard (self->writeback);
}

DfsCacheStatus
dfs_cache_get_status (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  DfsCacheStatus status = { self->queue->bytes, self->queue->changes.length,
                            dfs_refusals_count (self->refusals),
                            dfs_source_get_timeout (&self->source),
                            g_hash_table_size (self->tree->open) };
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->queue->dirty);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    {
      const DfsNode *node = key;
      if (node->names == NULL)
        continue;
      status.pending_changes++;
      status.pending_bytes += dfs_change_data_size (&node->dirty->change);
    }
  return status;
}
