/* Commands and transfers through the toolbox, the server in each Daytona sandbox. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

gboolean dfs_toolbox_find_route (DfsHosted *self, json_object *sandbox, DfsRoute *route,
                                 GCancellable *cancellable, GError **error);

GBytes *dfs_toolbox_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                          GCancellable *cancellable, GError **error);
gboolean dfs_toolbox_upload (DfsProvider *provider, const char *id, const char *path, GBytes *data,
                             gint64 silence, GCancellable *cancellable, GError **error);
GBytes *dfs_toolbox_download (DfsProvider *provider, const char *id, const char *path,
                              gsize max_size, gint64 silence, GCancellable *cancellable,
                              GError **error);
