/* The network that a sandbox has by itself, without our proxy. It is never %DFS_NETWORK_LISTED. */
#pragma once

#include "gate/record.h"
#include "pool/sandbox.h"

/* As last known, with no request. */
DfsNetwork dfs_own_network_peek (DfsSandbox *sandbox);
/* Asks the provider if that could tell more, once for each sandbox. Takes %DFS_NO_WAIT. */
gboolean dfs_own_network_learn (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* Notes in the record of a new sandbox what we have asked for. */
void dfs_own_network_write (DfsSandboxRecord *record, const DfsProvider *provider,
                            gboolean no_network);

/* Remembers whether a provider with network_is_unverified was seen to close a network. */
void dfs_own_network_note_verdict (DfsProvider *provider, gboolean is_enforced);

/* The word that info shows. */
const char *dfs_network_name (DfsNetwork network);
