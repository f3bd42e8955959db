/* Sends the queue, one batch at a time. It has no thread: its owner calls dfs_sender_step().
 * doc/architecture.md has a diagram of the states. */
#pragma once

#include "cache/writeback/set-aside.h"

typedef enum
{
  DFS_SENDER_IDLE,       /* no batch exists */
  DFS_SENDER_STAGED,     /* a batch's data is in the sandbox's scratch space */
  DFS_SENDER_DRAINING,   /* it waits for the fetches under way, and lets no new one start */
  DFS_SENDER_COMMITTING, /* the journal names the batch, and its outcome is not known */
  DFS_SENDER_INQUIRING,  /* likewise, for a batch that an earlier mount sent */
  DFS_SENDER_REFUSING,   /* changes are rejected, and must be set aside before more are sent */
} DfsSenderState;

/* No change leaves the queue while a fetch runs, so a reply is never older than what has landed. */
typedef struct
{
  guint waiting;
  guint running;
} DfsFetchCount;

/* All of these outlive the sender. */
typedef struct
{
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSetAside *set_aside;
  DfsBatchTransport *transport;
  const DfsFetchCount *fetches;
  gint64 cache_timeout;
} DfsSenderParts;

typedef struct DfsSender DfsSender;

DfsSender *dfs_sender_new (const DfsSenderParts *parts);
/* Needs no lock. */
void dfs_sender_free (DfsSender *self);

/* Queues an earlier mount's changes, and takes over the batch that it had under way. */
void dfs_sender_resume (DfsSender *self, DfsReplay *replay);

DfsSenderState dfs_sender_get_state (DfsSender *self);
/* Whether a batch may be running, so that the sandbox may hold any part of it. */
gboolean dfs_sender_excludes_fetches (DfsSender *self);
/* Whether a fetch may start even so, if the batch does not change what that is after. */
gboolean dfs_sender_allows_fetches_beside (DfsSender *self);

/* Does the work of the present state, and releases the lock meanwhile. When idle, there must be
 * a queued change or work for set_aside. After a failure, call it again later. */
gboolean dfs_sender_step (DfsSender *self, GError **error);
