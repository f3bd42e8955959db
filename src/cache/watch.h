/* Looks for changes where programs watch, and hands them out. The rules of cache.h hold. */
#pragma once

#include "cache/cache.h"

/* Returns: (transfer none) */
DfsCache *dfs_node_get_cache (DfsNode *self);

/* Never waits. Replaces the watched nodes. For as long as there are any, a thread asks for changes.
 * @absent_at: the monotonic time at which those that are new had no watch yet */
void dfs_cache_set_watches (DfsCache *self, GPtrArray *nodes, gint64 absent_at);
/* Returns once it is known what the watched directories hold, so that later changes are news. */
void dfs_cache_learn_watched (DfsCache *self, GCancellable *cancellable);

/* Returns: (transfer full) (nullable) (element-type DfsEvent): in order, watched or not */
GArray *dfs_cache_take_events (DfsCache *self);

/* The way from files/ to an event's node. */
typedef struct
{
  char *sandbox;    /* "POOL/NAME" */
  GPtrArray *nodes; /* referenced: files/ itself first, and the event's last */
  GPtrArray *names; /* of all but the first */
  mode_t type;
  gboolean is_empty;
} DfsEventRoute;

void dfs_event_route_free (DfsEventRoute *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsEventRoute, dfs_event_route_free)

/* Call it as the event is raised. It starts no thread and uses no descriptor.
 * @removals: each directory that has been removed, to that #DfsEvent
 * Returns: (transfer full): or %NULL if nobody watches, or it has been overtaken */
DfsEventRoute *dfs_event_route_new (const DfsEvent *self, GHashTable *removals);
