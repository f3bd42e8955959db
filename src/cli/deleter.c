#include "cli/deleter.h"

#include <sys/socket.h>
#include <unistd.h>

#include "cli/command.h"

static void
leave_session (G_GNUC_UNUSED gpointer data)
{
  setsid ();
}

/* Returns: (transfer full) (nullable): our program's path, where an upgrade may have replaced it */
static char *
find_program (void)
{
  char *path = g_file_read_link ("/proc/self/exe", NULL);
  if (path != NULL && g_str_has_suffix (path, " (deleted)"))
    *strrchr (path, ' ') = '\0';
  return path;
}

DfsFd
dfs_deleter_start_command (const char *const *command)
{
  g_autofree char *program = find_program ();
  int ends[2];
  if (program == NULL || socketpair (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return -1;
  g_auto (DfsFd) ours = ends[0];
  g_auto (DfsFd) theirs = ends[1];

  g_autoptr (GStrvBuilder) words = g_strv_builder_new ();
  g_strv_builder_add_many (words, "/bin/sh", "-c", "read -r _ || exec \"$@\"", "sh", program, NULL);
  if (dfs_common_options.config_file != NULL)
    g_strv_builder_add_many (words, "--config", dfs_common_options.config_file, NULL);
  if (dfs_common_options.state_dir != NULL)
    g_strv_builder_add_many (words, "--state-dir", dfs_common_options.state_dir, NULL);
  g_strv_builder_addv (words, (const char **) command);
  g_auto (GStrv) argv = g_strv_builder_end (words);
  /* GLib forks twice, so a client that kills our process tree does not find it. */
  return g_spawn_async_with_fds (NULL, argv, NULL,
                                 G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL,
                                 leave_session, NULL, NULL, theirs, -1, -1, NULL)
             ? g_steal_fd (&ours)
             : -1;
}

DfsFd
dfs_deleter_start (const char *pool, const char *name)
{
  g_autofree char *target = g_strconcat (pool, "/", name, NULL);
  return dfs_deleter_start_command ((const char *const[]){ "rm", target, NULL });
}

void
dfs_deleter_dismiss (DfsFd *link)
{
  char byte = '\n';
  if (*link >= 0 && send (*link, &byte, 1, MSG_NOSIGNAL) == 1)
    TEMP_FAILURE_RETRY (recv (*link, &byte, 1, 0));
  dfs_fd_clear (link);
}
