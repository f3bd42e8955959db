/* Tells in errors of what happened to a sandbox without us: it stopped, was restarted or has gone.
 * Only a mount has errors, so the record keeps each event until one has reported it, once. */
#pragma once

#include "pool/sandbox/sandbox-private.h"

/* After a list. Reports a new stop, and sees that the sandbox has a record by which to miss it. */
void dfs_losses_watch (DfsSandbox *sandbox);

/* For a stop that the adapter has come across. */
void dfs_losses_note_stop (DfsSandbox *sandbox, const DfsSandboxInfo *info);

/* Reports the sandbox that the record of @name has as lost, if any. */
void dfs_losses_report_gone (const DfsPoolContext *context, const char *name);

/* Returns: (transfer full) (nullable): last_stop, for info */
json_object *dfs_losses_describe_stop (const DfsSandboxInfo *info);
