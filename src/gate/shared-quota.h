/* The half of a provider's quota that connections may use. All processes with one state directory
 * share it, so the other half is left for files and commands. Thread-safe. */
#pragma once

#include "provider/provider.h"

/* Waits until connections may send another request. Fails only when cancelled. */
gboolean dfs_shared_quota_take (DfsProvider *provider, GCancellable *cancellable, GError **error);
