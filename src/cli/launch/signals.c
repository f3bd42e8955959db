#include "cli/launch/signals.h"

#include "base/task-group.h"
#include "cli/interrupt.h"

#include <signal.h>

/* How long a second Ctrl-C waits for a sandbox that does not answer. */
#define KILL_TIMEOUT DFS_SECONDS (3)

enum
{
  EXIT_SIGNALED = 128
};

struct DfsSignalForwarder
{
  DfsLaunchBackend *backend;
  DfsTaskGroup *senders;
  GCancellable *finished;
  sigset_t forwarded;
};

typedef struct
{
  DfsLaunchBackend *backend;
  int number;
} Delivery;

static void
deliver (gpointer data, GCancellable *cancellable)
{
  g_autofree Delivery *delivery = data;
  DfsLaunchBackend *backend = delivery->backend;
  if (!backend->signal (backend, delivery->number, cancellable)
      && !g_cancellable_is_cancelled (cancellable))
    dfs_interrupt (delivery->number == SIGKILL ? SIGINT : delivery->number);
}

/* Each signal has a thread, so that one which is stuck does not hold up SIGKILL. */
static gboolean
start_delivery (DfsSignalForwarder *self, int number)
{
  Delivery *delivery = g_new (Delivery, 1);
  *delivery = (Delivery){ self->backend, number };
  if (dfs_task_group_spawn (self->senders, deliver, delivery, NULL))
    return TRUE;
  g_free (delivery);
  return FALSE;
}

static gboolean
forward (int number, gpointer data)
{
  DfsSignalForwarder *self = data;
  if (number != SIGINT || !sigismember (&self->forwarded, SIGINT))
    {
      sigaddset (&self->forwarded, number);
      return start_delivery (self, number);
    }
  if (start_delivery (self, SIGKILL))
    dfs_sleep (KILL_TIMEOUT, self->finished, NULL);
  return FALSE;
}

DfsSignalForwarder *
dfs_signal_forwarder_new (DfsLaunchBackend *backend)
{
  DfsSignalForwarder *self = g_new (DfsSignalForwarder, 1);
  *self = (DfsSignalForwarder){ .backend = backend,
                                .senders = dfs_task_group_new (),
                                .finished = g_cancellable_new () };
  sigemptyset (&self->forwarded);
  dfs_interrupt_divert (forward, self);
  return self;
}

void
dfs_signal_forwarder_finish (DfsSignalForwarder *self, const DfsJobResult *result)
{
  g_cancellable_cancel (self->finished);
  dfs_interrupt_divert (NULL, NULL);
  dfs_task_group_finish (self->senders, 0);
  /* A shell ends a loop on Ctrl-C only if the command died of SIGINT. */
  int number = result != NULL ? result->exit_code - EXIT_SIGNALED : 0;
  if (number > 0 && sigismember (&self->forwarded, number) == 1)
    dfs_interrupt_remember (number);
  dfs_task_group_free (self->senders);
  g_object_unref (self->finished);
  g_free (self);
}
