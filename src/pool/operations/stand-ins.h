/* Providers cannot rename a sandbox, and most keep names unique. So a restore first makes a
 * stand-in under another name, which takes the sandbox's place if the restore is cut short after
 * the old sandbox was deleted. The sandbox's record lists its stand-ins. */
#pragma once

#include "pool/context.h"

typedef gboolean (*DfsDeleteFunc) (const DfsPoolContext *context, const char *id,
                                   GCancellable *cancellable, GError **error);

typedef enum
{
  DFS_STAND_IN_SPARE,     /* the old sandbox is still wanted */
  DFS_STAND_IN_REPLACING, /* the old sandbox's delete was sent, and was not refused */
  DFS_STAND_IN_PROMOTED,  /* it is shown under the sandbox's name */
  DFS_STAND_IN_DISCARDED, /* it is deleted, or is to be, but a list may still show it */
} DfsStandInStage;

/* Returns: (transfer full): the name under which to make a stand-in for @old */
char *dfs_stand_ins_add (DfsProvider *provider, const DfsSandboxInfo *old, GError **error);
void dfs_stand_ins_set_stage (DfsProvider *provider, const char *name, const char *stand_in,
                              DfsStandInStage stage);
/* For a sandbox that was deleted, so that nothing takes its place. */
void dfs_stand_ins_discard_all (DfsProvider *provider, const char *name);
/* Returns: (transfer full) (nullable): the name of the stand-in that is shown as @name */
char *dfs_stand_ins_find_promoted (DfsProvider *provider, const char *name);
void dfs_stand_ins_forget_promoted (DfsProvider *provider, const char *name);

/* Hides and renames the stand-ins in @infos, the provider's list, and finishes restores that were
 * cut short. */
void dfs_stand_ins_resolve (const DfsPoolContext *context, GPtrArray *infos, DfsDeleteFunc delete,
                            GCancellable *cancellable);
