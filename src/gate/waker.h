/* Begins each use of one sandbox, and resumes it if it was paused for being idle. Thread-safe. */
#pragma once

#include "gate/history.h"
#include "gate/lifecycle.h"

/* Returns once the sandbox answers. */
typedef gboolean (*DfsPingFunc) (gpointer data, GCancellable *cancellable, GError **error);

typedef struct
{
  DfsProvider *provider;
  DfsLifecycle *lifecycle;
  DfsPingFunc ping;
  gpointer data;
  _Atomic gint64 known_waking; /* the last that the lifecycle's state reflects */
} DfsWaker;

/* Waits for a pause that is under way. */
gboolean dfs_waker_begin_use (DfsWaker *self, DfsUse *out_use, GCancellable *cancellable,
                              GError **error);
/* These two never wait. */
gboolean dfs_waker_is_asleep (DfsWaker *self);
/* Whether a use may find it running, although the lifecycle says that it is paused. */
gboolean dfs_waker_may_wake (DfsWaker *self);

/* Resumes it, whoever paused it. The caller has begun that operation, and must end it. */
gboolean dfs_waker_resume (DfsWaker *self, GCancellable *cancellable, GError **error);
