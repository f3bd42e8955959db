#include "cli/interrupt.h"

#include "base/thread.h"
#include "base/wait.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

/* One Ctrl-C may reach us twice, from the terminal and from a parent that passes it on. */
#define DUPLICATE_SIGNAL_WINDOW DFS_SECONDS (3)

static GCancellable *interrupted;
static atomic_int first_signal;
static sem_t arrived;

static void
remember (int number)
{
  int none = 0;
  atomic_compare_exchange_strong (&first_signal, &none, number);
}

static void
on_signal (int number)
{
  int saved = errno;
  if (number != SIGPIPE)
    {
      remember (number);
      sem_post (&arrived);
    }
  errno = saved;
}

static void
set_handler (int number, void (*handler) (int))
{
  struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };
  sigaction (number, &action, NULL);
}

static void
watch (G_GNUC_UNUSED gpointer data)
{
  while (sem_wait (&arrived) != 0)
    continue;
  g_cancellable_cancel (interrupted);
  /* If cleaning up takes long, another Ctrl-C gives up on it. */
  dfs_sleep (DUPLICATE_SIGNAL_WINDOW, NULL, NULL);
  set_handler (SIGINT, SIG_DFL);
}

GCancellable *
dfs_interrupt_catch (GError **error)
{
  static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };
  interrupted = g_cancellable_new ();
  sem_init (&arrived, 0, 0);
  if (!dfs_run_in_thread (watch, NULL, error))
    return NULL;
  for (gsize i = 0; i < G_N_ELEMENTS (signals); i++)
    {
      struct sigaction inherited;
      if (sigaction (signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        set_handler (signals[i], on_signal);
    }
  return interrupted;
}

void
dfs_interrupt (int number)
{
  remember (number);
  g_cancellable_cancel (interrupted);
}

void
dfs_interrupt_reraise (void)
{
  int number = atomic_load (&first_signal);
  if (number == 0)
    return;
  set_handler (number, SIG_DFL);
  raise (number);
}
