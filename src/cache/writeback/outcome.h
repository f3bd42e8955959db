/* Brings the journal, the queue and the tree up to date with what a batch did. */
#pragma once

#include "cache/writeback/landing.h"
#include "cache/writeback/refusals.h"

typedef struct
{
  const DfsBatchResult *result;
  guint64 last_seq;       /* of the batch */
  gboolean stepwise;      /* it is known to have had a step for each change */
  DfsAftermath aftermath; /* of the step that was killed, if any */
  DfsLanding landing;
} DfsOutcome;

/**
 * dfs_outcome_apply:
 * @out_decided: how many changes have landed or failed
 *
 * Changes that have landed leave the queue, and those that failed or whose outcome is unknown are
 * rejected. If the journal cannot be written, the queue keeps them all, and the call can be
 * repeated.
 */
gboolean dfs_outcome_apply (const DfsOutcome *self, DfsQueue *queue, DfsRefusals *refusals,
                            DfsBatchTransport *transport, guint *out_decided, GError **error);
