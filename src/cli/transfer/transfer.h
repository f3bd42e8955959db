/* The one way to carry a tree: a script of ours runs once in a sandbox, and may take a tree in and
 * send trees out. Memory use does not depend on their size. */
#pragma once

#include "cli/transfer/packer.h"
#include "cli/transfer/reader.h"
#include "pool/sandbox.h"

/* Runs on a thread of its own. */
typedef gboolean (*DfsPackFunc) (DfsPacker *packer, gpointer data, GError **error);

typedef struct
{
  const char *script;      /* embedded; it sources carry.sh, which lists what it can call */
  const char *const *argv; /* one of its functions, and the arguments */
  DfsPackFunc send;        /* nullable: makes the tree for dfs_receive */
  GBytes *input;           /* nullable: the function's stdin, in place of a tree */
  DfsEntryFunc receive;    /* nullable: gets what dfs_send_paths and dfs_send_tree send */
  gpointer data;           /* for both */
  gboolean repeatable;     /* after a broken stream it may run again, from the start */
  gsize max_reply;         /* 0 is 64 MiB */

  /* Results. */
  GBytes *reply;    /* all else that the function printed, with a NUL after its end */
  char *complaints; /* the start of its stderr, made printable */
} DfsTransfer;

void dfs_transfer_clear (DfsTransfer *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsTransfer, dfs_transfer_clear)

/* Fails with the function's stderr unless that returns 0, which it may do without reading its
 * input. Use nothing that was received unless this succeeds. It does not talk to a mount: see
 * cli/mount-link.h. */
gboolean dfs_transfer_run (DfsTransfer *self, DfsSandbox *sandbox, GCancellable *cancellable,
                           GError **error);
