/* One attempt at each kind of request that the gate sends. The gate decides when, and how often. */
#pragma once

#include "gate/gate.h"

/* The least wait for the answer to a command that does next to nothing. */
#define DFS_PING_SILENCE DFS_MILLISECONDS (1500)

/* A request, across its attempts. */
typedef struct
{
  DfsDelivery *delivery;
  const char *text; /* the script or the path */
  gboolean in_workdir;
  DfsCarryFunc carry; /* nullable: replaces the adapter's exec */
  gpointer carry_data;
  GBytes *data;
  gsize max_size;
  GBytes *reply;

  DfsProvider *provider;
  DfsLimiter *limiter;
  DfsLifecycle *lifecycle;   /* also identifies the sandbox at the limiter */
  GCancellable *cancellable; /* the caller's and dfs_gate_close() both cancel it */
  DfsRetry *retry;
  gint64 extension; /* by how much more a command that is still running may move the deadline */
} DfsGateRequest;

/* @silence: how long to wait for a byte */
typedef gboolean (*DfsAttemptFunc) (DfsGateRequest *request, const char *id, gint64 silence,
                                    GError **error);

gboolean dfs_attempt_exec (DfsGateRequest *request, const char *id, gint64 silence, GError **error);
gboolean dfs_attempt_ping (DfsGateRequest *request, const char *id, gint64 silence, GError **error);
gboolean dfs_attempt_upload (DfsGateRequest *request, const char *id, gint64 silence,
                             GError **error);
gboolean dfs_attempt_download (DfsGateRequest *request, const char *id, gint64 silence,
                               GError **error);
