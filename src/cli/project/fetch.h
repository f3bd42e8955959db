/* Brings files and git objects from a sandbox into a scratch repository. Each file is stored under
 * a number, so no name that the sandbox chose is ever a path on this machine. */
#pragma once

#include "cli/project/repository.h"
#include "pool/sandbox.h"

/* Adds each of @paths to @places, with the file that holds its content. A path in .git/objects is
 * checked and added to the scratch repository instead. */
gboolean dfs_fetch (DfsSandbox *sandbox, const DfsScratch *scratch, GPtrArray *paths,
                    GHashTable *places, GCancellable *cancellable, GError **error);
