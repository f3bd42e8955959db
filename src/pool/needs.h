/* What a pool needs in order to work, and which of that it lacks. Thread-safe. */
#pragma once

#include "base/json.h"
#include "pool/context.h"

typedef struct DfsNeeds DfsNeeds;

DfsNeeds *dfs_needs_new (const DfsPoolContext *context);
void dfs_needs_free (DfsNeeds *self);

/* See dfs_pool_check(). */
GPtrArray *dfs_needs_check (DfsNeeds *self, gint64 timeout, GError **out_unreachable);

/* These go by the last check and the last list, and never wait. */

/* Returns: (transfer full): an array of {"what", "detail", "remedy"} */
json_object *dfs_needs_describe_missing (DfsNeeds *self);
gboolean dfs_needs_are_met (DfsNeeds *self);
