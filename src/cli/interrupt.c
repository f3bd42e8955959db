#include "cli/interrupt.h"

#include "base/thread.h"
#include "base/wait.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

/* One Ctrl-C may reach us twice, from the terminal and from a parent that passes it on. */
#define DUPLICATE_SIGNAL_WINDOW DFS_MILLISECONDS (100)
#define CLEANUP_TIME DFS_SECONDS (3)

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

static GCancellable *interrupted;
static atomic_int first_signal;
static atomic_uint pending; /* a bit for each signal */
static sem_t arrived;

static GMutex lock; /* held during a call of the function below */
static _Atomic DfsDivertFunc divert_func;
static gpointer divert_data;
static atomic_bool has_diverted;

void
dfs_interrupt_remember (int number)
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
      if (divert_func == NULL)
        dfs_interrupt_remember (number);
      else
        has_diverted = TRUE;
      if ((atomic_fetch_or (&pending, 1U << number) & 1U << number) == 0)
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

/* Returns %FALSE if it has cancelled. */
static gboolean
handle_next_signal (void)
{
  while (sem_wait (&arrived) != 0)
    continue;
  int number = g_bit_nth_lsf (pending, -1);
  DFS_LOCK (&lock);
  if (divert_func != NULL && dfs_sleep (DUPLICATE_SIGNAL_WINDOW, interrupted, NULL))
    {
      pending &= ~(1U << number);
      if (divert_func (number, divert_data))
        return TRUE;
    }
  dfs_interrupt (number);
  return FALSE;
}

static void
watch (G_GNUC_UNUSED gpointer data)
{
  while (handle_next_signal ())
    continue;
  /* If cleaning up takes long, another Ctrl-C gives up on it. */
  dfs_sleep (CLEANUP_TIME, NULL, NULL);
  set_handler (SIGINT, SIG_DFL);
}

static void
catch_unless_ignored (int number)
{
  struct sigaction inherited;
  if (sigaction (number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
    set_handler (number, on_signal);
}

GCancellable *
dfs_interrupt_catch (GError **error)
{
  interrupted = g_cancellable_new ();
  sem_init (&arrived, 0, 0);
  if (!dfs_run_in_thread (watch, NULL, error))
    return NULL;
  for (gsize i = 0; i < G_N_ELEMENTS (ending_signals); i++)
    catch_unless_ignored (ending_signals[i]);
  catch_unless_ignored (SIGPIPE);
  return interrupted;
}

void
dfs_interrupt_divert (DfsDivertFunc func, gpointer data)
{
  DFS_LOCK (&lock);
  divert_func = func;
  divert_data = data;
}

gboolean
dfs_interrupt_has_diverted (void)
{
  return has_diverted;
}

void
dfs_interrupt_block_in_thread (void)
{
  sigset_t set;
  sigemptyset (&set);
  for (gsize i = 0; i < G_N_ELEMENTS (ending_signals); i++)
    sigaddset (&set, ending_signals[i]);
  pthread_sigmask (SIG_BLOCK, &set, NULL);
}

void
dfs_interrupt (int number)
{
  dfs_interrupt_remember (number);
  g_cancellable_cancel (interrupted);
}

void
dfs_interrupt_reraise (void)
{
  int number = atomic_load (&first_signal);
  if (number == 0)
    return;
  sigset_t set;
  sigemptyset (&set);
  sigaddset (&set, number);
  set_handler (number, SIG_DFL);
  pthread_sigmask (SIG_UNBLOCK, &set, NULL);
  raise (number);
}
