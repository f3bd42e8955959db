/* The adapter for Docker and Podman: its keys, and what it needs. */
#include "provider/adapters/docker/context.h"
#include "provider/adapters/docker/create.h"
#include "provider/adapters/docker/images.h"
#include "provider/adapters/docker/lifetime.h"
#include "provider/adapters/docker/shell.h"
#include "provider/adapters/docker/snapshots.h"

enum
{
  SCOPE_DIGITS = 12,
};

static gboolean
read_key (const DfsPoolConfig *config, const char *key, const char *pattern, const char *example,
          const char **out_value, GError **error)
{
  *out_value = dfs_pool_config_get (config, key);
  if (*out_value == NULL || g_regex_match_simple (pattern, *out_value, G_REGEX_DOLLAR_ENDONLY, 0))
    return TRUE;
  g_autofree char *remedy = g_strconcat ("Give a value such as ", example, NULL);
  return dfs_pool_config_fail (config, key, error, remedy, "'%.100s' is not valid", *out_value);
}

static gboolean
read_image (DfsDocker *self, const DfsPoolConfig *config, GError **error)
{
  const char *template = dfs_pool_config_get (config, "template");
  self->image = dfs_pool_config_get (config, "image") ?: template;
  if (template != NULL && !g_str_equal (template, self->image))
    return dfs_pool_config_fail (config, "template", error, "Remove one of them",
                                 "it means the same as image, which differs");
  g_autoptr (GError) failure = NULL;
  return self->image == NULL || dfs_docker_check_image_name (self->image, &failure)
         || dfs_pool_config_fail (config, template != NULL ? "template" : "image", error,
                                  dfs_error_remedy (failure), "%s", failure->message);
}

static gboolean
docker_init (DfsProvider *provider, GError **error)
{
  DfsDocker *self = DFS_DOCKER (provider);
  const DfsPoolConfig *config = provider->config;
  dfs_driver_init (&self->driver, &dfs_docker_program);
  const char *host;
  if (!read_image (self, config, error)
      || !read_key (config, "host", "^[a-z]+://\\S+$", "unix:///run/docker.sock or ssh://me@host",
                    &host, error)
      || !read_key (config, "runtime", "^[\\w/][\\w./-]*$", "runsc", &self->runtime, error)
      || !read_key (config, "user", "^\\w[\\w.-]*(:\\w[\\w.-]*)?$", "nobody or 1000:1000",
                    &self->user, error)
      || !read_key (config, "cpus", "^(?=.*[1-9])\\d+(\\.\\d+)?$", "2 or 0.5", &self->cpus, error)
      || !read_key (config, "memory", "^(?=.*[1-9])\\d+(\\.\\d+)?(?i:[kmgt]i?)?[bB]?$",
                    "512m or 4g", &self->memory, error)
      || !read_key (config, "pids", "^[1-9]\\d{0,6}$", "20000", &self->pids, error)
      || !dfs_pool_config_get_bool (config, "allowEgress", &self->allow_egress, error))
    return FALSE;
  g_autofree char *program = g_path_get_basename (self->driver.binary);
  self->is_podman = g_str_has_prefix (program, "podman");

  g_autofree char *owner = g_strconcat (config->installation, "/", config->name, NULL);
  self->scope = g_compute_checksum_for_string (G_CHECKSUM_SHA256, owner, -1);
  self->scope[SCOPE_DIGITS] = '\0';
  dfs_docker_choose_engine (self, host);
  provider->capabilities |= DFS_CAN_PAUSE | DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_MOVE_TTL
                            | DFS_CAN_TEMPLATE | DFS_CAN_LIMIT_EGRESS | DFS_CAN_ISOLATE
                            | DFS_CAN_EXPIRE | DFS_CAN_ATTACH;
  provider->check_is_optional = self->image != NULL && self->runtime == NULL;
  provider->opens_ahead = TRUE;
  provider->create_pings = TRUE;
  provider->pause_keeps = "memory";
  provider->snapshot_kind = "disk";
  provider->isolation = self->runtime != NULL
                            ? "A container, kept from the host by the pool's runtime."
                            : "A container, which with the usual runtime shares the host's kernel.";
  return TRUE;
}

static void
docker_finalize (DfsProvider *provider)
{
  dfs_driver_finalize (&DFS_DOCKER (provider)->driver);
  g_free (DFS_DOCKER (provider)->scope);
  g_free (DFS_DOCKER (provider)->context);
}

/* Only Docker lists its runtimes. */
static void
check_runtime (DfsDocker *self, GPtrArray *requirements)
{
  g_autoptr (json_object) runtimes =
      dfs_docker_try_json (self, DFS_DOCKER_WORDS ("info", "--format={{json .Runtimes}}"), NULL);
  /* A name with a dot is a shim of containerd, which needs no entry. */
  if (!json_object_is_type (runtimes, json_type_object) || strchr (self->runtime, '.') != NULL)
    return;
  gboolean met = json_object_object_get_ex (runtimes, self->runtime, NULL);
  g_autofree char *what = g_strconcat ("runtime ", self->runtime, NULL);
  dfs_requirements_add (requirements, what, met, met ? NULL : "the engine does not know it",
                        "Add it to the engine's daemon.json, as 'runsc install' does for gVisor");
}

static void
docker_check (DfsProvider *provider, GPtrArray *requirements)
{
  DfsDocker *self = DFS_DOCKER (provider);
  gboolean has_program = dfs_driver_check (&self->driver, requirements);
  dfs_requirements_add (requirements, "key image", self->image != NULL, self->image,
                        "Set it to an image that has sh, such as debian:12");
  /* Only a configured pool has an image, so no other contacts an engine. */
  if (!has_program || self->image == NULL)
    return;

  g_autoptr (GError) failure = NULL;
  g_autofree char *id = dfs_docker_try (
      self, DFS_DOCKER_WORDS ("image", "inspect", "--format={{.Id}}", "--", self->image), &failure);
  /* An engine that is slow or stopped does not stop a mount, and the first list tells of it. */
  if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN)
      || dfs_error_is (failure, DFS_ERROR_NOT_RUN))
    return;
  if (id == NULL && !dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST))
    {
      dfs_requirements_add (requirements, "engine", FALSE, failure->message,
                            dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED)
                                ? "See that 'docker info' or 'podman info' works for this user"
                                : dfs_error_remedy (failure));
      return;
    }
  g_autofree char *what = g_strconcat ("image ", self->image, NULL);
  g_autofree char *answer = g_strjoin (" in the context ", "it answers", self->context, NULL);
  dfs_requirements_add (requirements, "engine", TRUE, answer, NULL);
  dfs_requirements_add (requirements, what, TRUE,
                        id != NULL ? g_strchomp (id) : "the first sandbox will pull it", NULL);
  if (self->runtime != NULL)
    check_runtime (self, requirements);
}

static gboolean
docker_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  DfsDocker *self = DFS_DOCKER (provider);
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) container = dfs_containers_get (self, id, cancellable, &failure);
  if (container == NULL)
    return dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
  if (!dfs_containers_remove (self, id, cancellable, error))
    return FALSE;
  if (dfs_images_is_ours (self, dfs_docker_get_setting (container, "Image") ?: ""))
    dfs_images_remove_unused (self, dfs_docker_get_label (container, DFS_DOCKER_LABEL_NAME),
                              cancellable, NULL);
  return TRUE;
}

const DfsAdapter dfs_adapter_docker = {
  .name = "docker",
  .keys = DFS_DOCKER_WORDS ("image", "template", "binary", "host", "runtime", "user", "cpus",
                            "memory", "pids", "allowEgress"),
  .size = sizeof (DfsDocker),
  .variables =
      (const char *const[]){ "DOCKER_*", "CONTAINER_*", "CONTAINERS_*", "REGISTRY_AUTH_FILE",
                             "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", NULL },
  .init = docker_init,
  .finalize = docker_finalize,
  .check = docker_check,
  .list = dfs_docker_list,
  .get = dfs_docker_get,
  .create = dfs_docker_create,
  .destroy = docker_destroy,
  .exec = dfs_script_exec,
  .pause = dfs_docker_pause,
  .resume = dfs_docker_resume,
  .set_ttl = dfs_docker_set_ttl,
  .fork = dfs_docker_fork,
  .delete_fork_origin = dfs_docker_delete_fork_origin,
  .snapshot = dfs_docker_snapshot,
  .list_snapshots = dfs_docker_list_snapshots,
  .delete_snapshot = dfs_docker_delete_snapshot,
  .open = dfs_docker_open,
  .open_terminal = dfs_docker_open_terminal,
  .explain = dfs_docker_explain,
  .find_foreign = dfs_docker_find_foreign,
  .list_foreign = dfs_docker_list_foreign,
};
