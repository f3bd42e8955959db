#include "cli/tty.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/error.h"
#include "base/thread.h"
#include "base/wait.h"
#include "job/screen/screen.h"

#define UNDO_MODES DFS_SCREEN_RESET "\r\n"

static struct termios saved;
static atomic_bool is_raw;

static GMutex lock; /* held during a resize */
static DfsResizeFunc resize_func;
static gpointer resize_data;

static sigset_t
only_resizes (void)
{
  sigset_t set;
  sigemptyset (&set);
  sigaddset (&set, SIGWINCH);
  return set;
}

/* A thread that waits on the mount would get the signal only when that wait is over. */
void
dfs_tty_prepare (void)
{
  sigset_t set = only_resizes ();
  pthread_sigmask (SIG_BLOCK, &set, NULL);
}

DfsTerminalSize
dfs_tty_get_size (void)
{
  struct winsize size = { 0 };
  if (ioctl (STDIN_FILENO, TIOCGWINSZ, &size) != 0)
    ioctl (STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_row > 0 && size.ws_col > 0 ? (DfsTerminalSize){ size.ws_row, size.ws_col }
                                            : (DfsTerminalSize){ 0 };
}

static void
follow_size (gpointer data G_GNUC_UNUSED)
{
  sigset_t set = only_resizes ();
  for (int number; sigwait (&set, &number) == 0;)
    {
      DFS_LOCK (&lock);
      DfsTerminalSize size = dfs_tty_get_size ();
      if (resize_func != NULL && size.rows > 0)
        resize_func (size, resize_data);
    }
}

/* Safe in a signal handler. */
static void
restore (gboolean cut_short)
{
  if (!atomic_exchange (&is_raw, false))
    return;
  if (cut_short && isatty (STDOUT_FILENO))
    (void) !write (STDOUT_FILENO, UNDO_MODES, sizeof UNDO_MODES - 1);
  tcsetattr (STDIN_FILENO, TCSANOW, &saved);
}

gboolean
dfs_tty_begin (DfsResizeFunc resize, gpointer data, GError **error)
{
  resize_func = resize;
  resize_data = data;
  if (!dfs_run_in_thread (follow_size, NULL, error))
    return FALSE;
  if (tcgetattr (STDIN_FILENO, &saved) != 0)
    return TRUE;
  struct termios raw = saved;
  cfmakeraw (&raw);
  is_raw = true;
  return tcsetattr (STDIN_FILENO, TCSADRAIN, &raw) == 0
         || dfs_fail_errno (error, errno, "Cannot set up the terminal");
}

static void
restore_and_die (int number)
{
  restore (TRUE);
  raise (number);
}

void
dfs_tty_restore_on_signals (void)
{
  static const int signals[] = { SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                 SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2 };
  const struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
  for (gsize i = 0; i < G_N_ELEMENTS (signals); i++)
    {
      struct sigaction inherited;
      if (sigaction (signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction (signals[i], &action, NULL);
    }
}

void
dfs_tty_end (gboolean cut_short)
{
  restore (cut_short);
  DFS_LOCK (&lock);
  resize_func = NULL;
}
