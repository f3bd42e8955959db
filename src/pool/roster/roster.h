/* A pool's sandboxes by name, from their arrival to their end. Thread-safe. */
#pragma once

#include "pool/sandbox/sandbox-private.h"

typedef struct DfsRoster DfsRoster;

DfsRoster *dfs_roster_new (const DfsPoolContext *context);
void dfs_roster_free (DfsRoster *self);
/* Closes every sandbox and lets go of it. The pool's task groups must have finished.
 * Returns: (transfer full) (element-type DfsSandbox): those whose journals hold changes */
GPtrArray *dfs_roster_close (DfsRoster *self);

const DfsPoolContext *dfs_roster_get_context (DfsRoster *self);

/* These never wait, and leave out sandboxes that are gone. */

/* Returns: (transfer full) (element-type DfsSandbox) */
GPtrArray *dfs_roster_peek (DfsRoster *self);
/* Returns: (transfer full) (nullable) */
DfsSandbox *dfs_roster_find (DfsRoster *self, const char *name);
DfsSandbox *dfs_roster_find_by_id (DfsRoster *self, const char *id);

/* Removes the holder of @name if that is gone. Returns whether there was any holder. */
gboolean dfs_roster_remove_if_gone (DfsRoster *self, const char *name);
/* Fails with %DFS_ERROR_EXISTS if a sandbox has @name, or the record of attachments does. */
gboolean dfs_roster_check_name_free (DfsRoster *self, const char *name, GError **error);
/* Takes the name and a place under maxConcurrency.
 * Returns: (transfer full): a sandbox whose create has begun */
DfsSandbox *dfs_roster_reserve (DfsRoster *self, const DfsSandboxInfo *info, GError **error);
/* Adds a sandbox that the provider shows, unless its name is taken or we have seen it end. */
void dfs_roster_adopt (DfsRoster *self, const DfsSandboxInfo *info);
/* Adds a sandbox that something else made. It takes no place under maxConcurrency.
 * Returns: (transfer full): unless its name is taken */
DfsSandbox *dfs_roster_attach (DfsRoster *self, const DfsAttachment *attachment,
                               const DfsSandboxInfo *info, GError **error);

/* Takes a sandbox out and closes it. A later list may bring it back, as a new object. */
void dfs_roster_remove (DfsRoster *self, DfsSandbox *sandbox);
/* The same for good, for a sandbox that is known to be gone. */
void dfs_roster_remove_gone (DfsRoster *self, DfsSandbox *sandbox);
/* Removes all that are gone, on another thread. */
void dfs_roster_remove_gone_later (DfsRoster *self);
