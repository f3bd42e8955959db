/* A cache's life, and what acts on it as a whole. */
#include <unistd.h>

#include "base/report.h"
#include "base/thread.h"
#include "cache/private.h"
#include "cache/rescue.h"

enum
{
  STRETCH_FACTOR = 5,
};

gint64
dfs_now (void)
{
  struct timespec now;
  clock_gettime (CLOCK_REALTIME, &now);
  return now.tv_sec * DFS_NANO + now.tv_nsec;
}

static gboolean
fail_stale (DfsCache *self, GError **error)
{
  return dfs_fail_errno (error, ESTALE, "The sandbox %s is gone", self->name);
}

gboolean
dfs_cache_check (DfsCache *self, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!self->closed && dfs_gate_check_state (self->gate, &failure))
    return TRUE;
  if (self->closed || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return fail_stale (self, error);
  return dfs_propagate (error, &failure);
}

/* No deadline of its own: it waits for a request, and the gate ends every one. */
gboolean
dfs_cache_wait (DfsCache *self, GCancellable *cancellable, GError **error)
{
  if (cancellable == DFS_NO_WAIT)
    return dfs_may_wait (cancellable, error);
  if (!self->closed
      && !dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
    return FALSE;
  return !self->closed || fail_stale (self, error);
}

gint64
dfs_cache_timeout (DfsCache *self)
{
  return self->options.timeout * (dfs_gate_quota_is_short (self->gate) ? STRETCH_FACTOR : 1);
}

DfsCache *
dfs_cache_new (DfsRemote *remote, const DfsCacheOptions *options)
{
  DfsCache *self = g_atomic_rc_box_new0 (DfsCache);
  self->remote = dfs_remote_ref (remote);
  self->gate = dfs_remote_get_gate (remote);
  DfsProvider *provider = dfs_gate_get_provider (self->gate);
  self->stats = &provider->stats;
  self->options = *options;
  self->options.state_dir = g_strdup (options->state_dir);
  self->pool = provider->config->name;
  self->name = dfs_gate_get_name (self->gate);
  self->uid = geteuid ();
  self->gid = getegid ();
  self->closing = g_cancellable_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  g_cond_init (&self->sender_wakeup);
  self->linked = dfs_linked_nodes_new ();
  self->open = g_hash_table_new (NULL, NULL);
  self->reads = g_ptr_array_new ();
  self->dirty = g_hash_table_new_full (NULL, NULL, (GDestroyNotify) dfs_node_unref, NULL);
  self->refusals =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_error_free);
  self->root = dfs_node_new (self, S_IFDIR | 0755);

  /* If this fails, so does the first change, which then tells why. */
  DFS_LOCK (&self->lock);
  dfs_queue_open_journal (self, NULL);
  return self;
}

DfsCache *
dfs_cache_ref (DfsCache *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
cache_clear (gpointer data)
{
  DfsCache *self = data;
  g_hash_table_unref (self->linked);
  g_hash_table_unref (self->open);
  g_hash_table_unref (self->dirty);
  g_hash_table_unref (self->refusals);
  g_ptr_array_unref (self->reads);
  g_clear_pointer (&self->probe, dfs_probe_unref);
  g_clear_error (&self->failure);
  g_free (self->replayed_root);
  g_free (self->rescue_dir);
  g_free (self->turn.session);
  g_free ((char *) self->options.state_dir);
  g_object_unref (self->closing);
  dfs_remote_unref (self->remote);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_cond_clear (&self->sender_wakeup);
}

void
dfs_cache_unref (DfsCache *self)
{
  g_atomic_rc_box_release_full (self, cache_clear);
}

static void
close_journal (DfsCache *self, DfsCloseMode mode)
{
  g_autoptr (GPtrArray) changes = g_ptr_array_new ();
  for (GList *link = self->queue.head; link != NULL; link = link->next)
    g_ptr_array_add (changes, &((DfsOp *) link->data)->change);
  if (mode == DFS_CLOSE_RESCUE)
    self->stats->stranded_changes += changes->len;
  if (mode == DFS_CLOSE_KEEP
      || (mode == DFS_CLOSE_RESCUE
          && !dfs_rescue_all (self->options.state_dir, self->pool, self->name, changes)))
    dfs_journal_keep_files (self->journal);

  /* Writes that are dropped here were never acknowledged by a close, or are in the journal. */
  DfsJournal *journal = g_steal_pointer (&self->journal);
  g_autoptr (GList) dirty = g_hash_table_get_keys (self->dirty);
  for (GList *link = dirty; link != NULL; link = link->next)
    dfs_node_drop_dirty (link->data);
  for (DfsOp *op; (op = g_queue_peek_head (&self->queue)) != NULL; dfs_op_free (op))
    dfs_queue_remove (self, op, FALSE, 0);
  dfs_journal_free (journal);
}

gboolean
dfs_cache_close (DfsCache *self, DfsCloseMode mode)
{
  g_mutex_lock (&self->lock);
  gboolean was_closed = self->closed;
  self->closed = TRUE;
  GThread *sender = g_steal_pointer (&self->sender);
  g_cond_broadcast (&self->changed);
  g_cond_signal (&self->sender_wakeup);
  g_mutex_unlock (&self->lock);
  if (was_closed)
    return FALSE;
  g_cancellable_cancel (self->closing);
  if (sender != NULL)
    g_thread_join (sender);

  DFS_LOCK (&self->lock);
  g_autoptr (GError) error = NULL;
  if (mode != DFS_CLOSE_DISCARD && !dfs_commit_below (self, NULL, &error))
    dfs_report (self->pool, self->name, error);
  g_clear_pointer (&self->flight, dfs_flight_free);
  gboolean kept = mode == DFS_CLOSE_KEEP && self->queue.length > 0;
  if (self->journal != NULL)
    close_journal (self, mode);

  g_autoptr (GPtrArray) names = dfs_dir_names (self->root);
  for (guint i = 0; i < names->len; i++)
    dfs_dir_lose (self->root, ((DfsName *) names->pdata[i])->name);
  g_clear_pointer (&self->root, dfs_node_unref);

  /* After an unmount the hook is about to go. */
  while (mode == DFS_CLOSE_KEEP && self->invalidating > 0)
    g_cond_wait (&self->changed, &self->lock);
  return kept;
}

DfsNode *
dfs_cache_ref_root (DfsCache *self)
{
  DFS_LOCK (&self->lock);
  return self->root != NULL ? dfs_node_ref (self->root) : dfs_node_new (self, S_IFDIR | 0755);
}

static void
run_hook (gpointer data)
{
  g_autoptr (DfsNode) node = data;
  DfsCache *cache = node->cache;
  cache->options.invalidate (node, cache->options.data);
  DFS_LOCK (&cache->lock);
  cache->invalidating--;
  g_cond_broadcast (&cache->changed);
}

void
dfs_node_invalidate (DfsNode *self)
{
  self->kernel_is_stale = TRUE;
  if (self->opens == 0 || self->cache->closed || self->cache->options.invalidate == NULL)
    return;
  self->cache->invalidating++;
  if (!dfs_spawn (run_hook, dfs_node_ref (self), NULL))
    g_error ("Cannot start a thread");
}

/* Called without the lock, and returns when the kernel is done. */
static void
invalidate_open_files (DfsCache *self, gboolean only_mappable)
{
  g_autoptr (GPtrArray) nodes = g_ptr_array_new ();
  g_mutex_lock (&self->lock);
  GHashTableIter iter;
  gpointer node;
  g_hash_table_iter_init (&iter, self->open);
  while (!self->closed && self->options.invalidate != NULL
         && g_hash_table_iter_next (&iter, &node, NULL))
    if (!only_mappable || ((DfsNode *) node)->mappable > 0)
      g_ptr_array_add (nodes, dfs_node_ref (node));
  self->invalidating += nodes->len;
  g_mutex_unlock (&self->lock);
  for (guint i = 0; i < nodes->len; i++)
    run_hook (nodes->pdata[i]);
}

gboolean
dfs_cache_sync (DfsCache *self, GCancellable *cancellable, GError **error)
{
  if (cancellable == DFS_NO_WAIT)
    return dfs_may_wait (cancellable, error);
  invalidate_open_files (self, TRUE);
  DFS_LOCK (&self->lock);
  if (self->closed)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox %s is gone", self->name);
  return dfs_commit_below (self, NULL, error)
         && dfs_queue_wait_for (self, self->last_seq, cancellable, error)
         && dfs_refusals_check (self, NULL, error);
}

void
dfs_cache_expire (DfsCache *self)
{
  g_mutex_lock (&self->lock);
  self->epoch++;
  self->space_expires_at = 0;
  self->retry_at = 0;
  g_cond_signal (&self->sender_wakeup);
  g_mutex_unlock (&self->lock);
  invalidate_open_files (self, FALSE);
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
  g_mutex_lock (&self->lock);
  if (self->root != NULL)
    {
      dfs_dir_unlist (self->root, TRUE);
      forget_contents (self->root);
    }
  g_mutex_unlock (&self->lock);
  dfs_cache_expire (self);
}

void
dfs_cache_discard (DfsCache *self)
{
  DFS_LOCK (&self->lock);
  if (self->journal == NULL || g_hash_table_size (self->refusals) == 0)
    return;
  g_autoptr (GList) paths = g_hash_table_get_keys (self->refusals);
  for (GList *link = paths; link != NULL; link = link->next)
    dfs_refusals_forget (self, link->data);
  dfs_journal_commit (self->journal, TRUE, NULL);
}

DfsCacheStatus
dfs_cache_get_status (DfsCache *self)
{
  DFS_LOCK (&self->lock);
  DfsCacheStatus status = { self->queued_bytes, self->queue.length,
                            g_hash_table_size (self->refusals), dfs_cache_timeout (self) };
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->dirty);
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

void
dfs_report_own (DfsCache *self, const GError *error)
{
  if (dfs_error_is (error, DFS_ERROR_PROTOCOL) || dfs_error_is (error, DFS_ERROR_SANDBOX_FAILED)
      || dfs_error_is (error, DFS_ERROR_TIMED_OUT)
      || dfs_error_is (error, DFS_ERROR_INVALID_REQUEST) || error->domain != DFS_ERROR)
    dfs_report (self->pool, self->name, error);
}
