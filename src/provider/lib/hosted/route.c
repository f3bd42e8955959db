#include "provider/lib/hosted/route.h"

#include "base/wait.h"

/* Sandboxes that others delete are never forgotten one by one. */
#define MAX_ROUTES 10000
/* Longer than any request lasts. */
#define RESTART_MEMORY DFS_SECONDS (3600)

struct DfsRoutes
{
  GMutex lock;
  GHashTable *by_id;    /* lock */
  GHashTable *restarts; /* lock; id to when its last one ended, or DFS_FOREVER until then */
};

DfsRoute *
dfs_route_new (void)
{
  return g_atomic_rc_box_new0 (DfsRoute);
}

static void
route_clear (gpointer data)
{
  DfsRoute *self = data;
  g_free (self->url);
  g_free (self->token);
}

void
dfs_route_unref (DfsRoute *self)
{
  g_atomic_rc_box_release_full (self, route_clear);
}

DfsRoutes *
dfs_routes_new (void)
{
  DfsRoutes *self = g_new0 (DfsRoutes, 1);
  g_mutex_init (&self->lock);
  self->by_id =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) dfs_route_unref);
  self->restarts = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

void
dfs_routes_free (DfsRoutes *self)
{
  g_hash_table_unref (self->by_id);
  g_hash_table_unref (self->restarts);
  g_mutex_clear (&self->lock);
  g_free (self);
}

DfsRoute *
dfs_routes_lookup (DfsRoutes *self, const char *id)
{
  DFS_LOCK (&self->lock);
  DfsRoute *route = g_hash_table_lookup (self->by_id, id);
  return route != NULL ? g_atomic_rc_box_acquire (route) : NULL;
}

void
dfs_routes_keep (DfsRoutes *self, const char *id, DfsRoute *route)
{
  DFS_LOCK (&self->lock);
  if (g_hash_table_size (self->by_id) >= MAX_ROUTES)
    g_hash_table_remove_all (self->by_id);
  g_hash_table_replace (self->by_id, g_strdup (id), g_atomic_rc_box_acquire (route));
}

void
dfs_routes_forget (DfsRoutes *self, const char *id)
{
  DFS_LOCK (&self->lock);
  g_hash_table_remove (self->by_id, id);
}

static gboolean
ended_long_ago (gpointer id G_GNUC_UNUSED, gpointer end, gpointer unused G_GNUC_UNUSED)
{
  return *(gint64 *) end < dfs_monotonic_time () - RESTART_MEMORY;
}

static void
set_restart_end (DfsRoutes *self, const char *id, gint64 end)
{
  DFS_LOCK (&self->lock);
  g_hash_table_foreach_remove (self->restarts, ended_long_ago, NULL);
  g_hash_table_insert (self->restarts, g_strdup (id), g_memdup2 (&end, sizeof end));
}

void
dfs_routes_begin_restart (DfsRoutes *self, const char *id)
{
  set_restart_end (self, id, DFS_FOREVER);
}

void
dfs_routes_end_restart (DfsRoutes *self, const char *id)
{
  set_restart_end (self, id, dfs_monotonic_time ());
}

gboolean
dfs_routes_was_restarting (DfsRoutes *self, const char *id, gint64 since)
{
  DFS_LOCK (&self->lock);
  const gint64 *end = g_hash_table_lookup (self->restarts, id);
  return end != NULL && *end >= since;
}
