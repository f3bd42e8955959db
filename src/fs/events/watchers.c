#include "fs/events/watchers.h"

#include <stdatomic.h>

#include "cache/watch.h"
#include "fs/events/event-replay.h"
#include "fs/events/fdinfo.h"
#include "fs/inodes.h"

#define MIN_INTERVAL DFS_MILLISECONDS (100)
#define WATCHED_INTERVAL DFS_SECONDS (2) /* how soon we notice that a watcher has exited */
/* Adding a watch sends no FUSE request while the kernel caches the path. So we keep scanning /proc
 * for this long after the last request. */
#define AFTER_CALLS DFS_MILLISECONDS (2200)
#define FULL_SCAN_INTERVAL DFS_SECONDS (10)

enum
{
  INTERVAL_FACTOR = 20, /* scanning takes at most 1/20 of the time */
  MAX_CALLERS = 1024,
};

struct DfsWatchers
{
  DfsFs *fs;
  atomic_int noted_caller; /* since the last scan */

  GMutex scan_lock;     /* for the next three; taken before the caches' locks */
  GHashTable *watching; /* the processes */
  GHashTable *nodes;    /* each watched number, to its referenced node or to NULL */
  GHashTable *caches;   /* those with watches, referenced */

  GMutex lock; /* for the rest; taken after the caches' locks */
  GCond changed;
  GHashTable *callers; /* each thread, to the monotonic time at which it was noted */
  gboolean thread_runs;
  gboolean has_watches;
  gboolean has_events;
  gint64 called_at;
  gint64 scanned_at; /* no watch that we do not know of is older */
  gint64 interval;
  gint64 all_scanned_at;
};

static void
node_unref_nullable (gpointer node)
{
  if (node != NULL)
    dfs_node_unref (node);
}

DfsWatchers *
dfs_watchers_new (DfsFs *fs)
{
  DfsWatchers *self = g_new0 (DfsWatchers, 1);
  self->fs = fs;
  self->watching = g_hash_table_new (NULL, NULL);
  self->nodes = g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, node_unref_nullable);
  self->caches = g_hash_table_new_full (NULL, NULL, (GDestroyNotify) dfs_cache_unref, NULL);
  self->callers = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  self->interval = MIN_INTERVAL;
  g_mutex_init (&self->scan_lock);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

void
dfs_watchers_free (DfsWatchers *self)
{
  g_hash_table_unref (self->watching);
  g_hash_table_unref (self->nodes);
  g_hash_table_unref (self->caches);
  g_hash_table_unref (self->callers);
  g_mutex_clear (&self->scan_lock);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self);
}

static void
tell_caches (DfsWatchers *self, gint64 absent_at)
{
  g_autoptr (GHashTable) by_cache =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_ptr_array_unref);
  GHashTableIter iter;
  gpointer node;
  g_hash_table_iter_init (&iter, self->nodes);
  while (g_hash_table_iter_next (&iter, NULL, &node))
    {
      DfsCache *cache = node != NULL ? dfs_node_get_cache (node) : NULL;
      if (cache == NULL)
        continue;
      if (!g_hash_table_contains (by_cache, cache))
        g_hash_table_insert (by_cache, cache, g_ptr_array_new ());
      g_ptr_array_add (g_hash_table_lookup (by_cache, cache), node);
      if (!g_hash_table_contains (self->caches, cache))
        g_hash_table_add (self->caches, dfs_cache_ref (cache));
    }

  gpointer cache;
  g_hash_table_iter_init (&iter, self->caches);
  while (g_hash_table_iter_next (&iter, &cache, NULL))
    {
      dfs_cache_set_watches (cache, g_hash_table_lookup (by_cache, cache), absent_at);
      if (!g_hash_table_contains (by_cache, cache))
        g_hash_table_iter_remove (&iter);
    }
}

void
dfs_watchers_forget (DfsWatchers *self)
{
  DFS_LOCK (&self->scan_lock);
  g_hash_table_remove_all (self->nodes);
  tell_caches (self, 0);
}

static gboolean
is_not_in (gpointer number, gpointer node G_GNUC_UNUSED, gpointer numbers)
{
  return !g_hash_table_contains (numbers, number);
}

/* Returns whether anything has changed. The kernel keeps what is watched, so it is among its nodes.
 */
static gboolean
update_nodes (DfsWatchers *self, GHashTable *numbers)
{
  gboolean changed = g_hash_table_foreach_remove (self->nodes, is_not_in, numbers) > 0;
  if (g_hash_table_size (self->nodes) == g_hash_table_size (numbers))
    return changed;
  GHashTableIter iter;
  gpointer number;
  g_hash_table_iter_init (&iter, numbers);
  while (g_hash_table_iter_next (&iter, &number, NULL))
    g_hash_table_insert (self->nodes, g_memdup2 (number, sizeof (guint64)), NULL);
  g_autoptr (GPtrArray) known = dfs_inodes_ref_nodes (self->fs);
  for (guint i = 0; i < known->len; i++)
    {
      struct stat attr;
      dfs_node_peek (known->pdata[i], &attr);
      guint64 ino = attr.st_ino;
      if (g_hash_table_contains (numbers, &ino))
        g_hash_table_insert (self->nodes, g_memdup2 (&ino, sizeof ino),
                             dfs_node_ref (known->pdata[i]));
    }
  return TRUE;
}

/* Returns: (transfer full) (element-type pid_t) */
static GArray *
begin_scan (DfsWatchers *self, gint64 *out_absent_at)
{
  GArray *threads = g_array_new (FALSE, FALSE, sizeof (pid_t));
  DFS_LOCK (&self->lock);
  *out_absent_at = self->scanned_at;
  self->scanned_at = dfs_monotonic_time ();
  self->noted_caller = 0;
  GHashTableIter iter;
  gpointer thread;
  gpointer noted_at;
  g_hash_table_iter_init (&iter, self->callers);
  while (g_hash_table_iter_next (&iter, &thread, &noted_at))
    {
      pid_t id = GPOINTER_TO_INT (thread);
      g_array_append_val (threads, id);
      if (*(gint64 *) noted_at + AFTER_CALLS < self->scanned_at)
        g_hash_table_iter_remove (&iter);
    }
  return threads;
}

/* Usually scans only recent callers: a watcher is most likely one, and a full scan is slow. */
static void
scan (DfsWatchers *self, gboolean at_all_processes)
{
  DFS_LOCK (&self->scan_lock);
  gint64 began = dfs_monotonic_time ();
  gint64 absent_at;
  g_autoptr (GArray) callers = begin_scan (self, &absent_at);
  g_autoptr (GArray) threads = at_all_processes ? dfs_list_processes () : g_array_ref (callers);
  g_autoptr (GList) before = g_hash_table_get_keys (self->watching);
  for (GList *link = before; link != NULL; link = link->next)
    g_array_prepend_vals (threads, &(pid_t){ GPOINTER_TO_INT (link->data) }, 1);
  g_hash_table_remove_all (self->watching);

  g_autoptr (GHashTable) numbers =
      g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, NULL);
  g_autoptr (GArray) ended = g_array_new (FALSE, FALSE, sizeof (pid_t));
  for (guint i = 0; i < threads->len; i++)
    {
      pid_t thread = g_array_index (threads, pid_t, i);
      pid_t found = g_hash_table_contains (self->watching, GINT_TO_POINTER (thread))
                        ? 0
                        : dfs_find_watches (thread, self->fs->device, numbers);
      if (found > 0)
        g_hash_table_add (self->watching, GINT_TO_POINTER (found));
      else if (found < 0)
        g_array_append_val (ended, thread);
    }
  if (update_nodes (self, numbers))
    tell_caches (self, absent_at);

  DFS_LOCK (&self->lock);
  for (guint i = 0; i < ended->len; i++)
    g_hash_table_remove (self->callers, GINT_TO_POINTER (g_array_index (ended, pid_t, i)));
  self->has_watches = g_hash_table_size (self->caches) > 0;
  if (!at_all_processes)
    self->interval =
        CLAMP (INTERVAL_FACTOR * (dfs_monotonic_time () - began), MIN_INTERVAL, WATCHED_INTERVAL);
}

static GPtrArray *
take_events (DfsWatchers *self)
{
  GPtrArray *batches = g_ptr_array_new_with_free_func ((GDestroyNotify) g_array_unref);
  DFS_LOCK (&self->scan_lock);
  GHashTableIter iter;
  gpointer cache;
  g_hash_table_iter_init (&iter, self->caches);
  while (g_hash_table_iter_next (&iter, &cache, NULL))
    {
      GArray *events = dfs_cache_take_events (cache);
      if (events != NULL)
        g_ptr_array_add (batches, events);
    }
  return batches;
}

/* The interval between scans grows with the time since the last request. */
static gint64
next_scan_at (DfsWatchers *self)
{
  gint64 quiet = self->scanned_at - self->called_at;
  if (self->has_events)
    return 0;
  if (quiet < AFTER_CALLS)
    return MIN (self->scanned_at + MAX (self->interval, 2 * quiet), self->called_at + AFTER_CALLS);
  return self->has_watches ? self->scanned_at + WATCHED_INTERVAL : DFS_FOREVER;
}

static void
scan_loop (gpointer data, GCancellable *cancellable)
{
  DfsWatchers *self = data;
  DFS_LOCK (&self->lock);
  for (gint64 due;
       (due = next_scan_at (self)) != DFS_FOREVER && !g_cancellable_is_cancelled (cancellable);)
    {
      gint64 now = dfs_monotonic_time ();
      if (due > now)
        {
          dfs_cond_wait (&self->changed, &self->lock, due, cancellable, NULL);
          continue;
        }
      gboolean at_all =
          due == self->called_at + AFTER_CALLS && now > self->all_scanned_at + FULL_SCAN_INTERVAL;
      self->all_scanned_at = at_all ? now : self->all_scanned_at;
      self->has_events = FALSE;
      g_mutex_unlock (&self->lock);
      /* Take the events before the scan, so that it finds every watch that is older than they are.
       */
      GPtrArray *batches = take_events (self);
      scan (self, at_all);
      for (guint i = 0; i < batches->len; i++)
        dfs_event_replay_raise (self->fs->event_replay, batches->pdata[i], cancellable);
      g_ptr_array_unref (batches);
      g_mutex_lock (&self->lock);
    }
  self->thread_runs = FALSE;
}

static void
wake (DfsWatchers *self)
{
  if (!self->thread_runs)
    self->thread_runs = dfs_task_group_spawn (self->fs->tasks, scan_loop, self, NULL);
  g_cond_signal (&self->changed);
}

void
dfs_watchers_note_caller (DfsWatchers *self, pid_t caller)
{
  if (caller == 0 || caller == self->noted_caller)
    return;
  DFS_LOCK (&self->lock);
  gint64 now = dfs_monotonic_time ();
  gboolean had_calls = self->called_at > self->scanned_at;
  /* With no request since the last scan, there is no new watch either. */
  if (!had_calls && self->called_at + AFTER_CALLS <= self->scanned_at)
    self->scanned_at = now - 1;
  self->noted_caller = caller;
  self->called_at = now;
  if (g_hash_table_size (self->callers) < MAX_CALLERS)
    g_hash_table_insert (self->callers, GINT_TO_POINTER (caller), g_memdup2 (&now, sizeof now));
  if (!had_calls)
    wake (self);
}

void
dfs_watchers_note_events (DfsWatchers *self)
{
  DFS_LOCK (&self->lock);
  self->has_events = TRUE;
  wake (self);
}

void
dfs_watchers_catch_up (DfsWatchers *self, DfsSandbox *sandbox, GCancellable *cancellable)
{
  scan (self, FALSE);
  g_mutex_lock (&self->lock);
  gboolean has_watches = self->has_watches;
  if (has_watches)
    wake (self);
  g_mutex_unlock (&self->lock);
  g_autoptr (DfsCache) cache =
      has_watches && sandbox != NULL ? dfs_sandbox_ref_cache (sandbox, NULL) : NULL;
  if (cache != NULL)
    dfs_cache_learn_watched (cache, cancellable);
}
