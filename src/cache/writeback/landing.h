/* What the tree makes of a change that has left the queue. */
#pragma once

#include "cache/writeback/pending.h"
#include "cache/writeback/transport.h"

/* When a batch ran. */
typedef struct
{
  gint64 clock;      /* the sandbox's time at its end, or 0 */
  guint64 epoch;     /* the tree's, when it was sent */
  gint64 expires_at; /* how long a listing from then would be fresh */
  gboolean recalled; /* see DfsBatchResult */
} DfsLanding;

void dfs_pending_land (DfsPending *self, const DfsLanding *landing, const DfsStepNews *news,
                       DfsBatchTransport *transport);
/* Makes the next listing replace what the mount showed of a change that did not land. */
void dfs_pending_undo (DfsPending *self, DfsBatchTransport *transport);
/* Has the scratch copy of a removed file deleted, once nothing needs it. */
void dfs_node_release_kept (DfsNode *self, DfsBatchTransport *transport);
