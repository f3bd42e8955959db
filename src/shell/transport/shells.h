/* The shells that are kept open in one sandbox, each for one call at a time. Thread-safe. */
#pragma once

#include "gate/gate.h"
#include "provider/lib/process/pipes.h"

typedef struct DfsShells DfsShells;

/* @script: what each runs. Its first line of output names the programs that it lacks. */
DfsShells *dfs_shells_new (DfsProvider *provider, const char *script);
/* Every shell must have been given back. */
void dfs_shells_free (DfsShells *self);

/**
 * dfs_shells_take:
 * @delivery: decides how long it waits for a busy shell, before it opens another
 * @silence: how long opening may take
 *
 * Returns: (transfer full): a shell, to give back with the same @delivery
 */
DfsPipes *dfs_shells_take (DfsShells *self, const char *id, const DfsDelivery *delivery,
                           gint64 silence, GCancellable *cancellable, GError **error);

/* @ready: whether the shell can run another call; otherwise it is closed */
void dfs_shells_give_back (DfsShells *self, const char *id, DfsPipes *shell,
                           const DfsDelivery *delivery, gboolean ready);

void dfs_shells_close_idle (DfsShells *self);

/* See #DfsTransportKind. */
void dfs_shells_keep_open (DfsShells *self, gboolean keep);
