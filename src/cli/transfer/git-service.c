#include "cli/transfer/git-service.h"

#include <errno.h>

#include "base/config/files.h"
#include "cli/transfer/duplex.h"

#include "cli/transfer/git-service.sh.h"

enum
{
  READ_BYTES = 64 << 10,
};

static gboolean
await_stdin (GCancellable *cancellable, GError **error)
{
  GPollFD fds[2] = { { STDIN_FILENO, G_IO_IN, 0 } };
  if (!g_cancellable_make_pollfd (cancellable, &fds[1]))
    return dfs_fail_errno (error, EMFILE, "Cannot wait for git");
  TEMP_FAILURE_RETRY (g_poll (fds, G_N_ELEMENTS (fds), -1));
  g_cancellable_release_fd (cancellable);
  return !g_cancellable_set_error_if_cancelled (cancellable, error);
}

static gboolean
send_stdin (DfsDuplex *duplex, gpointer data G_GNUC_UNUSED, GError **error)
{
  char buffer[READ_BYTES];
  while (await_stdin (dfs_duplex_get_cancellable (duplex), error))
    {
      gssize count = read (STDIN_FILENO, buffer, sizeof buffer);
      if (count <= 0)
        return count == 0 || dfs_fail_errno (error, errno, "Cannot read from git");
      if (!dfs_duplex_write (duplex, buffer, count, error))
        break;
    }
  return FALSE;
}

static gboolean
print_output (DfsDuplex *duplex, gpointer data G_GNUC_UNUSED, GError **error)
{
  while (dfs_duplex_get_mark (duplex) != DFS_MARK_END)
    {
      g_autoptr (GBytes) bytes = dfs_duplex_read (duplex, error);
      if (bytes == NULL)
        return FALSE;
      if (!dfs_write_all (STDOUT_FILENO, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes)))
        return dfs_fail_errno (error, errno, "Cannot write to git");
    }
  return TRUE;
}

gboolean
dfs_git_serve (DfsSandbox *sandbox, const char *service, const char *path,
               GCancellable *cancellable, GError **error)
{
  const DfsDuplexCall call = {
    .script = git_service_sh,
    .argv = (const char *[]){ "dfs_git_serve", service, path, NULL },
    .interactive = TRUE,
    .feed = send_stdin,
    .drain = print_output,
  };
  g_autofree char *complaints = NULL;
  return dfs_duplex_run (&call, sandbox, &complaints, cancellable, error);
}
