/* Writes a tree from a sandbox to this machine. Entries go to a private staging folder first, and
 * no symlink is ever followed, so nothing is written outside it. */
#pragma once

#include "cli/transfer/reader.h"

typedef struct DfsUnpacker DfsUnpacker;

/* Makes the staging folder within @folder, which must exist. */
DfsUnpacker *dfs_unpacker_new (const char *folder, GError **error);
/* Removes the staging folder, with all that was not placed. */
void dfs_unpacker_free (DfsUnpacker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsUnpacker, dfs_unpacker_free)

void dfs_unpacker_set_tally (DfsUnpacker *self, DfsTally *tally);

/* A #DfsEntryFunc, whose data is the unpacker. */
gboolean dfs_unpacker_add (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer self,
                           GError **error);
const char *dfs_unpacker_get_staging_path (DfsUnpacker *self);
/* Renames everything into the folder. Files are replaced, and folders are merged. */
gboolean dfs_unpacker_place (DfsUnpacker *self, GError **error);
