/* The server's end of one connection to the proxy: a libcurl handle, which keeps its connection for
 * the next request. For one thread. */
#pragma once

#include <curl/curl.h>

#include "network/proxy/client.h"
#include "network/proxy/hosts.h"

enum
{
  DFS_UPSTREAM_SILENCE_SECONDS = 30 * 60, /* a model may think for long before its first byte */
};

typedef struct DfsUpstream DfsUpstream;

DfsUpstream *dfs_upstream_new (DfsClient *client);
void dfs_upstream_free (DfsUpstream *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsUpstream, dfs_upstream_free)

/**
 * dfs_upstream_prepare:
 * @scheme: which of this machine's proxy variables applies, "http" or "https"
 * @rules: (nullable): the addresses of @target are checked against these, unless this machine's
 *   proxy resolves it. Both must last until the next call.
 *
 * Returns: (transfer none): the handle, reset for a request to @url
 */
CURL *dfs_upstream_prepare (DfsUpstream *self, const char *url, const char *scheme,
                            char *const *rules, const DfsEndpoint *target);

/* Called between waits. Sets @out_wants_input to wake up when the sandbox sends more. */
typedef gboolean (*DfsUpstreamStepFunc) (gpointer data, gboolean *out_wants_input, GError **error);

/* Runs the transfer to its end. @step is nullable. A refused address is %DFS_ERROR_DENIED, and a
 * server's failure %DFS_ERROR_UNAVAILABLE. */
gboolean dfs_upstream_run (DfsUpstream *self, DfsUpstreamStepFunc step, gpointer data,
                           GError **error);

/* After a failed run: no callback of the transfer is called any more. */
void dfs_upstream_abort (DfsUpstream *self);

/* Returns: (transfer none) (nullable): the checked address that this transfer is connected to */
const char *dfs_upstream_get_address (DfsUpstream *self);
