/* The audit log: one line of JSON for each event, in the state directory. Any number of threads and
 * processes may write at once. doc/formats.md has the format. */
#pragma once

#include "base/json.h"
#include "provider/provider.h"

/* Each share has its own room, so that a flood in one cannot push out the other's events. */
typedef enum
{
  DFS_AUDIT_ACTIONS, /* operations, commands, terminals, the agent tools, pushes and pulls */
  DFS_AUDIT_NETWORK, /* connections and gateway requests, which the sandbox can cause at will */
  DFS_N_AUDIT_SHARES,
} DfsAuditShare;

/* Names this program in its events, before any thread starts. The default is "cli". */
void dfs_audit_set_via (const char *via);

/**
 * dfs_audit:
 * @sandbox: (nullable): %NULL for an event of the pool
 * @members: (transfer full) (nullable): the event's own. Strings may hold any bytes, and are cut at
 *   4 KiB. Never pass a variable's value, a key, input, output or a query string.
 * @failure: (nullable): why it did not succeed, which becomes the member "error"
 *
 * Never fails: a log that cannot be written is reported in errors.
 */
void dfs_audit (DfsProvider *provider, const char *sandbox, DfsAuditShare share, const char *event,
                json_object *members, const GError *failure);
