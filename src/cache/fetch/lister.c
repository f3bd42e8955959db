#include "cache/fetch/lister.h"

#include <limits.h>

#include "cache/fetch/merge.h"
#include "cache/tree/forest.h"

enum
{
  MIN_BUDGET = 256 * 1024, /* bytes of records: about 2,500 entries */
  MAX_BUDGET = 2 * 1024 * 1024,
  WALKED_ENTRY_BYTES = 400, /* so the budget grows once a quarter of a listing was walked */
  MAX_NEIGHBOURS = 1000,
  MAX_REVALIDATED_ENTRIES = 40000,
  MAX_RELISTED_ENTRIES = 8000, /* where find cannot select what changed */
  MAX_NODES = 1000000,
  MAX_ROUNDS = 8,
};

struct DfsLister
{
  const DfsSource *source;
  gboolean busy; /* one listing is under way at a time */
  gsize budget;
  guint entries_walked; /* since the last listing */
  guint64 last_missed_parent;
};

/* The directories of one request. */
typedef struct
{
  DfsLister *lister;
  GPtrArray *dirs;
  GPtrArray *paths;
  GHashTable *members;
  gssize room;
  gssize entries;
} Request;

DfsLister *
dfs_lister_new (const DfsSource *source)
{
  DfsLister *self = g_new0 (DfsLister, 1);
  self->source = source;
  return self;
}

void
dfs_lister_note_walk (DfsLister *self, guint count)
{
  self->entries_walked += count;
}

static gboolean
is_fresh (DfsNode *node, gint64 now)
{
  const DfsDir *dir = node->dir;
  return node->unborn || (dir->listed && dir->epoch == node->tree->epoch && now < dir->expires_at);
}

static gboolean
add_dir (Request *self, DfsNode *dir)
{
  if (dir->unborn || g_hash_table_contains (self->members, dir))
    return TRUE;
  char *path = dfs_queue_remote_path (self->lister->source->queue, dir);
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
  DfsLister *lister = self->lister;
  gboolean walking = (gsize) lister->entries_walked * WALKED_ENTRY_BYTES >= lister->budget;
  lister->budget = CLAMP (walking ? 2 * lister->budget : 0, MIN_BUDGET, MAX_BUDGET);
  lister->entries_walked = 0;
  add_dir (self, dir);

  DfsNode *parent = dfs_node_parent (dir);
  if (parent == NULL)
    return;
  g_autoptr (GPtrArray) names =
      walking || lister->last_missed_parent == parent->ino ? dfs_dir_names (parent) : NULL;
  lister->last_missed_parent = parent->ino;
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
check_room (DfsTree *self, GError **error)
{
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
ask (DfsLister *self, DfsNode *dir, DfsProbe *probe, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->source;
  g_autofree char *path = dfs_queue_remote_path (source->queue, dir);
  if (path == NULL || strlen (path) >= PATH_MAX)
    return dfs_fail_errno (error, path == NULL ? ENOENT : ENAMETOOLONG, "Listing a directory");
  if (!dir->dir->listed && !check_room (source->tree, error))
    return FALSE;

  g_autoptr (GPtrArray) dirs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) members = g_hash_table_new (NULL, NULL);
  Request request = { self,
                      dirs,
                      paths,
                      members,
                      (gssize) dfs_records_path_room (source->remote),
                      (probe->tools & DFS_TOOL_FIND_PRINTF) != 0 ? MAX_REVALIDATED_ENTRIES
                                                                 : MAX_RELISTED_ENTRIES };
  DfsAsked asked = { g_get_monotonic_time (), dir->tree->epoch, !dir->dir->listed };
  if (asked.whole_trees)
    choose_unlisted (&request, dir);
  else
    choose_stale (&request, dir);
  gint64 since = G_MAXINT64;
  for (guint i = 0; i < dirs->len; i++)
    since = MIN (since, ((DfsNode *) dirs->pdata[i])->dir->clock);
  gsize budget = self->budget;

  source->stats->cache_misses++;
  gint64 host_time = dfs_host_time ();
  g_mutex_unlock (&dir->tree->lock);
  g_autoptr (DfsListing) listing =
      asked.whole_trees
          ? dfs_list_tree (source->remote, probe, paths, budget, cancellable, error)
          : dfs_list_changes (source->remote, probe, paths, since, cancellable, error);
  g_mutex_lock (&dir->tree->lock);
  if (listing == NULL || !dfs_source_check (source, error))
    return FALSE;
  dfs_clock_sample (&dir->tree->clock, host_time, listing->clock);
  dfs_merge_listing (source, listing, dirs, paths, asked);
  return check_state (listing, path, dir, error);
}

static gboolean
fetch (DfsLister *self, DfsNode *dir, GCancellable *cancellable, GError **error)
{
  self->busy = TRUE;
  if (!dir->dir->listed)
    dfs_forest_prune (dir->tree);
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsProbe) probe = dfs_source_begin (self->source, cancellable, &failure);
  if (probe != NULL)
    {
      ask (self, dir, probe, cancellable, &failure);
      dfs_source_end (self->source);
    }
  self->busy = FALSE;
  g_cond_broadcast (&dir->tree->changed);
  return failure == NULL || dfs_source_recover (self->source, &failure, cancellable, error);
}

gboolean
dfs_lister_refresh_dir (DfsLister *self, DfsNode *dir, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->source;
  if (dir->dir == NULL)
    return dfs_fail_errno (error, ENOTDIR, "Listing a directory");
  gint64 start = g_get_monotonic_time ();
  for (guint round = 0;;)
    {
      if (!dfs_source_check (source, error))
        return FALSE;
      if (dir->names == NULL && dir != dir->tree->root)
        return dfs_fail_errno (error, ENOENT, "Listing a directory");
      if (is_fresh (dir, start) || (dir->dir->listed && dir->dir->asked_at >= start))
        {
          source->stats->cache_hits += round == 0;
          return TRUE;
        }
      if (!dfs_may_wait (cancellable, error))
        return FALSE;
      if (round == MAX_ROUNDS)
        return dfs_fail_malformed (error, "listings that never show a directory whole");
      round += !self->busy;
      if (!(self->busy ? dfs_tree_wait (dir->tree, cancellable, error)
                       : fetch (self, dir, cancellable, error)))
        return FALSE;
    }
}

gboolean
dfs_lister_refresh_node (DfsLister *self, DfsNode *node, GCancellable *cancellable, GError **error)
{
  DfsNode *parent = dfs_node_parent (node);
  if (parent == NULL || (dfs_node_is_busy (node) && !dfs_layers_only_append (node)))
    return dfs_source_check (self->source, error);

  /* An open file outlives its directory, and the right to list it. */
  g_autoptr (DfsNode) held = dfs_node_ref (parent);
  g_autoptr (GError) failure = NULL;
  return dfs_lister_refresh_dir (self, held, cancellable, &failure)
         || g_error_matches (failure, DFS_ERRNO, ENOENT)
         || g_error_matches (failure, DFS_ERRNO, EACCES) || dfs_propagate (error, &failure);
}
