#include "provider/lib/process/child.h"

#include "base/thread.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum
{
  READ_BYTES = 65536,
  MAX_COMPLAINT_BYTES = 16384,
};

/* How long past its timeout we wait for a process to go. */
#define GRACE DFS_SECONDS (5)

typedef struct
{
  DfsFd fd;
  GString *text;
  gsize limit;
  gboolean overflowed;
} Stream;

struct DfsChild
{
  GPid pid; /* 0 once it is reaped */
  DfsFd done;
  DfsFd feed[2]; /* holding the reading end too spares us SIGPIPE */
  GString *input;
  gsize sent;
  Stream output;
  Stream complaint;
  guint timeout;
  gint64 deadline;
  gboolean ended;
  gboolean timed_out;
  int status;
};

static DfsChild *
child_new (guint timeout, gsize max_output)
{
  DfsChild *self = g_new (DfsChild, 1);
  *self = (DfsChild){
    .done = -1,
    .feed = { -1, -1 },
    .input = g_string_new (NULL),
    .output = { -1, g_string_new (NULL), max_output, FALSE },
    .complaint = { -1, g_string_new (NULL), MAX_COMPLAINT_BYTES, FALSE },
    .timeout = timeout,
    .deadline = dfs_monotonic_time () + DFS_SECONDS (timeout),
    .status = -1,
  };
  return self;
}

static void
child_free (DfsChild *self)
{
  dfs_fd_clear (&self->done);
  dfs_fd_clear (&self->feed[0]);
  dfs_fd_clear (&self->feed[1]);
  dfs_fd_clear (&self->output.fd);
  dfs_fd_clear (&self->complaint.fd);
  g_string_free (self->input, TRUE);
  g_string_free (self->output.text, TRUE);
  g_string_free (self->complaint.text, TRUE);
  g_free (self);
}

/* Returns an errno value. */
static int
connect_and_start (DfsChild *self, const DfsSpawn *spawn)
{
  g_auto (DfsFd) output = -1;
  g_auto (DfsFd) complaint = -1;
  if (!spawn->no_pipes)
    {
      output = dfs_spawn_open_output (&self->output.fd);
      complaint = dfs_spawn_open_output (&self->complaint.fd);
      if (output < 0 || complaint < 0)
        return errno;
    }
  if (spawn->input != NULL)
    {
      if (pipe2 (self->feed, O_CLOEXEC) != 0)
        return errno;
      g_unix_set_fd_nonblocking (self->feed[1], TRUE, NULL);
      g_string_assign (self->input, spawn->input);
    }

  self->done = dfs_spawn_process (spawn, (int[]){ self->feed[0], output, complaint }, &self->pid);
  return self->done >= 0 ? 0 : errno ?: EIO;
}

DfsChild *
dfs_child_spawn (const DfsSpawn *spawn, GError **error)
{
  DfsChild *self = child_new (spawn->timeout, spawn->max_output);
  int number = connect_and_start (self, spawn);
  if (number == 0)
    return self;
  child_free (self);
  dfs_spawn_fail (spawn, number, error);
  return NULL;
}

GPid
dfs_child_get_pid (DfsChild *self)
{
  return self->pid;
}

void
dfs_child_kill (DfsChild *self)
{
  if (self->pid > 0)
    kill (-self->pid, SIGKILL);
}

/* Returns how many bytes came. */
static gsize
read_some (Stream *stream)
{
  char buffer[READ_BYTES];
  gssize count = read (stream->fd, buffer, sizeof buffer);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
    dfs_fd_clear (&stream->fd);
  if (count <= 0)
    return 0;
  if (stream->text->len + count > stream->limit)
    stream->overflowed = TRUE;
  if (!stream->overflowed)
    g_string_append_len (stream->text, buffer, count);
  return count;
}

/* Takes what is there now, since a background job may write for ever. */
static void
read_rest (Stream *stream)
{
  int left = 0;
  if (stream->fd < 0 || ioctl (stream->fd, FIONREAD, &left) != 0)
    return;
  for (gsize count = 1; left > 0 && count > 0; left -= (int) count)
    count = read_some (stream);
}

static void
feed (DfsChild *self)
{
  gssize count =
      write (self->feed[1], self->input->str + self->sent, self->input->len - self->sent);
  self->sent += MAX (count, 0);
  if (self->sent == self->input->len)
    dfs_fd_clear (&self->feed[1]);
}

static void
note_end (DfsChild *self)
{
  TEMP_FAILURE_RETRY (waitpid (self->pid, &self->status, 0));
  if (self->status != 0 && dfs_monotonic_time () >= self->deadline)
    self->timed_out = TRUE;
  self->pid = 0;
  self->ended = TRUE;
  read_rest (&self->output);
  read_rest (&self->complaint);
}

/* Waits for one round of events. Returns whether any bytes moved. */
static gboolean
step (DfsChild *self, gint64 until, int cancel_fd)
{
  gint64 now = dfs_monotonic_time ();
  if (now >= self->deadline && !self->timed_out)
    {
      self->timed_out = TRUE;
      dfs_child_kill (self);
    }
  if (!self->timed_out)
    until = MIN (until, self->deadline);

  GPollFD fds[] = { { self->output.fd, G_IO_IN, 0 },
                    { self->complaint.fd, G_IO_IN, 0 },
                    { self->feed[1], G_IO_OUT, 0 },
                    { self->done, G_IO_IN, 0 },
                    { cancel_fd, G_IO_IN, 0 } };
  g_poll (fds, G_N_ELEMENTS (fds), (int) CLAMP ((until - now) / 1000 + 1, 0, G_MAXINT));
  gboolean moved = fds[0].revents != 0 && read_some (&self->output) > 0;
  if (fds[1].revents != 0)
    read_some (&self->complaint);
  if (fds[2].revents != 0)
    feed (self);
  if (fds[3].revents != 0)
    note_end (self);
  return moved || fds[2].revents != 0;
}

static void
see_out (gpointer data)
{
  DfsChild *self = data;
  self->output.overflowed = TRUE;
  /* It has to be reaped, however long it takes to die. */
  while (!self->ended)
    step (self, DFS_FOREVER, -1);
  child_free (self);
}

void
dfs_child_release (DfsChild *self)
{
  if (self->ended)
    child_free (self);
  else if (!dfs_run_in_thread (see_out, self, NULL))
    see_out (self);
}

static gboolean
follow (DfsChild *self, const DfsExecRequest *request, GCancellable *cancellable, int cancel_fd,
        GError **error)
{
  DfsWatchdog watchdog = request != NULL && request->silence > 0
                             ? dfs_watchdog_start (request->silence, request->liveness)
                             : dfs_watchdog_start (DFS_FOREVER, (DfsLiveness){ 0 });
  while (!self->ended && dfs_monotonic_time () < self->deadline + GRACE)
    {
      gint64 patience = self->timed_out ? GRACE : dfs_watchdog_get_patience (&watchdog);
      if (g_cancellable_set_error_if_cancelled (cancellable, error))
        return FALSE;
      if (patience == 0)
        return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A command was silent for %.1f s",
                         (double) watchdog.silence / G_USEC_PER_SEC);
      /* A process has its own deadline, so any activity counts as enough. */
      if (step (self, MIN (dfs_monotonic_time () + patience, self->deadline + GRACE), cancel_fd))
        watchdog = dfs_watchdog_start (watchdog.silence, watchdog.liveness);
    }
  if (self->timed_out || !self->ended)
    return dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "A command did not end within %u s",
                     self->timeout);
  return !self->output.overflowed
         || dfs_fail (error, DFS_ERROR_REPLY_TOO_BIG, NULL, "A command wrote more than %zu bytes",
                      self->output.limit);
}

GBytes *
dfs_child_wait (DfsChild *self, const DfsExecRequest *request, GCancellable *cancellable,
                GError **error)
{
  int cancel_fd = g_cancellable_get_fd (cancellable);
  gboolean ok = follow (self, request, cancellable, cancel_fd, error);
  if (cancel_fd >= 0)
    g_cancellable_release_fd (cancellable);
  if (!ok)
    return NULL;
  GBytes *output = g_string_free_to_bytes (self->output.text);
  self->output.text = g_string_new (NULL);
  return output;
}

gboolean
dfs_child_succeeded (DfsChild *self)
{
  return self->status == 0;
}

const char *
dfs_child_get_complaint (DfsChild *self)
{
  return g_strchomp (self->complaint.text->str);
}

DfsChild *
dfs_child_run (const DfsSpawn *spawn, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsChild) self = dfs_child_spawn (spawn, error);
  if (self == NULL)
    return NULL;
  self->output.limit = MAX_COMPLAINT_BYTES;
  g_autoptr (GBytes) output = dfs_child_wait (self, NULL, cancellable, error);
  if (output != NULL)
    return g_steal_pointer (&self);
  dfs_child_kill (self);
  return NULL;
}

GBytes *
dfs_child_finish_exec (DfsChild *self, DfsProvider *provider, const DfsExecRequest *request,
                       GCancellable *cancellable, GError **error)
{
  provider->stats.requests++;
  provider->stats.bytes_sent += (gint64) strlen (request->script);
  gint64 started = dfs_monotonic_time ();
  GBytes *output = dfs_child_wait (self, request, cancellable, error);
  gsize received = output != NULL ? g_bytes_get_size (output) : 0;
  provider->stats.bytes_received += (gint64) received;
  g_debug ("%s: a command of %zu bytes %s with %zu bytes after %" G_GINT64_FORMAT " ms",
           provider->config->name, strlen (request->script), output != NULL ? "ended" : "failed",
           received, (dfs_monotonic_time () - started) / 1000);
  return output;
}

void
dfs_require_programs (GPtrArray *requirements, const char *const *programs)
{
  g_auto (GStrv) folders = g_strsplit (DFS_SYSTEM_PATH, ":", -1);
  for (; *programs != NULL; programs++)
    {
      g_autofree char *found = NULL;
      for (char **folder = folders; *folder != NULL && found == NULL; folder++)
        {
          g_autofree char *path = g_build_filename (*folder, *programs, NULL);
          found = g_find_program_in_path (path);
        }
      g_autofree char *what = g_strconcat ("program ", *programs, NULL);
      dfs_requirements_add (requirements, what, found != NULL, found ?: "not in " DFS_SYSTEM_PATH,
                            "Install the packages coreutils, findutils and util-linux");
    }
}
