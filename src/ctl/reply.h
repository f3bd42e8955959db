/* One JSON line for the reader of a ctl. A job's output can be six times as long in JSON, so it is
 * encoded only as it is read. Not thread-safe. */
#pragma once

#include "base/json.h"
#include "job/job.h"

typedef struct DfsReply DfsReply;

/* @output: (nullable): for each stream, %NULL or the bytes to add to @members as "stdout" or
 * "stderr", with "_base64" if they are not UTF-8 */
DfsReply *dfs_reply_new (json_object *members, DfsOutput *const output[DFS_N_STREAMS]);
void dfs_reply_free (DfsReply *self);

/* About how many bytes it holds, in memory or on disk. It does not change. */
gsize dfs_reply_get_cost (const DfsReply *self);
/* Returns: (transfer full): the next @size bytes, or fewer at the end of the line */
GBytes *dfs_reply_read (DfsReply *self, gsize size, GError **error);
gboolean dfs_reply_is_read (const DfsReply *self);

/* Returns: (transfer full): {"ok":true} */
json_object *dfs_result_new (void);
void dfs_result_set_error (json_object *result, const GError *error);
/* Adds @job's id and how it has ended. Returns whether it has. */
gboolean dfs_result_set_end (json_object *result, DfsJob *job);
/* @job: (nullable): adds its output, if it has ended */
DfsReply *dfs_result_to_reply (json_object *result, DfsJob *job);
