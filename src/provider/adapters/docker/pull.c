#include "provider/adapters/docker/pull.h"

#include <stdio.h>

enum
{
  PULL_SECONDS = 3600,
};

gboolean
dfs_docker_pull (DfsDocker *docker, const char *image, GCancellable *cancellable, GError **error)
{
  gboolean shown = isatty (STDERR_FILENO);
  if (shown)
    fprintf (stderr, "The engine lacks the image %s. Pulling it:\n", image);
  DfsDriverCall call = { .words = DFS_DOCKER_WORDS ("pull", "--", image), .timeout = PULL_SECONDS };
  g_autoptr (GError) failure = NULL;
  /* One attempt, since the engine retries by itself. */
  if (shown)
    dfs_driver_show (&docker->driver, &call, cancellable, &failure);
  else
    g_free (dfs_driver_try (&docker->driver, &call, cancellable, &failure));
  if (failure == NULL)
    return TRUE;
  if (dfs_error_is_cancelled (failure) || dfs_error_is (failure, DFS_ERROR_CAPACITY))
    return dfs_propagate (error, &failure);

  g_autofree char *program = g_path_get_basename (docker->driver.binary);
  g_autofree char *remedy = g_strdup_printf (
      "Check the image's name, run '%s login' if its registry is private, or build the image",
      program);
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, remedy, "Cannot pull the image %s: %s", image,
                   failure->message);
}
