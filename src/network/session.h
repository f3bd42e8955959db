/* This process's session with one sandbox's relay: it makes the link, replaces a broken one, and
 * has the planned ports listen. It sends nothing while any process is pausing the sandbox. Only one
 * thread at a time may use it; keeper.h sees to that. */
#pragma once

#include "gate/locks.h"
#include "network/link.h"
#include "network/ports.h"

/* What the sandbox's record and its forwards ask of the tunnel. */
typedef struct
{
  DfsPortList *reverses;
  gboolean wants_proxy;
  guint proxy_port; /* 0 until one has been chosen */
  gboolean has_forwards;
} DfsTunnelPlan;

void dfs_tunnel_plan_clear (DfsTunnelPlan *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsTunnelPlan, dfs_tunnel_plan_clear)
gboolean dfs_tunnel_plan_listens (const DfsTunnelPlan *self);

typedef struct
{
  DfsTunnelHooks tunnel;
  DfsTunnelPlan (*plan) (gpointer data);
  gboolean (*store_proxy_port) (gpointer data, guint port, GError **error);
} DfsSessionHooks;

typedef struct DfsSession DfsSession;

/* @name must outlast it. */
DfsSession *dfs_session_new (DfsGate *gate, DfsRunner *runner, const char *name, gboolean preferred,
                             const DfsSessionHooks *hooks, gpointer data);
/* Gives a polled relay a moment to hear of it. */
void dfs_session_free (DfsSession *self);

gboolean dfs_session_is_polled (DfsSession *self);
DfsPorts *dfs_session_get_ports (DfsSession *self);
/* Only after an update has succeeded. Returns: (transfer none) */
DfsTunnel *dfs_session_get_tunnel (DfsSession *self);

/* Makes the link run, and the ports match the plan. That costs no request if they do already.
 * @thorough: also choose the proxy's port, and try again the ports that could not be used */
gboolean dfs_session_update (DfsSession *self, gboolean thorough, GCancellable *cancellable,
                             GError **error);
gboolean dfs_session_is_running (DfsSession *self);
/* Whether it has a connection, or something to send. */
gboolean dfs_session_is_busy (DfsSession *self);

/* Call it before another request of the tunnel's. Fails unless the sandbox runs, and otherwise
 * holds off a pause until dfs_session_rest(). */
gboolean dfs_session_hold_off_pause (DfsSession *self, GCancellable *cancellable, GError **error);
/* Whether a pause is waiting for that. */
gboolean dfs_session_pause_waits (DfsSession *self);
/* Stops polling. Call it again until it returns %TRUE, when a pause may go ahead. */
gboolean dfs_session_rest (DfsSession *self);

/* For a pause: stops the requests of every process's session until the locks are released. */
gboolean dfs_sessions_stop (DfsProvider *provider, const char *name, DfsFileLock *out_announced,
                            DfsFileLock *out_stopped, GCancellable *cancellable, GError **error);
