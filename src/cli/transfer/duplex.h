/* Runs a function of one of our scripts in a sandbox, at most once, with its stdin and stdout
 * connected to us. The script sources duplex.sh. */
#pragma once

#include "pool/sandbox.h"

typedef struct DfsDuplex DfsDuplex;
typedef gboolean (*DfsDuplexFunc) (DfsDuplex *duplex, gpointer data, GError **error);

typedef struct
{
  const char *script;
  const char *const *argv;
  gboolean interactive; /* each side waits for the other's answers, so nothing is held back */
  DfsDuplexFunc feed;   /* nullable: writes the input, on a thread of its own */
  DfsDuplexFunc drain;  /* reads the output up to DFS_MARK_END */
  gpointer data;
  GBytes *repeatable_input; /* nullable: all that @feed writes, if the function may run twice */
} DfsDuplexCall;

#define DFS_MARK_END 'E'

/* Fails with the function's stderr unless that returns 0, or with %DFS_ERROR_OUTCOME_UNKNOWN if its
 * stream broke. @out_complaints: (transfer full): after a success, the start of its stderr */
gboolean dfs_duplex_run (const DfsDuplexCall *call, DfsSandbox *sandbox, char **out_complaints,
                         GCancellable *cancellable, GError **error);

/* For @feed. A #DfsWriteFunc. */
gboolean dfs_duplex_write (gpointer self, const void *bytes, gsize size, GError **error);
/* For @feed: is cancelled when no more input is wanted. Returns: (transfer none) */
GCancellable *dfs_duplex_get_cancellable (DfsDuplex *self);

/* For @drain. A #DfsReadFunc, which returns no bytes at each mark that dfs_put_mark has printed. */
GBytes *dfs_duplex_read (gpointer self, GError **error);
/* The letter of the last mark that was read. */
char dfs_duplex_get_mark (DfsDuplex *self);
