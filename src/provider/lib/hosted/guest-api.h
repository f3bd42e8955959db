/* Single attempts at requests to the server inside a sandbox: E2B's envd, or Daytona's toolbox. */
#pragma once

#include "provider/lib/hosted/hosted.h"

typedef struct
{
  const char *path;       /* from the route's URL */
  const char *file;       /* nullable: becomes the query's "path" */
  DfsHttpRequest request; /* without a URL */
} DfsGuestCall;

/* Fails with %DFS_ERROR_PAUSED, %DFS_ERROR_NOT_FOUND or the like unless the sandbox runs. Costs a
 * request to the control API the first time, and again after a request has failed. */
DfsRoute *dfs_guest_api_find_route (DfsHosted *self, const char *id, GCancellable *cancellable,
                                    GError **error);

/* Returns the reply to a command only if its status is a success. */
DfsHttpReply *dfs_guest_api_run (DfsHosted *self, const char *id, const DfsRoute *route,
                                 const DfsGuestCall *call, GCancellable *cancellable,
                                 GError **error);

/* Posts a form with @data as @data_field; and before it the file as @path_field, unless that is
 * %NULL.
 * @call needs no method or body. */
gboolean dfs_guest_api_upload (DfsHosted *self, const char *id, const DfsRoute *route,
                               const DfsGuestCall *call, const char *path_field,
                               const char *data_field, GBytes *data, GCancellable *cancellable,
                               GError **error);

GBytes *dfs_guest_api_download (DfsHosted *self, const char *id, const DfsRoute *route,
                                const DfsGuestCall *call, gsize max_size, GCancellable *cancellable,
                                GError **error);
