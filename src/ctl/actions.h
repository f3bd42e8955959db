/* What each command does, and the JSON that tells of it. */
#pragma once

#include "ctl/line.h"
#include "ctl/reply.h"
#include "pool/pool.h"

/* These block, and add their members to @result. */
gboolean dfs_act_on_pool (DfsPool *pool, const DfsCtlLine *command, json_object *result,
                          GCancellable *cancellable, GError **error);
gboolean dfs_act_on_sandbox (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
                             GCancellable *cancellable, GError **error);

/* An exec or a must has two halves, so that it can stream. @output is nullable. */
DfsJob *dfs_act_new_job (const DfsCtlLine *command, const char *spill_dir, DfsOutputFunc output,
                         gpointer output_data, GError **error);
gboolean dfs_act_run_job (DfsSandbox *sandbox, DfsJob *job, DfsCtlOp op, json_object *result,
                          GCancellable *cancellable, GError **error);

/* Returns: (transfer full): {"ok":true} */
json_object *dfs_result_new (void);
void dfs_result_set_error (json_object *result, const GError *error);
/* @job: (nullable): adds its output, if it has ended */
DfsReply *dfs_result_to_reply (json_object *result, DfsJob *job);
