/* Decides when and what to list. */
#include <limits.h>

#include "cache/private.h"

enum
{
  MIN_BUDGET = 256 * 1024, /* bytes of records: about 2,500 entries */
  MAX_BUDGET = 2 * 1024 * 1024,
  WALKED_ENTRY_BYTES = 400, /* so the budget grows once a quarter of a listing was walked */
  MAX_NEIGHBOURS = 1000,
  MAX_REVALIDATED_ENTRIES = 40000,
  MAX_RELISTED_ENTRIES = 8000, /* where find cannot select what changed */
  PRUNE_FROM_NODES = 600000,
  MAX_NODES = 1000000,
  MAX_ROUNDS = 8,
};

/* The directories of one request. */
typedef struct
{
  GPtrArray *dirs;
  GPtrArray *paths;
  GHashTable *members;
  gssize room;
  gssize entries;
} Request;

DfsProbe *
dfs_fetch_begin (DfsCache *self, GCancellable *cancellable, GError **error)
{
  g_mutex_unlock (&self->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  g_mutex_lock (&self->lock);
  /* An earlier mount's changes have no nodes, so nothing can be shown before they land. */
  if (probe == NULL || !dfs_queue_wait_for (self, self->replayed_seq, cancellable, error))
    return NULL;

  gboolean ok = TRUE;
  self->fetchers_waiting++;
  while (ok && (self->commit_wanted || self->flight != NULL))
    ok = dfs_queue_wait (self, cancellable, error);
  self->fetchers_waiting--;
  g_cond_broadcast (&self->changed);
  if (!ok || !dfs_cache_check (self, error))
    return NULL;

  self->fetching++;
  g_clear_pointer (&self->probe, dfs_probe_unref);
  self->probe = dfs_probe_ref (probe);
  return g_steal_pointer (&probe);
}

void
dfs_fetch_end (DfsCache *self)
{
  self->fetching--;
  g_cond_broadcast (&self->changed);
}

static gboolean
is_fresh (DfsNode *node, gint64 now)
{
  const DfsDir *dir = node->dir;
  return node->unborn || (dir->listed && dir->epoch == node->cache->epoch && now < dir->expires_at);
}

static gboolean
add_dir (Request *self, DfsNode *dir)
{
  if (dir->unborn || g_hash_table_contains (self->members, dir))
    return TRUE;
  char *path = dfs_node_remote_path (dir);
  if (path == NULL || strlen (path) >= PATH_MAX)
    {
      g_free (path);
      return FALSE;
    }
  self->room -= (gssize) strlen (path) + 3;
  self->entries -= g_hash_table_size (dir->dir->names) + 1;
  g_hash_table_add (self->members, dir);
  g_ptr_array_add (self->dirs, dfs_node_ref (dir));
  g_ptr_array_add (self->paths, path);
  return TRUE;
}

static gboolean
has_room (const Request *self)
{
  return self->room > PATH_MAX && self->entries > 0;
}

/* Adds the listed directories below @top, nearest first. */
static void
add_subtree (Request *self, DfsNode *top, DfsNode *except)
{
  g_autoptr (GPtrArray) queue = g_ptr_array_new ();
  g_ptr_array_add (queue, top);
  for (guint i = 0; i < queue->len && has_room (self); i++)
    {
      GHashTableIter iter;
      gpointer name;
      g_hash_table_iter_init (&iter, ((DfsNode *) queue->pdata[i])->dir->names);
      while (has_room (self) && g_hash_table_iter_next (&iter, NULL, &name))
        {
          DfsNode *node = ((DfsName *) name)->node;
          if (node->dir != NULL && node->dir->listed && node != except && add_dir (self, node))
            g_ptr_array_add (queue, node);
        }
    }
}

/* Parents come before their children, so that a replaced directory is noticed first. */
static void
choose_stale (Request *self, DfsNode *dir)
{
  g_autoptr (GPtrArray) line = g_ptr_array_new ();
  for (DfsNode *node = dir; node != NULL; node = dfs_node_parent (node))
    g_ptr_array_add (line, node);
  for (guint i = line->len; i-- > 0;)
    if (i == 0 || (((DfsNode *) line->pdata[i])->dir->listed && self->room > 2 * (gssize) PATH_MAX))
      add_dir (self, line->pdata[i]);
  for (guint i = 0; i < line->len; i++)
    add_subtree (self, line->pdata[i], i > 0 ? line->pdata[i - 1] : NULL);
}

/* A second miss in one directory looks like a walk, so the other subdirectories come along. */
static void
choose_unlisted (Request *self, DfsNode *dir)
{
  DfsCache *cache = dir->cache;
  gboolean walking = (gsize) cache->entries_walked * WALKED_ENTRY_BYTES >= cache->listing_budget;
  cache->listing_budget = CLAMP (walking ? 2 * cache->listing_budget : 0, MIN_BUDGET, MAX_BUDGET);
  cache->entries_walked = 0;
  add_dir (self, dir);

  DfsNode *parent = dfs_node_parent (dir);
  if (parent == NULL)
    return;
  g_autoptr (GPtrArray) names =
      walking || cache->last_missed_parent == parent->ino ? dfs_dir_names (parent) : NULL;
  cache->last_missed_parent = parent->ino;
  for (guint i = 0;
       names != NULL && i < names->len && self->room > PATH_MAX && self->dirs->len < MAX_NEIGHBOURS;
       i++)
    {
      DfsNode *node = ((DfsName *) names->pdata[i])->node;
      /* With a rename pending, one of them could lie within another. */
      if (node->dir != NULL && !node->dir->listed && node->pending == 0 && dir->pending == 0)
        add_dir (self, node);
    }
}

static gboolean
make_room (DfsCache *self, GError **error)
{
  if (self->node_count > PRUNE_FROM_NODES)
    dfs_dir_prune (self->root);
  return self->node_count <= MAX_NODES
         || dfs_fail (error, DFS_ERROR_PROTOCOL, "Work on a part of the tree at a time",
                      "The files in use exceed the limit of %d", MAX_NODES);
}

static gboolean
check_state (DfsListing *listing, const char *path, DfsNode *dir, GError **error)
{
  const DfsDirListing *found = g_hash_table_lookup (listing->dirs, path);
  if (found->state == DFS_DIR_GONE && dir->names != NULL)
    dfs_node_parent (dir)->dir->expires_at = 0;
  if (found->state == DFS_DIR_GONE || found->state == DFS_DIR_DENIED)
    return dfs_fail_errno (error, found->state == DFS_DIR_GONE ? ENOENT : EACCES, "Listing %s",
                           path);
  return TRUE;
}

static gboolean
ask (DfsNode *dir, DfsProbe *probe, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dir->cache;
  g_autofree char *path = dfs_node_remote_path (dir);
  if (path == NULL || strlen (path) >= PATH_MAX)
    return dfs_fail_errno (error, path == NULL ? ENOENT : ENAMETOOLONG, "Listing a directory");
  if (!dir->dir->listed && !make_room (cache, error))
    return FALSE;

  g_autoptr (GPtrArray) dirs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) members = g_hash_table_new (NULL, NULL);
  Request request = { dirs, paths, members, (gssize) dfs_listing_room (cache->remote),
                      (probe->tools & DFS_TOOL_FIND_PRINTF) != 0 ? MAX_REVALIDATED_ENTRIES
                                                                 : MAX_RELISTED_ENTRIES };
  DfsAsked asked = { g_get_monotonic_time (), cache->epoch, !dir->dir->listed };
  if (asked.whole_trees)
    choose_unlisted (&request, dir);
  else
    choose_stale (&request, dir);
  gint64 since = G_MAXINT64;
  for (guint i = 0; i < dirs->len; i++)
    since = MIN (since, ((DfsNode *) dirs->pdata[i])->dir->clock);
  gsize budget = cache->listing_budget;

  cache->stats->cache_misses++;
  g_mutex_unlock (&cache->lock);
  g_autoptr (DfsListing) listing =
      asked.whole_trees ? dfs_list_tree (cache->remote, probe, paths, budget, cancellable, error)
                        : dfs_list_changes (cache->remote, probe, paths, since, cancellable, error);
  g_mutex_lock (&cache->lock);
  if (listing == NULL || !dfs_cache_check (cache, error))
    return FALSE;
  dfs_merge_listing (cache, listing, dirs, paths, asked);
  return check_state (listing, path, dir, error);
}

static gboolean
fetch (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dir->cache;
  cache->listing = TRUE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsProbe) probe = dfs_fetch_begin (cache, cancellable, &failure);
  if (probe != NULL)
    {
      ask (dir, probe, cancellable, &failure);
      dfs_fetch_end (cache);
    }
  cache->listing = FALSE;
  g_cond_broadcast (&cache->changed);

  /* A pending chmod may be about to let us in. */
  if (g_error_matches (failure, DFS_ERRNO, EACCES) && cache->queue.length > 0)
    return dfs_queue_wait_for (cache, cache->last_seq, cancellable, error);
  if (failure != NULL && failure->domain == DFS_ERROR)
    dfs_report_own (cache, failure);
  return failure == NULL || dfs_propagate (error, &failure);
}

gboolean
dfs_dir_refresh (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dir->cache;
  if (dir->dir == NULL)
    return dfs_fail_errno (error, ENOTDIR, "Listing a directory");
  gint64 start = g_get_monotonic_time ();
  for (guint round = 0;;)
    {
      if (!dfs_cache_check (cache, error))
        return FALSE;
      if (dir->names == NULL && dir != cache->root)
        return dfs_fail_errno (error, ENOENT, "Listing a directory");
      if (is_fresh (dir, start) || (dir->dir->listed && dir->dir->asked_at >= start))
        {
          cache->stats->cache_hits += round == 0;
          return TRUE;
        }
      if (cancellable == DFS_NO_WAIT)
        return dfs_may_wait (cancellable, error);
      if (round == MAX_ROUNDS)
        return dfs_fail_malformed (error, "listings that never settle");
      round += !cache->listing;
      if (!(cache->listing ? dfs_cache_wait (cache, cancellable, error)
                           : fetch (dir, cancellable, error)))
        return FALSE;
    }
}

gboolean
dfs_node_refresh (DfsNode *self, GCancellable *cancellable, GError **error)
{
  DfsNode *parent = dfs_node_parent (self);
  if (parent == NULL || dfs_node_is_busy (self))
    return dfs_cache_check (self->cache, error);

  /* An open file outlives its directory, and the right to list it. */
  g_autoptr (DfsNode) held = dfs_node_ref (parent);
  g_autoptr (GError) failure = NULL;
  return dfs_dir_refresh (held, cancellable, &failure)
         || g_error_matches (failure, DFS_ERRNO, ENOENT)
         || g_error_matches (failure, DFS_ERRNO, EACCES) || dfs_propagate (error, &failure);
}
