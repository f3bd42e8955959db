/* Makes a branch of a sandbox's work. The user's repository gets nothing until all checks are done,
 * and then only objects and that branch. */
#pragma once

#include <stdio.h>

#include "cli/project/repository.h"
#include "pool/sandbox.h"

typedef struct
{
  char *summary;       /* the branch and a diffstat, in lines */
  GPtrArray *notices;  /* sentences for the user */
  gboolean is_partial; /* the sandbox has work that is not on the branch, as a notice says */
} DfsPullResult;

void dfs_pull_result_clear (DfsPullResult *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsPullResult, dfs_pull_result_clear)

/* Several threads may pull into one @repository. @branch: (nullable): the default is sandbox/NAME
 */
gboolean dfs_pull (const DfsRepository *repository, DfsSandbox *sandbox, const char *branch,
                   DfsPullResult *out_result, GCancellable *cancellable, GError **error);

/* Prints the summary to @out, and the notices to stderr. */
void dfs_pull_result_print (const DfsPullResult *self, FILE *out);
