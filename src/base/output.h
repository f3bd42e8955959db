/* A command's stored output, which spills to a file. It only grows. Everything is thread-safe. */
#pragma once

#include <glib.h>

typedef struct DfsOutput DfsOutput;

/* @spill_dir: (nullable): where all but the last MiB goes, in a file with no name. What that folder
 * cannot take stays in memory. */
DfsOutput *dfs_output_new (const char *spill_dir);
DfsOutput *dfs_output_ref (DfsOutput *self);
void dfs_output_unref (DfsOutput *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsOutput, dfs_output_unref)

void dfs_output_append (DfsOutput *self, const void *bytes, gsize size);
/* Says that nothing more will be appended, so that reads need no copy. */
void dfs_output_end (DfsOutput *self);

gsize dfs_output_get_size (DfsOutput *self);
/* Returns: (transfer full): @size bytes, or fewer at the end. Fails only if a spilled part cannot
 * be read. */
GBytes *dfs_output_read (DfsOutput *self, gsize offset, gsize size, GError **error);
