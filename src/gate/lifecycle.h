/* The one owner of a sandbox's state. Others tell it what happened, and it decides what follows.
 * It sends nothing itself. Everything is thread-safe. doc/architecture.md has the diagram.
 *
 * The state follows what the provider says, except while it is pinned: during one of our own
 * operations, after one has left the sandbox failed, and once the sandbox is gone. */
#pragma once

#include "base/wait.h"
#include "gate/transition.h"

typedef struct DfsLifecycle DfsLifecycle;

/* Called with the lifecycle locked, when news of the sandbox's end comes in. It must not block. */
typedef void (*DfsGoneFunc) (gpointer data);

/* @pool: its name, for messages. @gone is nullable. */
DfsLifecycle *dfs_lifecycle_new (const char *pool, const DfsSandboxInfo *info, DfsGoneFunc gone,
                                 gpointer data);
void dfs_lifecycle_free (DfsLifecycle *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsLifecycle, dfs_lifecycle_free)

/* The pool has let go of it: checks and waits fail from now on, and the callback ends. */
void dfs_lifecycle_close (DfsLifecycle *self);

/* What is known. These never wait. */

const char *dfs_lifecycle_get_name (DfsLifecycle *self);
/* Returns %NULL until the provider has given one. */
char *dfs_lifecycle_dup_id (DfsLifecycle *self);
DfsState dfs_lifecycle_get_state (DfsLifecycle *self);
DfsSandboxInfo *dfs_lifecycle_dup_info (DfsLifecycle *self);

typedef struct
{
  DfsState state;
  gboolean pinned;
  gboolean operating; /* one of our operations has sent its request, and has not ended */
  gboolean creating;
  gboolean takes_commands; /* with no wait; in a create, that is a little before it is running */
  gboolean abandoned;      /* the caller of its create gave up before the provider had accepted */
  gboolean deleting;       /* a user is deleting it: do not report failures or keep changes */
  gboolean closed;
  gint64 change_time;  /* monotonic: when we last changed it or a command found it changed, or 0 */
  guint64 transitions; /* grows with each change of state */
} DfsStanding;

DfsStanding dfs_lifecycle_get_standing (DfsLifecycle *self);
/* Fails, as a command would, if the sandbox is paused, failed, gone or closed. */
gboolean dfs_lifecycle_check (DfsLifecycle *self, GError **error);

/* Answers from the provider. Each names the id that it is about, and is ignored if the sandbox has
 * another id by then. @asked is the monotonic time of the question. */

/* Takes @info, unless the state is pinned or has changed since @asked. */
void dfs_lifecycle_observe (DfsLifecycle *self, const DfsSandboxInfo *info, gint64 asked);
/* Takes only the last stop of @info, if that is a new one. */
void dfs_lifecycle_note_stop (DfsLifecycle *self, const DfsSandboxInfo *info);
/* Takes note of a request's failure, if that says that the sandbox is paused or gone. */
void dfs_lifecycle_learn (DfsLifecycle *self, const char *id, const GError *failure);
/* Takes @info as the result of another process's operation on @id. After a restore it has a new id.
 * Returns whether it was taken. */
gboolean dfs_lifecycle_follow (DfsLifecycle *self, const char *id, const DfsSandboxInfo *info,
                               gint64 asked);
/* For our own operations: takes the id, template and times of @info, but not its state. */
void dfs_lifecycle_set_details (DfsLifecycle *self, const DfsSandboxInfo *info);

/* Asks the provider about one sandbox, as an adapter's get does. */
typedef DfsSandboxInfo *(*DfsAskFunc) (const char *id, gpointer data, GCancellable *cancellable,
                                       GError **error);

/* Waits until it takes commands, and fails if it settles in any other state. Follows a transition
 * that is not ours with @ask, which it calls without the lock. */
gboolean dfs_lifecycle_wait_running (DfsLifecycle *self, DfsAskFunc ask, gpointer data,
                                     GCancellable *cancellable, GError **error);

/* Our own operations, one at a time: begin, then the notes that apply, in order, and end. */

/* For a new lifecycle that no one else has yet. It counts as requested. */
void dfs_lifecycle_begin_create (DfsLifecycle *self);
/* For any other operation. The operation lock keeps them apart; without that, the second gets
 * EBUSY. A pause fails while a job runs. */
gboolean dfs_lifecycle_begin (DfsLifecycle *self, DfsOperation operation, GCancellable *cancellable,
                              GError **error);
/* The request is about to go to the provider. This pins the state. */
void dfs_lifecycle_note_requested (DfsLifecycle *self);
/* The provider has accepted a create or done a resume. @id is nullable. It may come twice. */
void dfs_lifecycle_note_accepted (DfsLifecycle *self, const char *id);
/* A sandbox that is being created has answered a command. */
void dfs_lifecycle_note_answering (DfsLifecycle *self);
/* @failure is %NULL for a success. Returns the state that this leaves. */
DfsState dfs_lifecycle_end (DfsLifecycle *self, const GError *failure);

/* Following a create. One that was not ours counts as done. */

/* For the create's caller. If this is cancelled, the sandbox is abandoned. */
gboolean dfs_lifecycle_wait_accepted (DfsLifecycle *self, GCancellable *cancellable,
                                      GError **error);
/* Waits until there is an id, or the create has ended without one. */
gboolean dfs_lifecycle_wait_for_id (DfsLifecycle *self, GCancellable *cancellable, GError **error);
/* Waits for the end of the create, and fails if that did. */
gboolean dfs_lifecycle_wait_created (DfsLifecycle *self, GCancellable *cancellable, GError **error);

/* Jobs and pauses exclude each other. */

gboolean dfs_lifecycle_begin_job (DfsLifecycle *self, const char *job_id, GError **error);
void dfs_lifecycle_end_job (DfsLifecycle *self, const char *job_id);

/* Deleting. */

void dfs_lifecycle_set_deleting (DfsLifecycle *self, gboolean deleting);
/* For the pool, so it makes no callback. Nothing follows %DFS_STATE_GONE. */
void dfs_lifecycle_mark_gone (DfsLifecycle *self);
