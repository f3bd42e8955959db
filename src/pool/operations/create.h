/* The steps of a create around its request to the provider, which operation.c sends. */
#pragma once

#include "pool/parts.h"
#include "pool/pool.h"

typedef struct
{
  const DfsPoolParts *pool;
  DfsSandbox *sandbox;
  DfsCreateRequest request;
  char *source_id;                 /* nullable: what to fork */
  DfsSandboxRecord *source_record; /* likewise */
  char *template;
  DfsSnapshotInfo *from;
  DfsSandboxInfo *holder; /* nullable: the sandbox that had the name already */
  GHashTable *own_env;    /* never sent to the provider, whose snapshots would pass them on */
  DfsNetworkOptions network;
} DfsStart;

/* Checks @options and reserves the name. @source: (nullable): the sandbox to fork */
DfsStart *dfs_start_new (const DfsPoolParts *pool, const DfsCreateOptions *options,
                         DfsSandbox *source, GCancellable *cancellable, GError **error);
void dfs_start_free (DfsStart *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsStart, dfs_start_free)

/* Takes the provider's answer, waits until the sandbox answers, and stores its variables. */
gboolean dfs_start_finish (DfsStart *self, const DfsSandboxInfo *info, GCancellable *cancellable,
                           GError **error);
/* Ends the create in the lifecycle, and reports @failure, which is %NULL for a success. */
void dfs_start_end (DfsStart *self, const GError *failure);

/* A create that failed before it gave an id may have left something under the name. This looks for
 * it, unless @sandbox has an id. */
gboolean dfs_start_find_id (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);
