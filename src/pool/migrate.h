/* Moves what earlier releases kept in separate notes into the sandboxes' records. */
#pragma once

#include "gate/record.h"

/* Attachments and stand-ins, whose notes have their sandbox's name. */
void dfs_migrate_pool (DfsProvider *provider);
/* The notes that have only an id: those of the DfsSandboxInfo in @listed, and the TTLs of sandboxes
 * that the list omits. Fails if the provider cannot be asked about one of those. */
gboolean dfs_migrate_sandboxes (DfsProvider *provider, GPtrArray *listed, GCancellable *cancellable,
                                GError **error);
/* The mark of a detached sandbox. Only its journal has its name. */
void dfs_migrate_detached (DfsProvider *provider, const char *name, const char *id);
/* Whether a TTL may still be in an old note. */
gboolean dfs_migrate_has_ttls (DfsProvider *provider);
