/* Providers cannot rename a sandbox, and most keep names unique. So a restore first makes a
 * stand-in under another name, which takes the sandbox's place if the restore is cut short once
 * that has gone. The state directory has a note for each. */
#pragma once

#include "base/config/files.h"
#include "pool/context.h"

/* Until the result is closed, no process takes a stand-in for a leftover. Returns -1 on failure. */
DfsFd dfs_stand_ins_lock (const DfsPoolContext *context, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): the name under which to make a stand-in for @old */
char *dfs_stand_ins_announce (const DfsPoolContext *context, const DfsSandboxInfo *old,
                              GError **error);
/* Whether the old sandbox has been asked to go, with no answer yet or with a yes. */
void dfs_stand_ins_set_deleting (const DfsPoolContext *context, const char *stand_in,
                                 gboolean deleting);
/* From now on it is shown under the name that it stands in for. */
void dfs_stand_ins_promote (const DfsPoolContext *context, const char *stand_in);
void dfs_stand_ins_forget (const DfsPoolContext *context, const char *stand_in);
/* Returns: (transfer full) (nullable): the name of a stand-in for @name */
char *dfs_stand_ins_find (const DfsPoolContext *context, const char *name, gboolean promoted_only);

/* Hides and renames what @infos, the provider's list, has of them, and ends restores that were cut
 * short. */
void dfs_stand_ins_resolve (const DfsPoolContext *context, GPtrArray *infos,
                            GCancellable *cancellable);
