#include "cache/fetch/lister.h"

#include <limits.h>

#include "base/thread.h"
#include "cache/fetch/merge.h"
#include "cache/fetch/revalidation.h"
#include "cache/fetch/walks.h"
#include "cache/tree/forest.h"
#include "cache/tree/leases.h"

#define GAP_TIMEOUT DFS_SECONDS (5)

enum
{
  MAX_NEIGHBOURS = 1000,
  MAX_NODES = 1000000,
  MAX_ROUNDS = 8,
};

struct DfsLister
{
  const DfsSource *source;
  gboolean busy; /* one listing is under way at a time */
  DfsWalks *walks;
  DfsListedFunc listed; /* nullable */
  gpointer listed_data;
};

/* The unlisted directories of one request. */
typedef struct
{
  DfsLister *lister;
  GPtrArray *dirs;
  GPtrArray *paths;
  gssize room; /* bytes for more paths */
} Request;

DfsLister *
dfs_lister_new (const DfsSource *source)
{
  DfsLister *self = g_new0 (DfsLister, 1);
  self->source = source;
  self->walks = dfs_walks_new ();
  return self;
}

void
dfs_lister_free (DfsLister *self)
{
  dfs_walks_free (self->walks);
  g_free (self);
}

gint64
dfs_lister_fresh_until (DfsLister *self, DfsNode *dir)
{
  if (!dfs_source_check (self->source, NULL))
    return 0;
  return dir->unborn ? dfs_monotonic_time () + self->source->timeout : dfs_dir_fresh_until (dir);
}

static void
add_dir (Request *self, DfsNode *dir)
{
  g_autofree char *path = dfs_queue_remote_path (self->lister->source->queue, dir);
  if (dir->unborn || path == NULL || strlen (path) >= PATH_MAX)
    return;
  self->room -= (gssize) strlen (path) + 3;
  g_ptr_array_add (self->dirs, dfs_node_ref (dir));
  g_ptr_array_add (self->paths, g_steal_pointer (&path));
}

/* With a rename pending, one directory of a request could lie within another. Speculative listing
 * stays on one file system. */
static gboolean
may_list_speculatively (DfsNode *node)
{
  return node->dir != NULL && node->pending == 0
         && node->base.dev == dfs_node_parent (node)->base.dev
         && dfs_node_permits (node, R_OK | X_OK, NULL);
}

/* Adds the unlisted directories below @dir whose parents are listed. */
static void
add_unlisted (Request *self, DfsNode *dir, DfsNode *except)
{
  g_autoptr (GPtrArray) names = dfs_dir_names_in_order (dir);
  for (guint i = 0; i < names->len && self->room > PATH_MAX && self->dirs->len < MAX_NEIGHBOURS;
       i++)
    {
      DfsNode *node = ((DfsName *) names->pdata[i])->node;
      if (node == except || !may_list_speculatively (node))
        continue;
      if (!node->dir->listed)
        add_dir (self, node);
      else
        add_unlisted (self, node, NULL);
    }
}

/* Adds the unlisted directories below @top, starting with those nearest to @dir. */
static void
add_frontier (Request *self, DfsNode *dir, guint64 top)
{
  if (dir->dir->listed)
    add_unlisted (self, dir, NULL);
  for (; dir->ino != top && dir->pending == 0 && dir->names != NULL
         && dfs_node_parent (dir)->dir->listed;
       dir = dfs_node_parent (dir))
    add_unlisted (self, dfs_node_parent (dir), dir);
}

/* Returns the budget. */
static gsize
choose_unlisted (Request *self, DfsNode *dir)
{
  DfsListingPlan plan = dfs_walks_plan (self->lister->walks, dir);
  if (!dir->dir->listed)
    add_dir (self, dir);
  if (plan.top != 0)
    add_frontier (self, dir, plan.top);
  return plan.budget;
}

static guint64
count_entries (DfsListing *listing)
{
  guint64 count = 0;
  GHashTableIter iter;
  gpointer dir;
  g_hash_table_iter_init (&iter, listing->dirs);
  while (g_hash_table_iter_next (&iter, NULL, &dir))
    count += g_hash_table_size (((DfsDirListing *) dir)->entries);
  return count;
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
    {
      dfs_node_parent (dir)->dir->expires_at = 0;
      dfs_dir_end_leases (dfs_node_parent (dir));
    }
  if (found->state == DFS_DIR_GONE || found->state == DFS_DIR_DENIED)
    return dfs_fail_errno (error, found->state == DFS_DIR_GONE ? ENOENT : EACCES, "Listing %s",
                           path);
  return TRUE;
}

/* A listing made while a batch ran may have reached directories that cannot use it. Those that only
 * prefer a gap must use it if they are the @subject, which has waited for one in vain. */
static void
discard_unusable (DfsListing *listing, DfsNode *dir, const char *path, const DfsNode *subject)
{
  DfsDirListing *found = g_hash_table_lookup (listing->dirs, path);
  if (found == NULL || found->state != DFS_DIR_WHOLE)
    return;
  DfsGap gap = dfs_dir_gap_between_batches (dir);
  if (gap == DFS_GAP_NEEDED || (gap == DFS_GAP_PREFERRED && dir != subject))
    {
      found->state = DFS_DIR_UNKNOWN;
      return;
    }
  GHashTableIter iter;
  gpointer name;
  gpointer entry;
  g_hash_table_iter_init (&iter, found->entries);
  while (g_hash_table_iter_next (&iter, &name, &entry))
    {
      DfsNode *node = dfs_dir_find (dir, name);
      if (node != NULL && node->dir != NULL)
        discard_unusable (listing, node, ((DfsEntry *) entry)->path, subject);
    }
}

/* Makes one request and merges its reply. With @ahead nobody waits for it, and @dir is just the
 * walk's current directory. */
static gboolean
request_listing (DfsLister *self, DfsNode *dir, gboolean ahead, DfsProbe *probe,
                 DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->source;
  g_autofree char *path = dfs_queue_remote_path (source->queue, dir);
  if (path == NULL || strlen (path) >= PATH_MAX)
    return dfs_fail_errno (error, path == NULL ? ENOENT : ENAMETOOLONG, "Listing a directory");
  if ((ahead || !dir->dir->listed) && !check_room (source->tree, error))
    return FALSE;

  g_autoptr (GPtrArray) dirs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  g_autoptr (GPtrArray) paths = NULL;
  g_autoptr (DfsChangeQuery) query = NULL;
  DfsAsked asked = { dfs_monotonic_time (), dir->tree->epoch, ahead || !dir->dir->listed,
                     dfs_writeback_is_committing (source->writeback) };
  gsize budget = 0;
  if (asked.whole_trees)
    {
      paths = g_ptr_array_new_with_free_func (g_free);
      Request request = { self, dirs, paths, (gssize) dfs_records_path_room (source->remote) };
      budget = choose_unlisted (&request, dir);
    }
  else
    {
      query = dfs_revalidation_choose (source, probe, dir, dfs_walks_is_reading (self->walks, dir),
                                       dirs);
      paths = g_ptr_array_ref (dfs_change_query_get_paths (query));
    }
  if (dirs->len == 0)
    return TRUE;
  gint64 since = G_MAXINT64;
  for (guint i = 0; i < dirs->len; i++)
    since = MIN (since, ((DfsNode *) dirs->pdata[i])->dir->clock);

  source->stats->cache_misses++;
  gint64 host_time = dfs_host_time ();
  g_mutex_unlock (&dir->tree->lock);
  g_autoptr (DfsListing) listing =
      asked.whole_trees
          ? dfs_list_tree (source->remote, probe, paths, budget, mode, cancellable, error)
          : dfs_list_changes (source->remote, probe, query, since, mode, cancellable, error);
  g_mutex_lock (&dir->tree->lock);
  if (listing == NULL || !dfs_source_check (source, error))
    return FALSE;
  dfs_sandbox_clock_sample (&dir->tree->clock, host_time, listing->clock);
  for (guint i = 0; asked.whole_trees && asked.beside_commit && i < dirs->len; i++)
    discard_unusable (listing, dirs->pdata[i], paths->pdata[i], ahead ? NULL : dir);
  dfs_merge_listing (source, listing, dirs, paths, asked);
  if (asked.whole_trees)
    dfs_walks_note_listed (self->walks, count_entries (listing));
  return ahead ? check_state (listing, paths->pdata[0], dirs->pdata[0], error)
               : check_state (listing, path, dir, error);
}

/* A check for changes includes the directory's ancestors. */
static DfsGap
gap_for_listing (DfsNode *dir)
{
  gboolean with_ancestors = dir->dir->listed;
  DfsGap gap = DFS_GAP_NONE;
  for (; dir != NULL; dir = with_ancestors ? dfs_node_parent (dir) : NULL)
    {
      DfsGap own = dfs_dir_gap_between_batches (dir);
      gap = MAX (gap, own);
    }
  return gap;
}

/* The caller has set `busy`, and calls end_listing() next. */
static void
run_listing (DfsLister *self, DfsNode *dir, gboolean ahead, DfsDeliveryMode mode,
             GCancellable *cancellable, GError **error)
{
  if (ahead || !dir->dir->listed)
    dfs_forest_prune (dir->tree);
  DfsGap gap = ahead ? DFS_GAP_NONE : gap_for_listing (dir);
  g_autoptr (DfsProbe) probe =
      dfs_source_begin (self->source, gap == DFS_GAP_NEEDED ? NULL : dir,
                        gap == DFS_GAP_PREFERRED ? GAP_TIMEOUT : 0, mode, cancellable, error);
  if (probe != NULL)
    {
      request_listing (self, dir, ahead, probe, mode, cancellable, error);
      dfs_source_end (self->source);
    }
}

static void
end_listing (DfsLister *self)
{
  self->busy = FALSE;
  g_cond_broadcast (&self->source->tree->changed);
  if (self->listed != NULL && !self->source->tree->closed)
    self->listed (self->listed_data);
}

static gboolean
fetch (DfsLister *self, DfsNode *dir, DfsDeliveryMode mode, GCancellable *cancellable,
       GError **error)
{
  g_autoptr (GError) failure = NULL;
  gboolean is_miss = !dir->dir->listed;
  gboolean was_on_walk = dfs_walks_is_within (self->walks, dir);
  self->busy = TRUE;
  run_listing (self, dir, FALSE, mode, cancellable, &failure);
  dfs_walks_note_wait (self->walks, is_miss, was_on_walk);
  end_listing (self);
  return failure == NULL || dfs_source_recover (self->source, &failure, cancellable, error);
}

typedef struct
{
  DfsLister *lister;
  DfsNode *dir;
} Ahead;

static void
list_ahead (gpointer data)
{
  g_autofree Ahead *ahead = data;
  g_autoptr (DfsNode) dir = ahead->dir;
  DFS_LOCK (&dir->tree->lock);
  g_autoptr (GError) failure = NULL;
  dfs_walks_stop_ahead (ahead->lister->walks); /* unless this lists anything */
  run_listing (ahead->lister, dir, TRUE, DFS_DELIVERY_ACTIVE, dir->tree->closing, &failure);
  if (failure != NULL)
    dfs_walks_stop_ahead (ahead->lister->walks);
  end_listing (ahead->lister);
}

/* If this fails, the program's own check reports why. */
static void
renew (gpointer data)
{
  g_autofree Ahead *ahead = data;
  g_autoptr (DfsNode) dir = ahead->dir;
  DFS_LOCK (&dir->tree->lock);
  run_listing (ahead->lister, dir, FALSE, DFS_DELIVERY_ACTIVE, dir->tree->closing, NULL);
  end_listing (ahead->lister);
}

static void
start_in_background (DfsLister *self, void (*run) (gpointer data), DfsNode *dir)
{
  if (self->busy || dfs_gate_quota_is_short (self->source->gate))
    return;
  Ahead *ahead = g_memdup2 (&(Ahead){ self, dfs_node_ref (dir) }, sizeof (Ahead));
  self->busy = dfs_run_in_thread (run, ahead, NULL);
  if (self->busy)
    return;
  dfs_node_unref (dir);
  g_free (ahead);
}

/* Renewing early and listing for prefetch save waits, but add a few requests. */
static gboolean
requests_are_cheap (DfsLister *self)
{
  return (dfs_gate_get_provider (self->source->gate)->capabilities & DFS_CAN_STREAM) != 0;
}

void
dfs_lister_note_walk (DfsLister *self, DfsNode *dir)
{
  if (dfs_walks_note_readdir (self->walks, dir))
    start_in_background (self, list_ahead, dir);
  else if (dfs_walks_should_renew (self->walks, dfs_dir_fresh_until (dir), self->source->timeout)
           && requests_are_cheap (self) && gap_for_listing (dir) == DFS_GAP_NONE)
    start_in_background (self, renew, dir);
}

void
dfs_lister_note_download (DfsLister *self, DfsNode *node)
{
  dfs_walks_note_download (self->walks, node);
}

gboolean
dfs_lister_list_for_prefetch (DfsLister *self, DfsNode *dir, DfsListedFunc listed, gpointer data)
{
  if (!requests_are_cheap (self) || !dfs_walks_note_prefetch (self->walks, dir))
    return FALSE;
  if (dfs_walks_may_list_ahead (self->walks))
    start_in_background (self, list_ahead, dfs_node_parent (dir));
  self->listed = listed;
  self->listed_data = data;
  return self->busy;
}

/* Accepts a cached listing that was requested at @start or later, or is fresh at @fresh_at. */
static gboolean
refresh (DfsLister *self, DfsNode *dir, gint64 start, gint64 fresh_at, DfsDeliveryMode mode,
         GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->source;
  if (dir->dir == NULL)
    return dfs_fail_errno (error, ENOTDIR, "Listing a directory");
  for (guint round = 0;;)
    {
      if (!dfs_source_check (source, error))
        return FALSE;
      if (dir->names == NULL && dir != dir->tree->root)
        return dfs_fail_errno (error, ENOENT, "Listing a directory");
      if (fresh_at < dfs_dir_fresh_until (dir) || (dir->dir->listed && dir->dir->asked_at >= start))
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
                       : fetch (self, dir, mode, cancellable, error)))
        return FALSE;
    }
}

gboolean
dfs_lister_refresh_dir (DfsLister *self, DfsNode *dir, GCancellable *cancellable, GError **error)
{
  gint64 now = dfs_monotonic_time ();
  return refresh (self, dir, now, now, DFS_DELIVERY_ACTIVE, cancellable, error);
}

gboolean
dfs_lister_look_again (DfsLister *self, DfsNode *dir, gint64 since, DfsDeliveryMode mode,
                       GCancellable *cancellable, GError **error)
{
  return refresh (self, dir, since, DFS_FOREVER - 1, mode, cancellable, error);
}

gboolean
dfs_lister_refresh_node (DfsLister *self, DfsNode *node, GCancellable *cancellable, GError **error)
{
  DfsNode *parent = dfs_node_parent (node);
  if (parent == NULL || (dfs_node_is_busy (node) && !dfs_layers_only_append (node)))
    return dfs_source_check (self->source, error);

  /* An open file stays usable after its directory is removed or made unreadable. */
  g_autoptr (DfsNode) held = dfs_node_ref (parent);
  g_autoptr (GError) failure = NULL;
  return dfs_lister_refresh_dir (self, held, cancellable, &failure)
         || g_error_matches (failure, DFS_ERRNO, ENOENT)
         || g_error_matches (failure, DFS_ERRNO, EACCES) || dfs_propagate (error, &failure);
}
