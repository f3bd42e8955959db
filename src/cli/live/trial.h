/* What the steps of a live check share. */
#pragma once

#include "pool/pools.h"

typedef struct
{
  const char *pool_name;
  char *name; /* of the sandbox and its snapshot, and the start of its copies' names */
  GCancellable *interrupted;

  /* Each is NULL until a step has made it. */
  DfsPools *pools;
  DfsPool *pool;
  DfsSandbox *sandbox;

  const char *caveat; /* nullable: what a step that passes has not shown */

  /* What may exist at the provider. A name is added before it is asked for, since a request that
   * fails may still have had its effect. */
  GPtrArray *sandbox_names;
  const char *fork_name; /* nullable: one of those */
  gboolean may_have_snapshot;

  /* By name. The pool forgets a sandbox that it has deleted, even if the provider has not. */
  GHashTable *deleted_ids;
} DfsTrial;

typedef gboolean (*DfsStepFunc) (DfsTrial *trial, GError **error);

/* Runs @spec, with a timeout. Returns: (transfer full): the job, which has ended */
DfsJob *dfs_trial_run_job (DfsTrial *self, DfsSandbox *sandbox, DfsJobSpec spec, GError **error);

/* Runs @command, in which $name is the trial's name, and fails unless that succeeds.
 * Returns: (transfer full): its output */
char *dfs_trial_run (DfsTrial *self, DfsSandbox *sandbox, const char *command, GError **error);
/* Likewise, with more variables. */
char *dfs_trial_run_with (DfsTrial *self, DfsSandbox *sandbox, const char *command, GHashTable *env,
                          GError **error);
/* Likewise, and fails with the message @otherwise unless the output ends with @wanted. What comes
 * before that is left to the sandbox's shell, which may print a greeting. */
gboolean dfs_trial_expect_output (DfsTrial *self, DfsSandbox *sandbox, const char *command,
                                  const char *wanted, const char *otherwise, GError **error);

/* For a result that is wrong although every request succeeded. Returns @right. */
gboolean dfs_trial_expect (gboolean right, const char *otherwise, GError **error);

/* Returns: (transfer full): @size bytes that do not compress */
GBytes *dfs_trial_make_noise (gsize size);
