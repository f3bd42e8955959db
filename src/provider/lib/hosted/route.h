/* The addresses and tokens of the guest APIs of running sandboxes, kept so that a command costs one
 * request. */
#pragma once

#include <glib.h>

typedef struct
{
  char *url;
  char *token;      /* nullable */
  const char *user; /* nullable: the Unix user that requests must name */
} DfsRoute;

DfsRoute *dfs_route_new (void);
void dfs_route_unref (DfsRoute *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRoute, dfs_route_unref)

/* Thread-safe. */
typedef struct DfsRoutes DfsRoutes;

DfsRoutes *dfs_routes_new (void);
void dfs_routes_free (DfsRoutes *self);

/* Returns: (transfer full) (nullable) */
DfsRoute *dfs_routes_lookup (DfsRoutes *self, const char *id);
/* @route must not change afterwards. */
void dfs_routes_keep (DfsRoutes *self, const char *id, DfsRoute *route);
void dfs_routes_forget (DfsRoutes *self, const char *id);

/* Between these two we pause and resume the sandbox, and whoever meets it paused should wait. */
void dfs_routes_begin_restart (DfsRoutes *self, const char *id);
void dfs_routes_end_restart (DfsRoutes *self, const char *id);
/* Whether a restart was under way at any moment since the monotonic time @since. */
gboolean dfs_routes_was_restarting (DfsRoutes *self, const char *id, gint64 since);
