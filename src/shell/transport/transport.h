/* How calls and data get to one sandbox: as one-shot commands, or over streams. Thread-safe. */
#pragma once

#include "shell/call.h"

/* From this expected size on, a reply uses the method for bulk data. */
#define DFS_LONG_REPLY_BYTES ((gsize) 128 * 1024)

/* One attempt at a call. */
typedef struct
{
  DfsProbe *probe; /* NULL for the probe itself, which starts in the working directory */
  DfsCall *call;
  const char *mark; /* random; while the call runs, a process has it in the variable DFS_CALL */
  DfsCompression compression; /* of the reply */
  GCancellable *cancellable;
} DfsAttempt;

/* A part of an upload, for a file in the scratch directory whose name starts with @name and a dot.
 */
typedef struct
{
  DfsProbe *probe;
  const char *name;
  guint number;
  guint64 offset;
  GBytes *data;
  gboolean any_order; /* the data has a checksum, which shows if an earlier piece is missing */
  DfsDelivery delivery;
} DfsPiece;

typedef enum
{
  DFS_OPEN_PLAIN = 0,
  DFS_OPEN_TERMINAL = 1 << 0,
  DFS_OPEN_PASSIVE = 1 << 1, /* see %DFS_DELIVERY_PASSIVE */
} DfsOpenFlags;

typedef struct DfsTransport DfsTransport;

typedef struct
{
  /* Bytes arrive unchanged or not at all, so they need no checksum. Pieces then go into a single
   * file, NAME.0, one by one unless they have any_order. Otherwise each goes into NAME.NUMBER. */
  gboolean exact;

  /* A lost or damaged reply is %DFS_ERROR_OUTCOME_UNKNOWN or %DFS_ERROR_REPLY_TOO_BIG. */
  GBytes *(*call) (DfsTransport *self, const DfsAttempt *attempt, GError **error);
  gboolean (*put) (DfsTransport *self, DfsPiece *piece, GCancellable *cancellable, GError **error);
  /* Appends a command that prints @data, unless that would take more than @room. */
  gboolean (*append_data) (GString *text, const void *data, gsize size, gsize room);

  gsize (*reply_room) (DfsTransport *self);
  gsize (*body_room) (DfsTransport *self, const char *script);
  gsize (*piece_room) (DfsTransport *self, DfsProbe *probe);

  /* Optional. A counter: while more calls have passed %TRUE than %FALSE, idle streams stay open. */
  void (*keep_open) (DfsTransport *self, gboolean keep);
  /* Optional. Starts @script, of plain text, on a stream of its own. It may be opened more than
   * once, so it must do nothing until it has read a line. */
  DfsPipes *(*open) (DfsTransport *self, const char *script, DfsOpenFlags flags,
                     GCancellable *cancellable, GError **error);
  /* Optional. */
  void (*finalize) (DfsTransport *self);
} DfsTransportKind;

/* The start of each kind's own struct. */
struct DfsTransport
{
  const DfsTransportKind *kind;
  DfsGate *gate;
  DfsProvider *provider;

  GMutex lock;    /* guards the rest, and a kind's own fields */
  GQueue garbage; /* of prefixes */
};

void dfs_transport_free (DfsTransport *self);

/* Has a later call remove the scratch files whose names start with @prefix. */
void dfs_transport_remove_later (DfsTransport *self, const char *prefix);
gboolean dfs_transport_has_garbage (DfsTransport *self);

/* The rest is for the implementations of #DfsTransportKind. */

/* @size: of the kind's struct */
gpointer dfs_transport_new (const DfsTransportKind *kind, gsize size, DfsGate *gate);

/* Returns: (transfer full): shell text that sets the probe's variables and removes used files */
char *dfs_transport_take_prelude (DfsTransport *self, DfsProbe *probe);

/* @names: the programs that the sandbox reports as missing */
void dfs_transport_fail_missing (const char *names, GError **error);
