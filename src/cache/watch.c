#include "cache/watch.h"

#include "base/thread.h"
#include "cache/private.h"
#include "cache/tree/events.h"

#define BUSY_TIME DFS_SECONDS (30) /* things count as changing for so long after they last did */
#define LEAST_PERIOD DFS_MILLISECONDS (250)
#define QUIET_PERIOD DFS_SECONDS (8)
#define LEAST_REST DFS_MILLISECONDS (50)
#define NEW_DIR_TIME DFS_SECONDS (10)

DfsCache *
dfs_node_get_cache (DfsNode *self)
{
  return dfs_cache_of (self);
}

/* Returns: (transfer full): the directories whose listings show the watched nodes */
static GPtrArray *
dirs_to_list (DfsTree *tree)
{
  GPtrArray *dirs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, tree->watched);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    {
      DfsNode *node = key;
      if (node->names != NULL || node == tree->root)
        g_ptr_array_add (dirs, dfs_node_ref (node->dir != NULL ? node : dfs_node_parent (node)));
    }
  return dirs;
}

static gboolean
lacks_baseline (DfsNode *dir)
{
  return dir->dir->news == DFS_NEWS_NONE || (!dir->dir->listed && dir->dir->asked_at == 0);
}

/* The first request brings the other directories along. */
static void
look (DfsCache *self, gboolean only_unknown, DfsDeliveryMode mode, GCancellable *cancellable)
{
  gint64 since = dfs_monotonic_time ();
  g_autoptr (GPtrArray) dirs = dirs_to_list (self->tree);
  for (guint i = 0; i < dirs->len; i++)
    {
      DfsNode *dir = dirs->pdata[i];
      if (mode == DFS_DELIVERY_PASSIVE
          && !dfs_lifecycle_check (dfs_gate_get_lifecycle (self->source.gate), NULL))
        return;
      g_autoptr (GError) error = NULL;
      if ((only_unknown && !lacks_baseline (dir))
          || dfs_lister_look_again (self->lister, dir, since, mode, cancellable, &error))
        continue;
      /* It has gone, perhaps with those above it. The nearest that is left tells. */
      if (g_error_matches (error, DFS_ERRNO, ENOENT) && dir->names != NULL)
        g_ptr_array_add (dirs, dfs_node_ref (dfs_node_parent (dir)));
      if (error->domain != DFS_ERRNO || self->tree->closed)
        return;
    }
}

static gint64
next_look_at (DfsCache *self, gint64 began, gint64 ended)
{
  DfsWatching *watching = &self->watching;
  /* The sandbox's time is not all ours, however large the tree. */
  gint64 rested = ended + MAX (ended - began, LEAST_REST);
  gboolean thrifty = dfs_gate_quota_is_short (self->source.gate);
  if (self->tree->expired_at > began && !thrifty)
    return rested;
  gint64 period = CLAMP (dfs_source_get_timeout (&self->source) / 2, LEAST_PERIOD, QUIET_PERIOD);
  gboolean busy = ended < MAX (watching->changed_at, self->tree->expired_at) + BUSY_TIME;
  return MAX (rested, began + (busy ? period : QUIET_PERIOD));
}

static void
keep_looking (gpointer data)
{
  DfsCache *self = data;
  DfsTree *tree = self->tree;
  DfsWatching *watching = &self->watching;
  g_mutex_lock (&tree->lock);
  for (gint64 began = 0, ended = 0; g_hash_table_size (tree->watched) > 0;)
    {
      gint64 due = next_look_at (self, began, ended);
      if (due <= dfs_monotonic_time ())
        {
          began = dfs_monotonic_time ();
          watching->has_new = FALSE;
          look (self, FALSE, DFS_DELIVERY_PASSIVE, tree->closing);
          ended = dfs_monotonic_time ();
        }
      else if (watching->has_new)
        {
          watching->has_new = FALSE;
          look (self, TRUE, DFS_DELIVERY_PASSIVE, tree->closing);
        }
      else
        dfs_cond_wait_until (&watching->wakeup, &tree->lock, due);
    }
  watching->thread_runs = FALSE;
  g_cond_broadcast (&tree->changed);
  g_mutex_unlock (&tree->lock);
  dfs_tree_unref (tree);
}

/* What changed while the listing was stale and nobody watched is no news. */
static void
begin_watch (DfsNode *node, gint64 absent_at)
{
  DfsTree *tree = node->tree;
  DfsNode *dir = node->dir != NULL ? node : dfs_node_parent (node);
  if (dir == NULL || dir->unborn || dfs_node_is_watched (dir))
    return;
  gint64 stale_at = dir->dir->epoch != tree->epoch ? MIN (tree->expired_at, dir->dir->expires_at)
                                                   : dir->dir->expires_at;
  if (stale_at < absent_at)
    dir->dir->news = DFS_NEWS_NONE;
}

/* Some watchers come to a new directory only after all that is below it, which can take long. */
static void
keep_new_above (DfsNode *node, gint64 now)
{
  for (DfsNode *dir = dfs_node_parent (node); dir != NULL; dir = dfs_node_parent (dir))
    if (now < dir->dir->is_new_until)
      dir->dir->is_new_until = now + NEW_DIR_TIME;
}

static void
replace_watched (DfsTree *tree, GPtrArray *nodes)
{
  g_autoptr (GList) old = g_hash_table_get_keys (tree->watched);
  g_hash_table_remove_all (tree->watched);
  for (guint i = 0; nodes != NULL && i < nodes->len; i++)
    if (g_hash_table_add (tree->watched, nodes->pdata[i]))
      dfs_node_ref (nodes->pdata[i]);
  for (GList *link = old; link != NULL; link = link->next)
    dfs_node_unref (link->data);
  if (g_hash_table_size (tree->watched) == 0)
    g_clear_pointer (&tree->events, g_array_unref);
}

void
dfs_cache_set_watches (DfsCache *self, GPtrArray *nodes, gint64 absent_at)
{
  DfsTree *tree = self->tree;
  DfsWatching *watching = &self->watching;
  DFS_LOCK (&tree->lock);
  if (tree->closed)
    return;
  g_autoptr (GPtrArray) added = g_ptr_array_new ();
  for (guint i = 0; nodes != NULL && i < nodes->len; i++)
    if (!dfs_node_is_watched (nodes->pdata[i]))
      {
        g_ptr_array_add (added, nodes->pdata[i]);
        begin_watch (nodes->pdata[i], absent_at);
      }
  replace_watched (tree, nodes);
  gint64 now = dfs_monotonic_time ();
  for (guint i = 0; i < added->len; i++)
    {
      DfsNode *node = added->pdata[i];
      if (node->dir != NULL && now < node->dir->is_new_until)
        dfs_dir_note_contents (node);
      keep_new_above (node, now);
      watching->has_new = TRUE;
      watching->changed_at = now;
    }
  g_cond_signal (&watching->wakeup);
  if (watching->thread_runs || g_hash_table_size (tree->watched) == 0)
    return;
  g_autoptr (GError) error = NULL;
  dfs_tree_ref (tree);
  watching->thread_runs = dfs_run_in_thread (keep_looking, self, &error);
  if (watching->thread_runs)
    return;
  dfs_tree_unref (tree);
  dfs_tree_report (tree, error);
}

void
dfs_cache_end_watching (DfsCache *self)
{
  replace_watched (self->tree, NULL);
  g_cond_signal (&self->watching.wakeup);
  while (self->watching.thread_runs)
    g_cond_wait (&self->tree->changed, &self->tree->lock);
}

void
dfs_cache_learn_watched (DfsCache *self, GCancellable *cancellable)
{
  DFS_LOCK (&self->tree->lock);
  look (self, TRUE, DFS_DELIVERY_ACTIVE, cancellable);
}

GArray *
dfs_cache_take_events (DfsCache *self)
{
  DFS_LOCK (&self->tree->lock);
  return dfs_tree_take_events (self->tree);
}

void
dfs_event_route_free (DfsEventRoute *self)
{
  g_free (self->sandbox);
  g_ptr_array_unref (self->nodes);
  g_ptr_array_unref (self->names);
  g_free (self);
}

static gboolean
add_way_up (DfsEventRoute *route, DfsNode *dir, GHashTable *removals)
{
  for (;;)
    {
      g_ptr_array_insert (route->nodes, 0, dfs_node_ref (dir));
      const DfsName *name = dir->names != NULL ? dir->names->data : NULL;
      const DfsEvent *removal = g_hash_table_lookup (removals, dir);
      if (name == NULL && removal == NULL)
        return dir == dir->tree->root;
      g_ptr_array_insert (route->names, 0, g_strdup (name != NULL ? name->name : removal->name));
      dir = name != NULL ? name->dir : removal->dir;
    }
}

/* A watcher of a whole tree is about to watch a new directory, and would miss what is in it. */
static void
note_new_dir (DfsNode *dir)
{
  if (dfs_node_is_watched (dir))
    dfs_dir_note_contents (dir);
  else
    dir->dir->is_new_until = dfs_monotonic_time () + NEW_DIR_TIME;
}

DfsEventRoute *
dfs_event_route_new (const DfsEvent *self, GHashTable *removals)
{
  DfsNode *node = self->node;
  DfsTree *tree = node->tree;
  DFS_LOCK (&tree->lock);
  gboolean is_there = dfs_dir_find (self->dir, self->name) == node;
  if (is_there == (self->kind == DFS_EVENT_REMOVED)
      || !(dfs_node_is_watched (self->dir) || dfs_node_is_watched (node)))
    return NULL;
  g_autoptr (DfsEventRoute) route = g_new (DfsEventRoute, 1);
  *route = (DfsEventRoute){ g_strconcat (tree->options.pool, "/", tree->options.name, NULL),
                            g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref),
                            g_ptr_array_new_with_free_func (g_free), node->mode & S_IFMT,
                            node->size == 0 };
  g_ptr_array_add (route->nodes, dfs_node_ref (node));
  g_ptr_array_add (route->names, g_strdup (self->name));
  if (!add_way_up (route, self->dir, removals))
    return NULL;
  dfs_cache_of (node)->watching.changed_at = dfs_monotonic_time ();
  g_cond_signal (&dfs_cache_of (node)->watching.wakeup);
  if (self->kind == DFS_EVENT_MADE && node->dir != NULL)
    note_new_dir (node);
  return g_steal_pointer (&route);
}
