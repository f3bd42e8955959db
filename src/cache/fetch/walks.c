#include "cache/fetch/walks.h"

#define RENEWAL_LEAD (DFS_SECONDS (1) / 2)

enum
{
  MIN_BUDGET = 256 * 1024, /* bytes of records: about 2,500 entries */
  MAX_BUDGET = 2 * 1024 * 1024,
  BUDGET_GROWTH = 4,
  WALK_FROM_DIRS = 4,
  WALK_FROM_DIRS_WITH_FILES = 2,
  WALK_FROM_SIDE_STEPS = 2,
  SAME_WALK_SECONDS = 2,
  LEAD_FACTOR = 32, /* we list ahead by at most this many times the entries that were read */
  MAX_LEAD_ENTRIES = 20000,
};

/* A tree walk by readdir: a program reads one directory after another, all below the first. */
typedef struct
{
  guint64 top; /* the ino of the first directory */
  guint dirs;
  gint64 last_step_at;
  guint64 entries_read;
  guint64 entries_listed;
  gboolean reads_files;
  gboolean all_listed; /* nothing is left to list ahead, or listing ahead has failed */
} Walk;

/* Consecutive lookups in unlisted directories. rsync and git know the names, so they walk a tree
 * without readdir. We assume a walk after two misses in sibling subtrees. */
typedef struct
{
  GHashTable *ancestry; /* the inos of the last miss's directory and of its ancestors */
  guint64 last;
  gint64 last_at;
  guint64 top;      /* the ino of the nearest common ancestor of the side steps */
  guint side_steps; /* how many misses did not lie below the previous one */
} Misses;

struct DfsWalks
{
  gsize budget;
  Walk walk;
  Misses misses;
};

DfsWalks *
dfs_walks_new (void)
{
  DfsWalks *self = g_new0 (DfsWalks, 1);
  self->misses.ancestry = g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, NULL);
  return self;
}

void
dfs_walks_free (DfsWalks *self)
{
  g_hash_table_unref (self->misses.ancestry);
  g_free (self);
}

static gboolean
lies_within (DfsNode *dir, guint64 top)
{
  while (dir != NULL && dir->ino != top)
    dir = dfs_node_parent (dir);
  return dir != NULL;
}

static gboolean
is_recent (gint64 time)
{
  return dfs_monotonic_time () < time + DFS_SECONDS (SAME_WALK_SECONDS);
}

static gboolean
is_on_walk (const Walk *walk, DfsNode *dir)
{
  return lies_within (dir, walk->top) && is_recent (walk->last_step_at);
}

gboolean
dfs_walks_is_within (const DfsWalks *self, DfsNode *dir)
{
  return is_on_walk (&self->walk, dir);
}

gboolean
dfs_walks_is_reading (const DfsWalks *self, DfsNode *dir)
{
  return self->walk.dirs >= WALK_FROM_DIRS && is_on_walk (&self->walk, dir);
}

/* Resolving one path only descends, so it makes no side step, however long it is. */
static void
note_miss (Misses *self, DfsNode *dir)
{
  DfsNode *fork = dir;
  while (fork != NULL && !g_hash_table_contains (self->ancestry, &fork->ino))
    fork = dfs_node_parent (fork);
  if (fork == NULL || !is_recent (self->last_at))
    self->side_steps = 0;
  else if (fork->ino != self->last)
    {
      if (self->side_steps == 0 || !lies_within (dir, self->top))
        self->top = fork->ino;
      self->side_steps++;
    }
  self->last = dir->ino;
  self->last_at = dfs_monotonic_time ();
  g_hash_table_remove_all (self->ancestry);
  for (; dir != NULL; dir = dfs_node_parent (dir))
    g_hash_table_add (self->ancestry, g_memdup2 (&dir->ino, sizeof dir->ino));
}

DfsListingPlan
dfs_walks_plan (DfsWalks *self, DfsNode *dir)
{
  if (!dir->dir->listed)
    note_miss (&self->misses, dir);
  gboolean reading = dfs_walks_is_reading (self, dir);
  gboolean walking = reading || self->misses.side_steps >= WALK_FROM_SIDE_STEPS;
  self->budget = CLAMP (walking ? BUDGET_GROWTH * self->budget : 0, MIN_BUDGET, MAX_BUDGET);
  if (reading)
    return (DfsListingPlan){ self->budget, self->walk.top };
  return (DfsListingPlan){ self->budget, self->misses.side_steps > 0 ? self->misses.top : 0 };
}

void
dfs_walks_note_listed (DfsWalks *self, guint64 entries)
{
  self->walk.entries_listed += entries;
  self->walk.all_listed = FALSE;
}

void
dfs_walks_note_wait (DfsWalks *self, gboolean was_miss, gboolean was_within)
{
  if (was_miss)
    self->misses.last_at = dfs_monotonic_time ();
  if (was_within)
    self->walk.last_step_at = dfs_monotonic_time ();
}

gboolean
dfs_walks_note_readdir (DfsWalks *self, DfsNode *dir)
{
  Walk *walk = &self->walk;
  if (!is_on_walk (walk, dir))
    *walk = (Walk){ .top = dir->ino };
  walk->dirs += dir->ino != walk->top;
  walk->last_step_at = dfs_monotonic_time ();
  walk->entries_read += g_hash_table_size (dir->dir->names);
  guint64 lead = walk->entries_listed - MIN (walk->entries_read, walk->entries_listed);
  return !walk->all_listed && walk->dirs >= WALK_FROM_DIRS
         && lead < MIN (LEAD_FACTOR * walk->entries_read, MAX_LEAD_ENTRIES);
}

gboolean
dfs_walks_note_prefetch (DfsWalks *self, DfsNode *dir)
{
  Walk *walk = &self->walk;
  if (walk->dirs < WALK_FROM_DIRS_WITH_FILES || dir->ino == walk->top || !is_on_walk (walk, dir))
    return FALSE;
  walk->dirs = MAX (walk->dirs, WALK_FROM_DIRS);
  return walk->entries_listed < walk->entries_read + MAX_LEAD_ENTRIES;
}

gboolean
dfs_walks_may_list_ahead (const DfsWalks *self)
{
  return !self->walk.all_listed;
}

void
dfs_walks_note_download (DfsWalks *self, DfsNode *file)
{
  self->walk.reads_files |= is_on_walk (&self->walk, file);
}

gboolean
dfs_walks_should_renew (const DfsWalks *self, gint64 fresh_until, gint64 timeout)
{
  gint64 left = fresh_until - dfs_monotonic_time ();
  return self->walk.reads_files && self->walk.dirs >= WALK_FROM_DIRS && left > 0
         && left < MIN (timeout / 4, RENEWAL_LEAD);
}

void
dfs_walks_stop_ahead (DfsWalks *self)
{
  self->walk.all_listed = TRUE;
}
