/* The two requests that start a run of a sandbox: create, and connect, which resumes. */
#pragma once

#include "provider/adapters/e2b/e2b.h"

/* What every plan allows a run to last, in seconds. */
#define DFS_E2B_SHORTEST_LIMIT 3600

/* Makes one attempt. The run lasts @ttl seconds, or for 0 as long as the plan allows.
 * Returns: (transfer full): E2B's reply */
json_object *dfs_e2b_start_new (DfsE2b *self, json_object *body, guint ttl,
                                GCancellable *cancellable, GError **error);

/* Asks for a run of @seconds, or for 0 the longest, and takes less if the plan allows no more.
 * Returns: the seconds that it got, or 0 on failure */
gint64 dfs_e2b_start_paused (DfsE2b *self, const char *id, gint64 seconds,
                             GCancellable *cancellable, GError **error);
