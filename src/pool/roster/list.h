/* Brings a roster in line with the provider's list. Lists lag and pages shift, so there is one
 * rule: where a list disagrees with a record or a recent change, ask the provider for that sandbox.
 */
#pragma once

#include "pool/roster/roster.h"

/* For a name that the roster lacks: makes the list stale if another process has recorded it. */
void dfs_list_expect (const DfsPoolContext *context, const char *name);

/* A #DfsFetchFunc. */
gboolean dfs_list_fetch (gpointer roster, GCancellable *cancellable, GError **error);
