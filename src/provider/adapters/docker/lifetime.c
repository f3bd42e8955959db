#include "provider/adapters/docker/lifetime.h"

#include "base/clock.h"

#define WORKDIR "\"$" DFS_DOCKER_WORKDIR_VARIABLE "\""

/* Each prints "UID:GID FOLDER" for the folders that only root can provide. */
#define DEFINE_NEED "need() { echo \"$(id -u):$(id -g) $1\"; }; "
static const char make_workdir[] =
    DEFINE_NEED "[ \"$PWD\" != / ] || mkdir -p " WORKDIR " 2>/dev/null || need " WORKDIR;
static const char make_workdir_and_home[] =
    DEFINE_NEED "w=$PWD h=${HOME:-/}; [ \"$w\" != / ] || w=" WORKDIR ";"
                " mkdir -p \"$w\" \"$h\" 2>/dev/null;"
                " [ -w \"$w\" ] || need \"$w\"; [ -e \"$h\" ] || need \"$h\"";
/* Under gVisor, root has no capabilities in another user's container, and cannot give one away. */
static const char give_folders[] =
    "printf '%s\\n' \"$1\" | while read -r owner f; do mkdir -p \"$f\" &&"
    " { chmod u+rwx \"$f\" && chown \"$owner\" \"$f\" || chmod 777 \"$f\"; } || exit; done";

char *
dfs_docker_expiry_file (const char *nonce)
{
  return g_strconcat ("/.differently~expires1.", nonce, NULL);
}

static gboolean
run_as_root (DfsDocker *docker, const char *id, const char *script, const char *argument,
             GCancellable *cancellable, GError **error)
{
  return dfs_docker_do (
      docker, DFS_DOCKER_WORDS ("exec", "--user=0", "--", id, "sh", "-c", script, "sh", argument),
      cancellable, error);
}

/* Returns: (transfer full): what @script prints */
static char *
run_as_user (DfsDocker *docker, const char *id, const char *script, GCancellable *cancellable,
             GError **error)
{
  return dfs_docker_make (docker, DFS_DOCKER_WORDS ("exec", "--", id, "sh", "-c", script),
                          cancellable, error);
}

gboolean
dfs_docker_start (DfsDocker *docker, const char *id, GCancellable *cancellable, GError **error)
{
  if (!dfs_docker_do (docker, DFS_DOCKER_WORDS ("start", "--", id), cancellable, error))
    return FALSE;
  g_autofree char *needs = run_as_user (docker, id, make_workdir, cancellable, error);
  return needs != NULL
         && (*needs == '\0' || run_as_root (docker, id, give_folders, needs, cancellable, error));
}

gboolean
dfs_docker_start_new (DfsDocker *docker, const char *id, GCancellable *cancellable, GError **error)
{
  if (!dfs_docker_do (docker, DFS_DOCKER_WORDS ("start", "--", id), cancellable, error))
    return FALSE;
  g_autofree char *needs = run_as_user (docker, id, make_workdir_and_home, cancellable, error);
  if (needs == NULL || *needs == '\0')
    return needs != NULL;

  g_autoptr (GError) failure = NULL;
  if (!run_as_root (docker, id, give_folders, needs, cancellable, &failure)
      && !dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED))
    return dfs_propagate (error, &failure);
  g_autofree char *left = run_as_user (docker, id, make_workdir_and_home, cancellable, error);
  if (left == NULL || *left == '\0')
    return left != NULL;
  const char *folder = left + strcspn (left, "/");
  return dfs_fail (
      error, DFS_ERROR_INVALID_REQUEST, "Change the pool's user, or the image's WORKDIR or HOME",
      "The sandbox's user cannot write to %.*s%s%s", (int) MIN (strcspn (folder, "\n"), PATH_MAX),
      folder, failure != NULL ? ": " : "", failure != NULL ? failure->message : "");
}

/* The script counts from now, since the engine's clock may not be ours. Returns: (transfer full) */
static char *
script_to_expire (json_object *container, gint64 expiry)
{
  gint64 left = expiry + DFS_DOCKER_MARGIN_SECONDS + 1 - dfs_real_time () / G_USEC_PER_SEC;
  g_autofree char *file =
      dfs_docker_expiry_file (dfs_docker_get_label (container, DFS_DOCKER_LABEL_NONCE) ?: "");
  g_autofree char *quoted = g_shell_quote (file);
  return g_strdup_printf ("f=%s; umask 22; now=$(date +%%s) && echo $((now + %" G_GINT64_FORMAT
                          ")) >\"$f.$$\" && mv \"$f.$$\" \"$f\"",
                          quoted, left);
}

gboolean
dfs_docker_revive (DfsDocker *docker, json_object *container, GCancellable *cancellable,
                   GError **error)
{
  const char *id = dfs_container_get_id (container);
  gint64 expiry = dfs_container_get_expiry (docker, container);
  g_autoptr (DfsSandboxInfo) info = dfs_container_describe (docker, container);
  dfs_provider_note_stop (&docker->driver.parent, info);
  if (!dfs_docker_start (docker, id, cancellable, error))
    return FALSE;
  g_autofree char *script = expiry != 0 ? script_to_expire (container, expiry) : NULL;
  return script == NULL || run_as_root (docker, id, script, NULL, cancellable, error);
}

/* The engines refuse to pause what is paused, and word that in many ways. */
static gboolean
change_state (DfsDocker *docker, const char *id, DfsContainerState wanted,
              GCancellable *cancellable, GError **error)
{
  const char *const *words =
      DFS_DOCKER_WORDS (wanted == DFS_CONTAINER_PAUSED ? "pause" : "unpause", "--", id);
  g_autoptr (GError) failure = NULL;
  if (dfs_docker_do (docker, words, cancellable, &failure))
    return TRUE;
  if (!dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED))
    return dfs_propagate (error, &failure);

  g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, error);
  if (container == NULL)
    return FALSE;
  DfsContainerState state = dfs_container_get_state (container);
  if (state == DFS_CONTAINER_STOPPED && dfs_container_is_ours (docker, container))
    return dfs_docker_revive (docker, container, cancellable, error)
           && (wanted == DFS_CONTAINER_RUNNING
               || dfs_docker_do (docker, words, cancellable, error));
  return state == wanted || dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "%s", failure->message);
}

gboolean
dfs_docker_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state (DFS_DOCKER (provider), id, DFS_CONTAINER_PAUSED, cancellable, error);
}

gboolean
dfs_docker_resume (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state (DFS_DOCKER (provider), id, DFS_CONTAINER_RUNNING, cancellable, error);
}

gboolean
dfs_docker_administer (DfsDocker *docker, json_object *container, const char *script,
                       GCancellable *cancellable, GError **error)
{
  const char *id = dfs_container_get_id (container);
  DfsContainerState before = dfs_container_get_state (container);
  if (before != DFS_CONTAINER_RUNNING
      && !change_state (docker, id, DFS_CONTAINER_RUNNING, cancellable, error))
    return FALSE;
  gboolean ran = run_as_root (docker, id, script, NULL, cancellable, error);
  return (before != DFS_CONTAINER_PAUSED
          || change_state (docker, id, before, NULL, ran ? error : NULL))
         && ran;
}

gboolean
dfs_docker_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                    GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, error);
  if (container == NULL)
    return FALSE;
  if (!dfs_container_is_ours (docker, container))
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Give it back its name",
                     "The container was renamed to %s", dfs_container_get_name (container));

  gint64 expiry = dfs_real_time () / G_USEC_PER_SEC + ttl;
  g_autofree char *script = script_to_expire (container, expiry);
  g_autofree char *name = dfs_container_name_for (
      docker, dfs_docker_get_label (container, DFS_DOCKER_LABEL_NAME), expiry);
  g_autoptr (GError) failure = NULL;
  if (!dfs_docker_administer (docker, container, script, cancellable, error))
    return FALSE;
  if (dfs_docker_do (docker, DFS_DOCKER_WORDS ("rename", "--", id, name), cancellable, &failure))
    return TRUE;

  /* A rename to the name that it has fails, as after a lost reply. */
  g_autoptr (json_object) now = dfs_containers_get (docker, id, cancellable, NULL);
  return g_str_equal (dfs_container_get_name (now), name) || dfs_propagate (error, &failure);
}
