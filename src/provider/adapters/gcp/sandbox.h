/* The life of a sandbox. These are the DfsAdapter functions of the same meaning. */
#pragma once

#include "provider/provider.h"

GPtrArray *dfs_gcp_list_sandboxes (DfsProvider *provider, GCancellable *cancellable,
                                   GError **error);
DfsSandboxInfo *dfs_gcp_get_sandbox (DfsProvider *provider, const char *id,
                                     GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_gcp_create_sandbox (DfsProvider *provider, const DfsCreateRequest *request,
                                        GCancellable *cancellable, GError **error);
gboolean dfs_gcp_destroy_sandbox (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                  GError **error);
gboolean dfs_gcp_pause (DfsProvider *provider, const char *id, GCancellable *cancellable,
                        GError **error);
gboolean dfs_gcp_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                         GError **error);
DfsSandboxInfo *dfs_gcp_find_foreign (DfsProvider *provider, const char *given,
                                      GCancellable *cancellable, GError **error);
GPtrArray *dfs_gcp_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error);

/* Sets the failure for a sandbox in STATE_TERMINATED, and returns %FALSE. */
gboolean dfs_gcp_fail_terminated (GError **error);
gboolean dfs_gcp_find_network (DfsProvider *provider, DfsSandboxInfo *info,
                               GCancellable *cancellable, GError **error);
