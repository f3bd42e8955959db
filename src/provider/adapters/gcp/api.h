/* Calls to the Agent Platform REST API: authorisation, errors, operations and pages. */
#pragma once

#include "provider/adapters/gcp/gcp.h"
#include "provider/lib/retry.h"

#define DFS_GCP_SERVICE "Agent Platform"
#define DFS_GCP_OPERATION_TIMEOUT DFS_SECONDS (180)

/* Whether @name is IDs between slashes, and so can go into a URL as it is. */
gboolean dfs_gcp_name_is_safe (const char *name);
/* The last segment, or %NULL for %NULL. Compare only these, since replies spell the project as a
 * number. */
const char *dfs_gcp_name_get_id (const char *name);

/* Sends @request, less its URL and headers, to @path. After a 401 it goes again with a new token.
 */
DfsHttpReply *dfs_gcp_send (DfsGcp *self, const char *path, DfsHttpRequest request,
                            GCancellable *cancellable, GError **error);

/* Sets what a failed @reply means, and returns %FALSE. */
gboolean dfs_gcp_reply_fail (const DfsHttpReply *reply, GError **error);

/* One attempt at a lifecycle call. Returns: (transfer full): the reply's body */
json_object *dfs_gcp_try (DfsGcp *self, const char *method, const char *path, json_object *body,
                          GCancellable *cancellable, GError **error);
/* Likewise with retries, for a call that is safe to repeat. */
json_object *dfs_gcp_call (DfsGcp *self, const char *method, const char *path, json_object *body,
                           GCancellable *cancellable, GError **error);

/* Fails if @operation has failed, and so passes one that is still running. */
gboolean dfs_gcp_operation_check (json_object *operation, GError **error);
/* Returns: (nullable): the ID of what a finished @operation made */
const char *dfs_gcp_operation_get_result (json_object *operation);
/* Returns: (transfer full): @operation as it is now, unless it has failed. One that Google no
 * longer knows gives %DFS_ERROR_OUTCOME_UNKNOWN: that says nothing of its sandbox. */
json_object *dfs_gcp_operation_refresh (DfsGcp *self, json_object *operation,
                                        GCancellable *cancellable, GError **error);
/* Returns: (transfer full): @operation once it has succeeded. @what: as for dfs_poll_again() */
json_object *dfs_gcp_operation_wait (DfsGcp *self, json_object *operation, const char *what,
                                     GCancellable *cancellable, GError **error);

/**
 * dfs_gcp_list:
 * @prefix: (nullable): keeps only the display names that start so
 *
 * Returns: (transfer full) (element-type json_object): all pages of @parent's @collection, oldest
 *   first, in an order on which all callers agree. Each item has a safe name and comes once.
 */
GPtrArray *dfs_gcp_list (DfsGcp *self, const char *parent, const char *collection,
                         const char *prefix, GCancellable *cancellable, GError **error);

/* Returns: (nullable): the ID of a resource */
const char *dfs_gcp_item_get_id (json_object *item);
/* Orders two resources as dfs_gcp_list() does. */
int dfs_gcp_item_compare (json_object *a, json_object *b);
