/* Brings a roster in line with the provider's list. Lists lag and pages shift, so there is one
 * rule: where a list disagrees with a record or a recent change, ask the provider for that sandbox.
 */
#pragma once

#include "pool/roster/roster.h"

/* For a name that the roster lacks: makes the list stale if another process has recorded it. */
void dfs_list_expect (const DfsPoolContext *context, const char *name);

/* Adopts the sandbox @name with no list, if the provider confirms that the one in its record runs.
 * Returns %FALSE in any other case, which is left to a list. */
gboolean dfs_list_recall (DfsRoster *roster, const char *name, GCancellable *cancellable);

/* With opens_ahead: opens @count streams to the sandbox in the record of @name. They are used
 * only if a get or a list then gives the same id. */
void dfs_list_open_ahead (DfsProvider *provider, const char *name, guint count,
                          GCancellable *cancellable);

/* A #DfsFetchFunc. */
gboolean dfs_list_fetch (gpointer roster, GCancellable *cancellable, GError **error);
