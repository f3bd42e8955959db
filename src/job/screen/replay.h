/* Turns the reply of dfs_replay in replay.sh into a named shell's screen. */
#pragma once

#include "job/job.h"

typedef struct
{
  GBytes *drawing;
  GBytes *checkpoint; /* nullable: worth storing in place of the output up to the end */
} DfsReplay;

void dfs_replay_clear (DfsReplay *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsReplay, dfs_replay_clear)

/* @end: the offset in the shell's output that the reply ends at
 * @size: of the terminal that gets the drawing */
gboolean dfs_replay_render (GBytes *reply, guint64 end, DfsTerminalSize size, DfsReplay *out_replay,
                            GCancellable *cancellable, GError **error);
