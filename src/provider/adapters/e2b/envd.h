/* Commands and transfers through envd, the server in each E2B sandbox. */
#pragma once

#include "provider/adapters/e2b/e2b.h"

/* Whether @text is a host name and nothing more. */
gboolean dfs_envd_is_domain (const char *text);

gboolean dfs_envd_find_route (DfsHosted *hosted, json_object *sandbox, DfsRoute *route,
                              GCancellable *cancellable, GError **error);

/* Returns: (transfer full): the stdout in the whole @reply to Process/Start */
GBytes *dfs_envd_parse_stream (GBytes *reply, GError **error);

GBytes *dfs_envd_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                       GCancellable *cancellable, GError **error);
gboolean dfs_envd_upload (DfsProvider *provider, const char *id, const char *path, GBytes *data,
                          gint64 silence, GCancellable *cancellable, GError **error);
GBytes *dfs_envd_download (DfsProvider *provider, const char *id, const char *path, gsize max_size,
                           gint64 silence, GCancellable *cancellable, GError **error);
