/* The user's work tree as a push finds it. Making one changes neither the index nor any ref. */
#pragma once

#include "cli/project/manifest.h"

typedef struct
{
  DfsRepository *repository;
  DfsScratch *scratch;
  DfsManifest *manifest; /* without what depends on the sandbox */
  GPtrArray *submodules; /* their folders, which may be empty */
  /* Tracked paths, each with a NUL, that git in the sandbox would wrongly take for changed: those
   * outside a sparse checkout, and the files that LFS has put in place of its pointers. */
  GString *unwatched;

  GMutex lock;       /* for running git, since pushes to several sandboxes share a source */
  GHashTable *packs; /* guarded: see seed.c */
} DfsSource;

/* Takes @repository. @includes: (nullable): patterns of ignored files to send too */
DfsSource *dfs_source_new (DfsRepository *repository, char **includes, GCancellable *cancellable,
                           GError **error);
void dfs_source_free (DfsSource *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSource, dfs_source_free)

/* It follows no final symlink. */
gboolean dfs_checksum_add_file (GChecksum *sum, const char *place, GError **error);
