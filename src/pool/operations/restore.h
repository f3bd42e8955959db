/* Puts a new sandbox from a snapshot behind a name, its files/ and its forwards. */
#pragma once

#include "pool/operations/stand-ins.h"
#include "pool/parts.h"

/* operation.c makes the calls to the adapter. */
typedef struct
{
  /* With @replaced_id it is the adapter's restore, and otherwise its create. */
  DfsSandboxInfo *(*create) (DfsProvider *provider, const char *replaced_id,
                             const DfsCreateRequest *request, GCancellable *cancellable,
                             GError **error);
  DfsDeleteFunc delete;
} DfsRestoreCalls;

/* Whether the adapter's own restore does it, which keeps the sandbox's variables. */
gboolean dfs_restore_is_in_place (DfsSandbox *sandbox);

/* The caller holds the operation lock, and has pinned the state. */
gboolean dfs_restore (DfsSandbox *sandbox, const char *snapshot, const DfsRestoreCalls *calls,
                      GCancellable *cancellable, GError **error);
