/* What the gate's two halves share: gate.c keeps the state, and gate-send.c sends requests. */
#pragma once

#include "provider/gate.h"

struct DfsGate
{
  DfsProvider *provider;
  DfsLimiter *limiter;
  char *name;

  GMutex lock; /* for all that follows */
  GCond changed;
  DfsSandboxInfo *info;
  gboolean held;
  gboolean closed;
  gboolean end_expected;
  gint64 change_time;
  gint64 next_question; /* when the provider may next be asked about a transition */
  DfsGoneFunc gone;
  gpointer gone_data;

  GError *down;       /* why a call gave up, until the sandbox answers again */
  gint64 next_ping;   /* until then, calls fail with that and ask nothing */
  gint64 round_trip;  /* the quickest answer so far, or 0 */
  guint requests;     /* under way, without long polls */
  guint long_polls;   /* under way */
  GPtrArray *callers; /* of GCancellable, one for each call, to end it when the sandbox ends */
};

/* Fails if no command may go, now or after a wait. Needs the lock. */
gboolean dfs_gate_check_locked (DfsGate *self, GError **error);
/* Takes note of a failure that tells the sandbox's state. */
void dfs_gate_learn (DfsGate *self, const GError *failure);
