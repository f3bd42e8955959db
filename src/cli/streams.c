#include "cli/streams.h"

#include "base/error.h"
#include "cli/command.h"

#include <errno.h>
#include <limits.h>

enum
{
  READ_BYTES = 256 << 10
};

static gboolean
wait_for (int fd, GIOCondition condition, int timeout, GCancellable *cancellable)
{
  GPollFD fds[2] = { { .fd = fd, .events = condition } };
  gboolean can_cancel = g_cancellable_make_pollfd (cancellable, &fds[1]);
  while (g_poll (fds, can_cancel ? 2 : 1, timeout) < 0 && errno == EINTR)
    continue;
  if (can_cancel)
    g_cancellable_release_fd (cancellable);
  return fds[0].revents != 0 && !g_cancellable_is_cancelled (cancellable);
}

gboolean
dfs_stdin_wait (int timeout, GCancellable *cancellable)
{
  return wait_for (STDIN_FILENO, G_IO_IN, timeout, cancellable);
}

GBytes *
dfs_stdin_read (GError **error)
{
  g_autofree char *buffer = g_malloc (READ_BYTES);
  gssize size = TEMP_FAILURE_RETRY (read (STDIN_FILENO, buffer, READ_BYTES));
  /* nohup leaves a stdin that cannot be read, and so does a terminal to a background process. */
  if (size < 0 && errno != EBADF && !(errno == EIO && isatty (STDIN_FILENO)))
    {
      dfs_fail_errno (error, errno, "Cannot read stdin");
      return NULL;
    }
  return g_bytes_new (buffer, MAX (size, 0));
}

gboolean
dfs_stream_write (int fd, const void *data, gsize size, GCancellable *cancellable, GError **error)
{
  for (gsize done = 0; done < size;)
    {
      wait_for (fd, G_IO_OUT, -1, cancellable);
      if (g_cancellable_set_error_if_cancelled (cancellable, error))
        return FALSE;
      /* More than PIPE_BUF could block although poll said yes. */
      gssize count = write (fd, (const char *) data + done, MIN (size - done, PIPE_BUF));
      if (count < 0 && errno != EINTR && errno != EAGAIN)
        return dfs_fail_errno (error, errno, "Cannot write to %s",
                               fd == STDERR_FILENO ? "stderr" : "stdout");
      done += MAX (count, 0);
    }
  return TRUE;
}

gboolean
dfs_stdout_print_reply (DfsReply *reply)
{
  enum
  {
    PRINT_BYTES = 64 << 10
  };
  g_autoptr (GError) error = NULL;
  while (error == NULL && !dfs_reply_is_read (reply))
    {
      g_autoptr (GBytes) part = dfs_reply_read (reply, PRINT_BYTES, &error);
      if (part != NULL)
        dfs_stream_write (STDOUT_FILENO, g_bytes_get_data (part, NULL), g_bytes_get_size (part),
                          NULL, &error);
    }
  dfs_reply_free (reply);
  if (error != NULL)
    dfs_complain (error);
  return error == NULL;
}
