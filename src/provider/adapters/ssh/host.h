/* The adapter's struct, its ids, and scripts on the host that belong to no sandbox. */
#pragma once

#include "provider/adapters/ssh/connections.h"

/* The id with which the adapter's open enters no sandbox. */
#define DFS_SSH_NO_SANDBOX ""

enum
{
  DFS_SSH_SERIAL_DIGITS = 12,
};

typedef struct
{
  DfsDriver driver;
  const char *host; /* nullable, until the pool has the key */
  char *prelude;    /* common.sh and its variables */
  DfsSshConnections *connections;
} DfsSsh;

/* Returns: (transfer full): a call of the shell function @words[0]. @words is %NULL-ended. */
char *dfs_ssh_quote_call (const char *const *words);

/**
 * dfs_ssh_call:
 * @library: defines the function
 * @words: as for dfs_ssh_quote_call(). The call must be safe to repeat.
 * @is_slow: it copies or removes a tree
 *
 * Tries for up to retry_timeout.
 *
 * Returns: (transfer full): its output, with a NUL after the end
 */
GBytes *dfs_ssh_call (DfsSsh *self, const char *library, const char *const *words, gboolean is_slow,
                      GCancellable *cancellable, GError **error);

/* The id of a foreign folder is HOST:PATH. Returns that path, or %NULL for any other id. */
const char *dfs_ssh_foreign_path (DfsSsh *self, const char *id);

/* The pool's own ids are NAME-SERIAL, with .GENERATION added by a restore.
 * Returns: (transfer full): the ENTRY argument for the scripts, or %NULL with
 * %DFS_ERROR_NOT_FOUND for any other id */
char *dfs_ssh_entry_of (DfsSsh *self, const char *kind, const char *id, GError **error);
