#include "provider/lib/process/pipes.h"

#include "base/footprint.h"
#include "base/thread.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

enum
{
  READ_BYTES = 65536,
  PIPE_BYTES = 256 * 1024, /* for bulk data only, since a user's pipes share one allowance */
  MAX_STDERR_BYTES = 8192,
  EXIT_WAIT_MILLISECONDS = 500, /* a program may close its stdout before it says why */
  KILL_WAIT_MILLISECONDS = 5000,
};

struct DfsPipes
{
  GPid pid; /* 0 if it is not ours */
  guint timeout;
  char **files;
  DfsFd done;
  DfsFd input;
  DfsFd input_reader; /* kept open so that a write never raises SIGPIPE */
  DfsFd output;
  DfsFd errors;
  GString *received;
  GString *stderr_text;
  gboolean broken;
  gboolean widened;
  gboolean exited; /* as of the last poll, which then read all that it wrote */
};

DfsPipes *
dfs_pipes_adopt (DfsFd input, DfsFd output, DfsFd done, char **files)
{
  DfsPipes *self = g_new (DfsPipes, 1);
  *self = (DfsPipes){ .files = files,
                      .done = done,
                      .input = input,
                      .input_reader = -1,
                      .output = output,
                      .errors = -1,
                      .received = g_string_new (NULL),
                      .stderr_text = g_string_new (NULL) };
  return self;
}

/* These two return the child's stdout, or -1. */

static DfsFd
open_pipes (DfsPipes *self)
{
  int ends[2];
  if (pipe2 (ends, O_CLOEXEC) != 0)
    return -1;
  self->input_reader = ends[0];
  self->input = ends[1];
  g_unix_set_fd_nonblocking (self->input, TRUE, NULL);
  return dfs_spawn_open_output (&self->output);
}

static DfsFd
open_terminal (DfsPipes *self)
{
  struct termios modes;
  self->output = posix_openpt (O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (self->output < 0 || unlockpt (self->output) != 0 || tcgetattr (self->output, &modes) != 0)
    return -1;
  cfmakeraw (&modes);
  tcsetattr (self->output, TCSANOW, &modes);
  self->input = fcntl (self->output, F_DUPFD_CLOEXEC, 0);
  self->input_reader = ioctl (self->output, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
  return self->input >= 0 ? fcntl (self->input_reader, F_DUPFD_CLOEXEC, 0) : -1;
}

/* Returns an errno value. */
static int
connect_and_start (DfsPipes *self, const DfsSpawn *spawn)
{
  g_auto (DfsFd) output = -1;
  g_auto (DfsFd) errors = -1;
  if (!spawn->no_pipes)
    {
      output = spawn->terminal ? open_terminal (self) : open_pipes (self);
      errors = output >= 0 ? dfs_spawn_open_output (&self->errors) : -1;
      if (errors < 0)
        return errno ?: EIO;
    }
  self->done = dfs_spawn_process (spawn, (int[]){ self->input_reader, output, errors }, &self->pid);
  return self->done >= 0 ? 0 : errno ?: EIO;
}

DfsPipes *
dfs_pipes_spawn (const DfsSpawn *spawn, GError **error)
{
  DfsPipes *self = dfs_pipes_adopt (-1, -1, -1, NULL);
  self->timeout = spawn->timeout;
  int number = connect_and_start (self, spawn);
  if (number == 0)
    return self;
  self->pid = 0;
  dfs_pipes_release (self);
  dfs_spawn_fail (spawn, number, error);
  return NULL;
}

static void
remove_files (DfsPipes *self)
{
  for (char **file = self->files; file != NULL && *file != NULL; file++)
    unlink (*file);
  g_clear_pointer (&self->files, g_strfreev);
}

static gboolean
wait_for_exit (DfsPipes *self, int milliseconds)
{
  GPollFD done = { self->done, G_IO_IN, 0 };
  return TEMP_FAILURE_RETRY (g_poll (&done, 1, milliseconds)) == 1;
}

static void
reap_and_free (gpointer data)
{
  DfsPipes *self = data;
  if (self->pid > 0)
    {
      if (!wait_for_exit (self, (int) self->timeout * 1000))
        dfs_pipes_kill (self);
      TEMP_FAILURE_RETRY (waitpid (self->pid, NULL, 0));
    }
  dfs_fd_clear (&self->done);
  g_free (self);
}

void
dfs_pipes_release (DfsPipes *self)
{
  remove_files (self);
  dfs_fd_clear (&self->input);
  dfs_fd_clear (&self->input_reader);
  dfs_fd_clear (&self->output);
  dfs_fd_clear (&self->errors);
  g_string_free (self->received, TRUE);
  g_string_free (self->stderr_text, TRUE);
  if (self->pid > 0 && !wait_for_exit (self, 0) && dfs_run_in_thread (reap_and_free, self, NULL))
    return;
  self->timeout = MIN (self->timeout, 1);
  reap_and_free (self);
}

GPid
dfs_pipes_get_pid (DfsPipes *self)
{
  return self->pid;
}

void
dfs_pipes_kill (DfsPipes *self)
{
  if (self->pid > 0)
    kill (-self->pid, SIGKILL);
}

int
dfs_pipes_get_exit_code (DfsPipes *self)
{
  /* It stays a zombie until the release, so that its id cannot be reused. */
  siginfo_t info = { 0 };
  if (waitid (P_PID, self->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0)
    return -1;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

gboolean
dfs_pipes_are_usable (DfsPipes *self)
{
  /* poll() reports a hang-up even with no events requested. */
  GPollFD fds[] = { { self->done, G_IO_IN, 0 }, { self->output, 0, 0 } };
  return !self->broken && self->output >= 0 && g_poll (fds, G_N_ELEMENTS (fds), 0) <= 0;
}

gboolean
dfs_pipes_have_ended (DfsPipes *self)
{
  return self->output < 0;
}

/* Returns how many bytes came. Closes @fd at its end. @whole: take all that the pipe holds */
static gsize
read_some (DfsFd *fd, GString *text, gboolean whole)
{
  if (*fd < 0)
    return 0;
  gsize size = text->len;
  gsize room = CLAMP (text->allocated_len - size - 1, READ_BYTES, PIPE_BYTES);
  int waiting = 0;
  if (whole && ioctl (*fd, FIONREAD, &waiting) == 0)
    room = MAX (room, (gsize) waiting);
  g_string_set_size (text, size + room);
  gssize count = read (*fd, text->str + size, room);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
    dfs_fd_clear (fd);
  g_string_truncate (text, size + MAX (count, 0));
  return MAX (count, 0);
}

static void
read_stderr (DfsPipes *self)
{
  GString *text = self->stderr_text;
  /* Some programs name the cause first, and others last. */
  if (read_some (&self->errors, text, TRUE) > 0 && text->len > MAX_STDERR_BYTES)
    g_string_erase (text, MAX_STDERR_BYTES / 2, (gssize) text->len - MAX_STDERR_BYTES);
}

char *
dfs_pipes_dup_stderr (DfsPipes *self)
{
  read_stderr (self);
  return g_strstrip (g_utf8_make_valid (self->stderr_text->str, (gssize) self->stderr_text->len));
}

/* Waits for one round of events. Returns how many bytes moved. */
static gsize
poll_once (DfsPipes *self, const DfsExchange *exchange, gsize *inout_sent, gint64 timeout,
           int cancel_fd)
{
  gsize unsent = exchange->input_size - *inout_sent;
  GPollFD fds[] = { { self->output, G_IO_IN, 0 },
                    { self->errors, G_IO_IN, 0 },
                    { unsent > 0 ? self->input : -1, G_IO_OUT, 0 },
                    { self->done, G_IO_IN, 0 },
                    { cancel_fd, G_IO_IN, 0 } };
  g_poll (fds, G_N_ELEMENTS (fds), (int) MIN (timeout / 1000 + 1, G_MAXINT));
  self->exited = fds[3].revents != 0;
  gsize moved = fds[0].revents != 0 || self->exited
                    ? read_some (&self->output, self->received, self->exited)
                    : 0;
  if (moved > 0)
    remove_files (self);
  else if (self->exited) /* a background process may keep the pipe open for ever */
    dfs_fd_clear (&self->output);
  if (fds[1].revents != 0)
    read_stderr (self);
  gssize count = fds[2].revents != 0
                     ? write (self->input, (const char *) exchange->input + *inout_sent, unsent)
                     : 0;
  *inout_sent += MAX (count, 0);
  return moved + MAX (count, 0);
}

static gboolean
fail_stream_ended (DfsPipes *self, GError **error)
{
  wait_for_exit (self, EXIT_WAIT_MILLISECONDS);
  g_autofree char *stderr_text = dfs_pipes_dup_stderr (self);
  return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A stream broke%s%s",
                   *stderr_text != '\0' ? ": " : "", stderr_text);
}

static gboolean
kill_at_deadline (DfsPipes *self, GError **error)
{
  dfs_pipes_kill (self);
  wait_for_exit (self, KILL_WAIT_MILLISECONDS);
  return dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "A command did not end in time");
}

/* @out_size: how much of what was received comes before the awaited text */
static gboolean
run_exchange (DfsPipes *self, const DfsExchange *exchange, gsize *out_size,
              GCancellable *cancellable, int cancel_fd, GError **error)
{
  GString *text = self->received;
  gsize length = exchange->until != NULL ? strlen (exchange->until) : 0;
  for (gsize sent = 0, searched = 0;;)
    {
      if (exchange->until_exit && sent == exchange->input_size)
        dfs_pipes_end_input (self);
      if (exchange->until_exit && exchange->max_size == 0)
        g_string_truncate (text, 0);
      const char *found =
          length > 0 ? memmem (text->str + searched, text->len - searched, exchange->until, length)
                     : NULL;
      searched = MAX (text->len, length) - length;
      *out_size = found != NULL ? (gsize) (found - text->str) : searched;
      if (*out_size > exchange->max_size)
        return dfs_fail (error, DFS_ERROR_REPLY_TOO_BIG, NULL,
                         "A command wrote more than %zu bytes", exchange->max_size);
      if (exchange->until_exit ? self->exited
                               : found != NULL || (length == 0 && sent == exchange->input_size))
        {
          self->broken |= sent < exchange->input_size;
          return TRUE;
        }
      if (self->output < 0 && !exchange->until_exit)
        return fail_stream_ended (self, error);
      gint64 left =
          exchange->deadline != 0 ? exchange->deadline - dfs_monotonic_time () : DFS_FOREVER;
      if (left <= 0)
        return kill_at_deadline (self, error);

      DfsWatchdog *watchdog = exchange->watchdog;
      gint64 timeout = watchdog != NULL ? dfs_watchdog_get_time_left (watchdog) : DFS_FOREVER;
      if (g_cancellable_set_error_if_cancelled (cancellable, error))
        return FALSE;
      if (timeout == 0)
        return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A command was silent for %.1f s",
                         (double) watchdog->silence / G_USEC_PER_SEC);
      gsize moved = poll_once (self, exchange, &sent, MIN (timeout, left), cancel_fd);
      /* With a deadline there is no need for a minimum rate, so any byte restarts the watchdog. */
      if (moved > 0 && watchdog != NULL && exchange->deadline != 0)
        *watchdog = dfs_watchdog_start (watchdog->silence, watchdog->liveness);
      else if (moved > 0 && watchdog != NULL)
        dfs_watchdog_feed (watchdog, moved);
    }
}

static void
reserve_buffers (DfsPipes *self, const DfsExchange *exchange)
{
  if (MAX (exchange->input_size, exchange->expected_size) > PIPE_BYTES && !self->widened)
    {
      self->widened = TRUE;
      (void) fcntl (self->input, F_SETPIPE_SZ, PIPE_BYTES);
      (void) fcntl (self->output, F_SETPIPE_SZ, PIPE_BYTES);
    }
  gsize size = self->received->len;
  g_string_set_size (self->received, size + exchange->expected_size + READ_BYTES);
  dfs_prefer_huge_pages (self->received->str, self->received->len);
  g_string_truncate (self->received, size);
}

GBytes *
dfs_pipes_exchange (DfsPipes *self, const DfsExchange *exchange, GCancellable *cancellable,
                    GError **error)
{
  reserve_buffers (self, exchange);
  gsize size = 0;
  int cancel_fd = g_cancellable_get_fd (cancellable);
  gboolean ok = run_exchange (self, exchange, &size, cancellable, cancel_fd, error);
  if (cancel_fd >= 0)
    g_cancellable_release_fd (cancellable);
  self->broken |= !ok;
  if (!ok)
    return NULL;

  GString *text = self->received;
  gsize used = size + (exchange->until != NULL ? strlen (exchange->until) : 0);
  self->received = g_string_new_len (text->str + used, (gssize) (text->len - used));
  g_string_truncate (text, size);
  return g_bytes_new_take (g_realloc (g_string_free (text, FALSE), size + 1), size);
}

GBytes *
dfs_pipes_receive (DfsPipes *self, gint64 timeout, GCancellable *cancellable, GError **error)
{
  gint64 deadline = timeout == DFS_FOREVER ? DFS_FOREVER : dfs_monotonic_time () + timeout;
  int cancel_fd = g_cancellable_get_fd (cancellable);
  gsize sent = 0;
  while (self->received->len == 0 && self->output >= 0 && timeout > 0
         && !g_cancellable_is_cancelled (cancellable))
    {
      poll_once (self, &(DfsExchange){ 0 }, &sent, timeout, cancel_fd);
      timeout = deadline - dfs_monotonic_time ();
    }
  if (cancel_fd >= 0)
    g_cancellable_release_fd (cancellable);
  if (g_cancellable_set_error_if_cancelled (cancellable, error)
      || (self->received->len == 0 && self->output < 0 && !fail_stream_ended (self, error)))
    return NULL;
  GBytes *bytes = g_bytes_new (self->received->str, self->received->len);
  g_string_truncate (self->received, 0);
  return bytes;
}

gboolean
dfs_pipes_send (DfsPipes *self, GBytes *bytes, GCancellable *cancellable)
{
  gsize size;
  const char *data = g_bytes_get_data (bytes, &size);
  gsize sent = 0;
  GPollFD fds[2] = { { self->input, G_IO_OUT, 0 } };
  gboolean can_cancel = g_cancellable_make_pollfd (cancellable, &fds[1]);
  while (sent < size && !g_cancellable_is_cancelled (cancellable))
    {
      gssize count = write (self->input, data + sent, size - sent);
      if (count < 0 && errno != EAGAIN && errno != EINTR)
        break;
      if (count < 0)
        g_poll (fds, can_cancel ? 2 : 1, can_cancel ? -1 : EXIT_WAIT_MILLISECONDS);
      sent += MAX (count, 0);
    }
  if (can_cancel)
    g_cancellable_release_fd (cancellable);
  return sent == size;
}

void
dfs_pipes_end_input (DfsPipes *self)
{
  dfs_fd_clear (&self->input);
}
