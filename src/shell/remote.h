/* Runs our scripts in one sandbox and brings their output back whole, byte for byte. */
#pragma once

#include "shell/codec.h"
#include "shell/transport/transport.h"

typedef struct DfsRemote DfsRemote;

/* @root: (nullable): if %NULL, it is the pool's, or else the sandbox's working directory */
DfsRemote *dfs_remote_new (DfsGate *gate, const char *root);
DfsRemote *dfs_remote_ref (DfsRemote *self);
void dfs_remote_unref (DfsRemote *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRemote, dfs_remote_unref)

DfsGate *dfs_remote_get_gate (DfsRemote *self);
DfsTransport *dfs_remote_get_transport (DfsRemote *self);

/* Costs a request the first time, and names any program that is missing. Returns a reference. */
DfsProbe *dfs_remote_probe (DfsRemote *self, GCancellable *cancellable, GError **error);
/* Likewise, for a caller that may be passive. */
DfsProbe *dfs_remote_probe_as (DfsRemote *self, DfsDeliveryMode mode, GCancellable *cancellable,
                               GError **error);
/* Never waits. Returns: (transfer full) (nullable): the latest probe */
DfsProbe *dfs_remote_peek_probe (DfsRemote *self);
/* Call it on finding @probe's session gone; the next dfs_remote_probe() starts a new one. */
void dfs_remote_expire_probe (DfsRemote *self, DfsProbe *probe);

/* For a process that sends no batches, and so can share its session with others of its kind. Where
 * a probe is a request of its own, it is then kept in the sandbox's record. Call it before any use.
 */
void dfs_remote_share_probes (DfsRemote *self);
/* Returns: (transfer full) (nullable): the record's probe, once, and only if this process has none.
 * Its one use is a call with checks_probe, which does nothing unless dfs_probe prints the same
 * again and the session exists. Then confirm it, or else expire it. */
DfsProbe *dfs_remote_recall_probe (DfsRemote *self);
void dfs_remote_confirm_probe (DfsRemote *self, DfsProbe *probe);
/* Appends the arguments of dfs_probe. */
void dfs_remote_append_probe_arguments (DfsRemote *self, GString *body, const char *session);

/**
 * dfs_remote_call:
 *
 * One request, if the reply is at most dfs_remote_reply_room() long; more if it is longer. The
 * call is repeated when its reply is lost or cut, so it must be safe to repeat. All of its requests
 * and repeats share one deadline.
 *
 * Returns: (transfer full): the reply, checked, with a NUL after its end
 */
GBytes *dfs_remote_call (DfsRemote *self, DfsProbe *probe, DfsCall *call, GCancellable *cancellable,
                         GError **error);

/* How many bytes one reply holds, compressed or not. It shrinks when replies get cut. */
gsize dfs_remote_reply_room (DfsRemote *self);
/* How long a body can be beside @script, even if it does not compress. */
gsize dfs_remote_body_room (DfsRemote *self, const char *script);

/* The best format that the sandbox has, if it is far enough away for compression to save time. */
DfsCompression dfs_remote_get_compression (DfsRemote *self, DfsProbe *probe);
/* Has a later call remove the scratch files whose names start with @prefix. */
void dfs_remote_remove_later (DfsRemote *self, const char *prefix);
/* Removes those files now, with passive requests. */
void dfs_remote_collect_garbage (DfsRemote *self, GCancellable *cancellable);
