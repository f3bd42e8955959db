#include "cli/diff/git.h"

#include "base/report.h"

static void
clean_environment (GSubprocessLauncher *launcher, const char *home)
{
  g_auto (GStrv) names = g_listenv ();
  for (char **name = names; *name != NULL; name++)
    if (g_str_has_prefix (*name, "GIT_"))
      g_subprocess_launcher_unsetenv (launcher, *name);
  g_subprocess_launcher_setenv (launcher, "HOME", home, TRUE);
  g_subprocess_launcher_setenv (launcher, "XDG_CONFIG_HOME", home, TRUE);
  g_subprocess_launcher_setenv (launcher, "GIT_CONFIG_NOSYSTEM", "1", TRUE);
  g_subprocess_launcher_setenv (launcher, "GIT_FLUSH", "0", TRUE);
}

GBytes *
dfs_git_run (const DfsGitCall *call, const char *const *argv, GCancellable *cancellable,
             GError **error)
{
  g_autoptr (GSubprocessLauncher) launcher =
      g_subprocess_launcher_new ((call->input != NULL ? G_SUBPROCESS_FLAGS_STDIN_PIPE : 0)
                                 | G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE);
  g_subprocess_launcher_set_cwd (launcher, call->folder);
  if (call->clean_home != NULL)
    clean_environment (launcher, call->clean_home);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GSubprocess) git = g_subprocess_launcher_spawnv (launcher, argv, &failure);
  g_autoptr (GBytes) output = NULL;
  g_autoptr (GBytes) complaint = NULL;
  if (g_error_matches (failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Install git, or use --no-ignore",
              "This machine has no git to read the ignore rules");
  else if (git == NULL
           || !g_subprocess_communicate (git, call->input, cancellable, &output, &complaint,
                                         &failure))
    dfs_propagate (error, &failure);
  else if (g_subprocess_get_if_exited (git) && g_subprocess_get_exit_status (git) <= 1)
    return g_steal_pointer (&output);
  else
    {
      g_autofree char *words =
          g_strndup (g_bytes_get_data (complaint, NULL) ?: "", g_bytes_get_size (complaint));
      g_autofree char *cause = dfs_printable (g_strstrip (words));
      dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Repair the repository, or use --no-ignore",
                "git cannot tell what is ignored: %s", cause);
    }
  return NULL;
}
