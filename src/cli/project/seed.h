/* The part of a push that makes the sandbox's .git, or moves it to the pushed commit. All of it is
 * made here, so that the sandbox needs no git. */
#pragma once

#include "cli/project/source.h"
#include "cli/transfer/packer.h"

typedef struct
{
  GHashTable *texts;    /* each path in the sandbox to its content */
  GHashTable *files;    /* each path in the sandbox to a file on this machine */
  GPtrArray *removals;  /* they go first */
  gboolean needs_index; /* the sandbox's git is to make it */
} DfsSeed;

/* Whether the sandbox's repository still has the objects that @last sent. @last: (nullable) */
gboolean dfs_seed_is_intact (const DfsManifest *last, const DfsInventory *inventory);

/* Sets the pack and the anchor of @next. The caller holds the source's lock. */
DfsSeed *dfs_seed_new (DfsSource *source, DfsManifest *next, const DfsManifest *last,
                       const DfsInventory *inventory, GCancellable *cancellable, GError **error);
void dfs_seed_free (DfsSeed *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSeed, dfs_seed_free)

gboolean dfs_seed_pack (const DfsSeed *self, DfsPacker *packer, GError **error);
