#include "scheduler.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"

#define THREADS "/proc/self/task"
#define TASK_TIMEOUT DFS_SECONDS (10)
#define CANCEL_TIMEOUT DFS_SECONDS (3600)
/* Timers that fire together may have to poll a file lock that one of them holds. */
#define JUMP_AFTERMATH DFS_SECONDS (1)
/* On the system's clock. Only a thread that spins, or a program that hangs, takes that long. */
#define SETTLE_TIMEOUT DFS_SECONDS (120)

enum
{
  FIRST_SCAN_INTERVAL = 20, /* microseconds */
  LONGEST_SCAN_INTERVAL = 2000,
  STEP_DIVISOR = 8,
};

struct Task
{
  TaskFunc func;
  gpointer data;
  GCancellable *cancellable;
  GError *error;
  atomic_bool done;
};

/* Reads the start of one of the thread's files, or nothing. */
static void
read_start (const char *thread, const char *file, char *text, gsize size)
{
  g_autofree char *path = g_strconcat (THREADS "/", thread, "/", file, NULL);
  int fd = open (path, O_RDONLY | O_CLOEXEC);
  gssize length = fd >= 0 ? read (fd, text, size - 1) : 0;
  text[MAX (length, 0)] = '\0';
  if (fd >= 0)
    close (fd);
}

/* "syscall" starts with the call's number, or with "running". It still shows the call while a
 * wakeup is on its way to another CPU, but then the state in "stat" is no longer S. */
static gboolean
waits_on_futex (const char *thread)
{
  char text[64];
  read_start (thread, "syscall", text, sizeof text);
  if (g_ascii_strtoll (text, NULL, 10) != SYS_futex)
    return FALSE;
  read_start (thread, "stat", text, sizeof text);
  return strstr (text, ") S ") != NULL;
}

static long
count_voluntary_switches (void)
{
  struct rusage usage;
  getrusage (RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

/* During the scan, a thread may wake one that we have passed, and then block or exit. If it blocks,
 * the count of context switches changes. If it exits, the count of threads does. */
static gboolean
others_are_blocked (void)
{
  long switches = count_voluntary_switches ();
  struct stat status;
  g_autoptr (GDir) dir = g_dir_open (THREADS, 0, NULL);
  if (dir == NULL || stat (THREADS, &status) != 0)
    g_error ("Cannot read " THREADS);
  nlink_t links = 2; /* as for any directory, with one more for each thread */
  for (const char *thread; (thread = g_dir_read_name (dir)) != NULL; links++)
    if (g_ascii_strtoll (thread, NULL, 10) != getpid () && !waits_on_futex (thread))
      return FALSE;
  return links == status.st_nlink && switches == count_voluntary_switches ();
}

void
scheduler_settle (void)
{
  gint64 deadline = g_get_monotonic_time () + SETTLE_TIMEOUT;
  for (gulong interval = FIRST_SCAN_INTERVAL; !others_are_blocked ();
       interval = MIN (2 * interval, LONGEST_SCAN_INTERVAL))
    {
      if (g_get_monotonic_time () > deadline)
        g_error ("A thread never blocks, or " THREADS "/*/syscall cannot be read");
      g_usleep (interval);
    }
}

void
scheduler_jump (gint64 duration)
{
  scheduler_settle ();
  dfs_clock_advance (duration);
  scheduler_run_for (JUMP_AFTERMATH);
}

gboolean
scheduler_run_until (gboolean (*is_done) (gpointer data), gpointer data, gint64 timeout)
{
  gint64 start = dfs_monotonic_time ();
  gint64 end = start + timeout;
  for (scheduler_settle (); !is_done (data); scheduler_settle ())
    {
      gint64 now = dfs_monotonic_time ();
      gint64 next = dfs_clock_get_next_deadline ();
      if (next > end)
        {
          dfs_clock_advance (MAX (end - now, 0));
          return FALSE;
        }
      /* The steps grow, or a thread that polls for a file lock would cost thousands of them. */
      gint64 step = MAX (next - now, (now - start) / STEP_DIVISOR);
      dfs_clock_advance (MAX (MIN (step, end - now), 0));
    }
  return TRUE;
}

static gboolean
never (gpointer data G_GNUC_UNUSED)
{
  return FALSE;
}

void
scheduler_run_for (gint64 duration)
{
  scheduler_run_until (never, NULL, duration);
}

static void
run_task (gpointer data)
{
  Task *self = data;
  gboolean ok = self->func (self->data, self->cancellable, &self->error);
  if (ok != (self->error == NULL))
    g_error ("A task's result contradicts its error");
  self->done = TRUE;
}

Task *
task_start (TaskFunc func, gpointer data)
{
  Task *self = g_new (Task, 1);
  *self = (Task){ .func = func, .data = data, .cancellable = g_cancellable_new () };
  if (!dfs_run_in_thread (run_task, self, NULL))
    g_error ("Cannot start a thread");
  return self;
}

gboolean
task_is_done (Task *self)
{
  return self->done;
}

static gboolean
wait_for_task (Task *self, gint64 timeout)
{
  return scheduler_run_until ((gboolean (*) (gpointer)) task_is_done, self, timeout);
}

int
task_finish (Task *self)
{
  int result = 0;
  if (!self->done && !wait_for_task (self, TASK_TIMEOUT))
    {
      result = EDEADLK;
      g_cancellable_cancel (self->cancellable);
      if (!wait_for_task (self, CANCEL_TIMEOUT))
        g_error ("A task is deadlocked, and cancelling it does not help");
    }
  else if (self->error != NULL)
    {
      g_debug ("A task failed: %s", self->error->message);
      result = dfs_error_to_errno (self->error);
    }
  g_clear_error (&self->error);
  g_object_unref (self->cancellable);
  g_free (self);
  return result;
}

int
task_run (TaskFunc func, gpointer data)
{
  return task_finish (task_start (func, data));
}
