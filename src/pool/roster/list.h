/* Brings a roster in line with the provider's list. Lists lag and pages shift, so where one
 * contradicts something recent, or omits a sandbox that matters, that sandbox is asked for. */
#pragma once

#include "pool/roster/roster.h"

/* A #DfsFetchFunc. */
gboolean dfs_list_fetch (gpointer roster, GCancellable *cancellable, GError **error);
