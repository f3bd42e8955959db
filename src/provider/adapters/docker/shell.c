#include "provider/adapters/docker/shell.h"

#include "provider/adapters/docker/lifetime.h"

/* Podman looks for its detach keys even with no terminal, and its service takes none for the usual
 * two. It only counts a key that arrives by itself, so no data is taken for this many. */
#define SOME_KEYS "ctrl-^,ctrl-],ctrl-_,ctrl-y,ctrl-],ctrl-x,ctrl-^,ctrl-w"
#define DETACH_KEYS "--detach-keys=" SOME_KEYS "," SOME_KEYS "," SOME_KEYS "," SOME_KEYS

/* The engines give / as the home of a user that the image does not know, and a system user's home
 * may be a folder of root's. */
#define ENTER_WORKDIR                                                                              \
  "if [ \"$" DFS_DOCKER_WORKDIR_VARIABLE "\" ]; then"                                              \
  " [ \"$PWD\" != / ] || cd \"$" DFS_DOCKER_WORKDIR_VARIABLE "\" || exit;"                         \
  " [ \"${HOME:-/}\" != / ] && [ -w \"$HOME\" ] || export HOME=\"$PWD\"; fi; "

static DfsPipes *
open_script (DfsProvider *provider, const char *id, const char *script, gboolean terminal,
             GError **error)
{
  static const char detach_keys[] = DETACH_KEYS;
  g_autofree char *whole = g_strconcat (ENTER_WORKDIR, script, NULL);
  return dfs_driver_open (&DFS_DOCKER (provider)->driver,
                          DFS_DOCKER_WORDS ("exec", terminal ? "-it" : "--interactive", detach_keys,
                                            "--", id, "sh", "-c", whole),
                          terminal, error);
}

DfsPipes *
dfs_docker_open (DfsProvider *provider, const char *id, const char *script,
                 GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  return open_script (provider, id, script, FALSE, error);
}

DfsPipes *
dfs_docker_open_terminal (DfsProvider *provider, const char *id, const char *script,
                          GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  return open_script (provider, id, script, TRUE, error);
}

static void
explain_by_state (DfsDocker *docker, json_object *container, const char *stderr_text,
                  GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxInfo) info = dfs_container_describe (docker, container);
  gboolean stopped = dfs_container_get_state (container) == DFS_CONTAINER_STOPPED;
  gboolean lacks_workdir =
      dfs_container_is_ours (docker, container) && strstr (stderr_text, DFS_DOCKER_WORKDIR) != NULL;
  if (info->state == DFS_STATE_PAUSED)
    dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Container %s is paused", info->name);
  else if (info->state == DFS_STATE_ERROR)
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Start the container, or make a new sandbox", "%s",
              info->reason);
  else if (!stopped && !lacks_workdir)
    dfs_fail (error, DFS_ERROR_NOT_RUN, "See that its image has sh",
              "No shell started in container %s%s%s", info->name, *stderr_text != '\0' ? ": " : "",
              stderr_text);
  else if (dfs_docker_revive (docker, container, cancellable, error))
    dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "Container %s had to be started again", info->name);
}

void
dfs_docker_explain (DfsProvider *provider, const char *id, const char *stderr_text,
                    GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_autofree char *said = g_strstrip (g_strdup (stderr_text));
  g_autoptr (GError) failure = NULL;
  dfs_docker_program.classify_failure (&docker->driver, said, &failure);
  if (!dfs_error_is (failure, DFS_ERROR_NOT_RUN) && !dfs_error_is (failure, DFS_ERROR_DENIED))
    {
      g_clear_error (&failure);
      g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, &failure);
      if (container != NULL)
        explain_by_state (docker, container, said, cancellable, &failure);
    }
  /* Even if the requests for its state failed, the script did not start. */
  if (dfs_error_is (failure, DFS_ERROR_UNAVAILABLE)
      || dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
    failure->code = DFS_ERROR_NOT_RUN;
  dfs_propagate (error, &failure);
}
