/* Prepares one sandbox for each use. It catches up with what other processes have done to the
 * sandbox, and has it resumed if it was paused for being idle. Thread-safe. */
#pragma once

#include "gate/lifecycle.h"
#include "gate/locks.h"
#include "gate/record.h"

/* What the waker needs from the pool. These are called with no mutex held. */
typedef struct
{
  gpointer (*ref) (gpointer owner);
  void (*unref) (gpointer owner);
  gboolean (*resume_idle) (gpointer owner, GCancellable *cancellable, GError **error);
  /* Another process has restored or resumed the sandbox. It must not wait for the kernel. */
  void (*changed_elsewhere) (gpointer owner, gboolean restored);
  /* A command is about to fail, although someone may have resumed the sandbox by now. */
  void (*found_paused) (gpointer owner);
} DfsOwnerHooks;

typedef struct DfsWaker DfsWaker;

DfsWaker *dfs_waker_new (DfsProvider *provider, DfsLifecycle *lifecycle);
void dfs_waker_free (DfsWaker *self);
/* Keeps a reference to @owner until it is called with %NULL. With no owner, the waker does nothing.
 */
void dfs_waker_set_owner (DfsWaker *self, const DfsOwnerHooks *hooks, gpointer owner);

/* Waits for an idle pause or a restore that is under way. */
gboolean dfs_waker_begin_use (DfsWaker *self, DfsUse *out_use, GCancellable *cancellable,
                              GError **error);
/* Waits for a restore that is under way. Then, if the record shows a change that the lifecycle does
 * not, it asks the provider. The sandbox may have a new id afterwards. */
gboolean dfs_waker_catch_up (DfsWaker *self, GCancellable *cancellable, GError **error);

/* The rest never waits. */

/* For the change that our own operation has saved in @record. */
void dfs_waker_note_own_change (DfsWaker *self, DfsSandboxRecord *record);
/* As dfs_sandbox_record_is_replaced(). */
gboolean dfs_waker_is_replaced (DfsWaker *self, const char *id);
gboolean dfs_waker_is_idle (DfsWaker *self);
/* Whether a use may find it running, although the lifecycle says that it is paused. */
gboolean dfs_waker_may_wake (DfsWaker *self);
