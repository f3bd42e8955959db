/* Keeps one sandbox's tunnel open for as long as it is wanted, on a thread that exists only then.
 * It opens a broken tunnel again, and polls only while something is active. Thread-safe. */
#pragma once

#include "base/task-group.h"
#include "network/session.h"

/* What the keeper needs from the pool. These are called with no mutex held. */
typedef struct
{
  gpointer (*ref) (gpointer owner);
  void (*unref) (gpointer owner);
  DfsTunnelPlan (*plan) (gpointer owner);
  gboolean (*store_proxy_port) (gpointer owner, guint port, GError **error);
  /* Serves a connection that the sandbox has made to its @port, on a thread of its own. */
  void (*serve) (gpointer owner, DfsChannel *channel, guint port, GCancellable *cancellable);
} DfsKeeperHooks;

typedef struct DfsKeeper DfsKeeper;

/* @preferred: this process serves the connections that no other one's command has made */
DfsKeeper *dfs_keeper_new (DfsGate *gate, DfsRunner *runner, DfsTaskGroup *tasks,
                           gboolean preferred);
/* Call it before the functions below, as often as you like. @owner must own the keeper. */
void dfs_keeper_set_owner (DfsKeeper *self, const DfsKeeperHooks *hooks, gpointer owner);
/* Ends the tunnel for good, and does not wait. */
void dfs_keeper_close (DfsKeeper *self);
void dfs_keeper_free (DfsKeeper *self);

/* The value of %DFS_RELAY_OWNER_VARIABLE for this process's commands. */
const char *dfs_keeper_get_name (DfsKeeper *self);

/* Never waits. The plan may have changed. @may_have_jobs: a job may have been started */
void dfs_keeper_wake (DfsKeeper *self, gboolean may_have_jobs);

/* A command is active between these two calls. @may_run_on: it may have left a job running */
void dfs_keeper_hold (DfsKeeper *self);
void dfs_keeper_release (DfsKeeper *self, gboolean may_run_on);

/* The rest blocks, and is for a sandbox that runs. */

/* Returns once the relay follows the plan. @leftover: 0, or a port that has just left the plan */
gboolean dfs_keeper_update (DfsKeeper *self, guint leftover, GCancellable *cancellable,
                            GError **error);
/* After an update: fails if the sandbox cannot use @port. */
gboolean dfs_keeper_check_port (DfsKeeper *self, guint port, GCancellable *cancellable,
                                GError **error);
DfsChannel *dfs_keeper_connect (DfsKeeper *self, guint port, GCancellable *cancellable,
                                GError **error);
