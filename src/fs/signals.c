#include "fs/signals.h"

#include <signal.h>
#include <sys/wait.h>

#include "fs/proc.h"

#define BIT(number) (G_GUINT64_CONSTANT (1) << ((number) -1))

/* These ask a program to stop even if it catches them. The kernel turns most other fatal signals
 * into SIGKILL. */
#define ENDING (BIT (SIGINT) | BIT (SIGTERM) | BIT (SIGHUP) | BIT (SIGQUIT) | BIT (SIGKILL))
/* These end nothing even if they are not caught. */
#define HARMLESS                                                                                   \
  (BIT (SIGCHLD) | BIT (SIGCONT) | BIT (SIGURG) | BIT (SIGWINCH) | BIT (SIGSTOP) | BIT (SIGTSTP)   \
   | BIT (SIGTTIN) | BIT (SIGTTOU))

static guint64
read_set (const char *status, const char *label)
{
  return dfs_proc_number (status, label, 16);
}

gboolean
dfs_signals_end_thread (pid_t thread)
{
  g_autofree char *status = dfs_proc_read (thread, "status");
  if (status == NULL)
    return TRUE;

  guint64 pending = read_set (status, "\nSigPnd:") | read_set (status, "\nShdPnd:");
  guint64 held_back = read_set (status, "\nSigBlk:") | read_set (status, "\nSigIgn:");
  guint64 fatal = ~(read_set (status, "\nSigCgt:") | HARMLESS);
  return (pending & ~held_back & (ENDING | fatal)) != 0;
}

gboolean
dfs_signals_killed_thread (pid_t thread)
{
  /* The fields of proc(5), counted from the name, which may hold spaces. */
  enum
  {
    FLAGS = 9 - 2,
    EXIT_CODE = 52 - 2,
    PF_SIGNALED = 0x400,
  };
  g_autofree char *text = dfs_proc_read (thread, "stat");
  if (text == NULL || strrchr (text, ')') == NULL)
    return FALSE;
  g_auto (GStrv) fields = g_strsplit (strrchr (text, ')'), " ", -1);
  /* An ordinary exit sets the flag too, in the process's other threads. */
  return g_strv_length (fields) > EXIT_CODE
         && (g_ascii_strtoull (fields[FLAGS], NULL, 10) & PF_SIGNALED) != 0
         && WIFSIGNALED (g_ascii_strtoll (fields[EXIT_CODE], NULL, 10));
}
