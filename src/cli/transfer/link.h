/* How bytes get to and from one run of a script: a stream of its own, or else a call or a polled
 * job. One thread may send while another receives. */
#pragma once

#include "pool/sandbox.h"

typedef struct DfsLink DfsLink;

struct DfsLink
{
  /* Waits until it is cancelled, or fails, if the script reads no more. */
  gboolean (*send) (DfsLink *self, const void *bytes, gsize size, GCancellable *cancellable);
  void (*end_input) (DfsLink *self, GCancellable *cancellable);
  /* Returns: (transfer full): some bytes. The end of the output is a failure too. */
  GBytes *(*receive) (DfsLink *self, GCancellable *cancellable, GError **error);
  /* Frees it. A script that has not @ended is given a moment to clean up. */
  void (*close) (DfsLink *self, gboolean ended);
};

/* @compression: of both directions, which the script must see to */
DfsLink *dfs_stream_link_open (DfsSandbox *sandbox, const char *script, DfsCompression compression,
                               GCancellable *cancellable, GError **error);
/* Unless @interactive, the job waits for its input, so that a short one takes a single request. */
DfsLink *dfs_job_link_open (DfsSandbox *sandbox, const char *script, gboolean interactive,
                            GError **error);
/* Runs @script on @input at once. Returns %NULL with no error if the input or the output is too
 * long for one request. */
DfsLink *dfs_call_link_open (DfsRemote *remote, DfsProbe *probe, const char *script, GBytes *input,
                             GCancellable *cancellable, GError **error);
