/* A pool's journals that no cache has open: those of an earlier mount or pool, and its own once it
 * has closed. Thread-safe. */
#pragma once

#include "pool/roster/roster.h"

/* An array that owns its #DfsLeftover elements. */
GPtrArray *dfs_leftover_array_new (void);
/* Returns: (transfer none): the copy that it added */
DfsLeftover *dfs_leftover_array_add (GPtrArray *array, const DfsLeftover *leftover);

typedef struct DfsLeftovers DfsLeftovers;

DfsLeftovers *dfs_leftovers_new (DfsRoster *roster);
void dfs_leftovers_free (DfsLeftovers *self);

guint dfs_leftovers_count (DfsLeftovers *self);
/* Takes this pool's out of @unclaimed. Once the provider answers, each is replayed in its own
 * sandbox, or rescued if that is gone. */
void dfs_leftovers_claim (DfsLeftovers *self, GPtrArray *unclaimed);
/* For a sandbox that was closed with changes in its journal. */
void dfs_leftovers_note (DfsLeftovers *self, DfsSandbox *sandbox);
/* Adds those of a closed pool to @unclaimed. */
void dfs_leftovers_return (DfsLeftovers *self, GPtrArray *unclaimed);
