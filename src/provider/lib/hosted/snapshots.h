/* Snapshots and forks. Neither service keeps tags for a snapshot, so its label holds all that we
 * know of it. These are DfsAdapter's functions of the same names. */
#pragma once

#include "provider/lib/hosted/hosted.h"

/* The tag of a fork that holds the id of the snapshot from which it was made. */
#define DFS_TAG_ORIGIN "dly.origin"

DfsSnapshotInfo *dfs_hosted_snapshot (DfsProvider *provider, const char *id, const char *name,
                                      guint ttl, GCancellable *cancellable, GError **error);
GPtrArray *dfs_hosted_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                      GError **error);
gboolean dfs_hosted_delete_snapshot (DfsProvider *provider, const char *snapshot_id,
                                     GCancellable *cancellable, GError **error);

/* Goes by way of a snapshot that no list of ours shows. The services' own forks will not do: E2B's
 * takes no name, and Daytona's refuses containers and keeps the parent from being deleted. */
DfsSandboxInfo *dfs_hosted_fork (DfsProvider *provider, const char *id,
                                 const DfsCreateRequest *request, GCancellable *cancellable,
                                 GError **error);
gboolean dfs_hosted_delete_fork_origin (DfsProvider *provider, const char *name,
                                        GCancellable *cancellable, GError **error);

/* Adds a DfsSnapshotInfo to @snapshots if @label is one of this installation's. */
void dfs_hosted_add_snapshot (DfsHosted *self, const char *id, const char *label,
                              GPtrArray *snapshots);

/* Marks, in @tags, a sandbox that dfs_hosted_fork() asks for. */
void dfs_hosted_tag_origin (const DfsCreateRequest *request, json_object *tags);
/* Deletes the snapshot that a deleted fork with @tags came from, if it is still there. */
void dfs_hosted_drop_origin (DfsHosted *self, json_object *tags, GCancellable *cancellable);
