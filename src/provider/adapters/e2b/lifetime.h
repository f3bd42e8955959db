/* How long E2B sandboxes live: time limits, pausing and resuming.
 *
 * A sandbox that is made with a TTL is deleted by E2B when its time is up, and any other is paused.
 * That choice cannot be changed, and a paused sandbox has no deadline. So where E2B cannot hold an
 * expiry, a note does. A run, from a create or a resume, cannot outlast the plan's limit. */
#pragma once

#include "base/wait.h"
#include "provider/adapters/e2b/e2b.h"

/* The TTL with which a sandbox was made, if it had one. */
#define DFS_E2B_TAG_TTL "dly.ttl"

/* E2B is silent for as long as it takes to save a sandbox's memory. */
#define DFS_E2B_SAVE_TIME DFS_SECONDS (180)

/* Returns %NULL unless @sandbox is one of this installation's. */
const char *dfs_e2b_get_own_name (DfsE2b *self, json_object *sandbox);
DfsState dfs_e2b_get_state (json_object *sandbox);
/* When @sandbox is to be deleted, or 0. */
gint64 dfs_e2b_get_expiry (DfsE2b *self, const char *id, json_object *sandbox);

gboolean dfs_e2b_pause (DfsProvider *provider, const char *id, GCancellable *cancellable,
                        GError **error);
gboolean dfs_e2b_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                         GError **error);
gboolean dfs_e2b_set_ttl (DfsProvider *provider, const char *id, guint ttl,
                          GCancellable *cancellable, GError **error);
