#include "provider/hosted/route.h"

#include "base/wait.h"

/* Sandboxes that others delete are never forgotten one by one. */
#define MAX_ROUTES 10000

struct DfsRoutes
{
  GMutex lock;
  GHashTable *by_id; /* lock */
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
  return self;
}

void
dfs_routes_free (DfsRoutes *self)
{
  g_hash_table_unref (self->by_id);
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
