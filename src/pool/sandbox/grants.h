/* Which hosts and gateways a sandbox has: those of its pool's keys as they are now, and those of
 * its record, which every process reads. Lists are never %NULL, and hosts are normalized rules. */
#pragma once

#include "gate/record.h"
#include "pool/network-options.h"
#include "pool/sandbox.h"

/* For the keys allowHosts and gateways, and for the gateways' URLs. */
gboolean dfs_grants_check_pool (DfsProvider *provider, GError **error);

/* Sends nothing. */
gboolean dfs_grants_check_options (DfsProvider *provider, const DfsNetworkOptions *options,
                                   GError **error);

/* The steps of a create, in their order. */

/* @request: only its origin is read */
gboolean dfs_grants_check_new (DfsProvider *provider, const DfsNetworkOptions *options,
                               const DfsCreateRequest *request, GCancellable *cancellable,
                               GError **error);
/* Whether a sandbox with this record was ever given a list, so that a copy must have no network. */
gboolean dfs_grants_have_list (DfsSandboxRecord *record);
void dfs_grants_write (DfsSandboxRecord *record, const DfsNetworkOptions *options);
/* Adds the members of an audit event. */
void dfs_grants_describe_options (const DfsNetworkOptions *options, json_object *members);
/* Fails if it has a list and an open network after all, and warns if nobody can tell. */
gboolean dfs_grants_confirm (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* Adds to what a sandbox has. */
gboolean dfs_grants_add (DfsSandbox *sandbox, const DfsNetworkOptions *options,
                         GCancellable *cancellable, GError **error);
/* Also for a host of the pool's. */
gboolean dfs_grants_remove_host (DfsSandbox *sandbox, const char *host, GError **error);

/* These send no request. Returns: (transfer full) */
GStrv dfs_grants_dup_hosts (DfsSandbox *sandbox);
GStrv dfs_grants_dup_gateways (DfsSandbox *sandbox);
/* Returns: (transfer full): random digits for @purpose, which no other sandbox has. A restore keeps
 *   them. */
char *dfs_grants_dup_secret (DfsSandbox *sandbox, const char *purpose, GError **error);
