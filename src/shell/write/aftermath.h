/* Judges by the files what became of a rename, link or append whose step was killed. */
#pragma once

#include "shell/write/batch.h"

typedef enum
{
  DFS_AFTERMATH_UNCLEAR, /* it is half done, or someone else has been at its files */
  DFS_AFTERMATH_LANDED,
  DFS_AFTERMATH_UNTOUCHED,
} DfsAftermath;

/* @reached: the last change that the batch of @turn has a record of. An append that has landed
 * gets its time; nothing else is changed. */
gboolean dfs_aftermath_judge (DfsRemote *remote, const DfsTurn *turn, guint64 reached,
                              const DfsChange *change, DfsAftermath *out_aftermath,
                              GCancellable *cancellable, GError **error);
