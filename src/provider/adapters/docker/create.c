#include "provider/adapters/docker/create.h"

#include "base/linked-cancellable.h"
#include "base/wait.h"
#include "provider/adapters/docker/context.h"
#include "provider/adapters/docker/images.h"
#include "provider/adapters/docker/init.sh.h"
#include "provider/adapters/docker/lifetime.h"
#include "provider/adapters/docker/pull.h"
#include "provider/lib/retry.h"

/* Podman has a default of its own, which it leaves out where it cannot set one. */
#define DOCKER_PIDS "8192"

enum
{
  NONCE_DIGITS = 16,
  /* A container that the engine removes at its end is also removed when the engine restarts. */
  LONGEST_DISPOSABLE_TTL = 24 * 3600,
};

/* Adds nothing if @value is %NULL. */
static void
add_option (GStrvBuilder *words, const char *start, const char *value)
{
  if (value == NULL)
    return;
  g_autofree char *word = g_strconcat (start, "=", value, NULL);
  g_strv_builder_add (words, word);
}

/* All but the template are set each time, over those that a snapshot has inherited. */
static void
add_labels (GStrvBuilder *words, DfsDocker *docker, const DfsCreateRequest *request,
            const char *nonce)
{
  const DfsPoolConfig *config = docker->driver.parent.config;
  gint64 expiry = request->ttl != 0 ? dfs_real_time () / G_USEC_PER_SEC + request->ttl : 0;
  g_autofree char *expires = g_strdup_printf ("%" G_GINT64_FORMAT, expiry);
  add_option (words, "--label=" DFS_DOCKER_LABEL_VERSION, DFS_DOCKER_FORMAT);
  add_option (words, "--label=" DFS_DOCKER_LABEL_SCOPE, docker->scope);
  add_option (words, "--label=dly.installation", config->installation);
  add_option (words, "--label=dly.pool", config->name);
  add_option (words, "--label=" DFS_DOCKER_LABEL_NAME, request->name);
  add_option (words, "--label=" DFS_DOCKER_LABEL_NONCE, nonce);
  add_option (words, "--label=" DFS_DOCKER_LABEL_EXPIRES, expires);
}

/* Podman passes on its caller's proxy variables, and Docker those of config.json, with any password
 * in them. A snapshot may hold them too. */
static void
withhold_proxies (GStrvBuilder *words, DfsDocker *docker)
{
  static const char *const names[] = { "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY",
                                       "NO_PROXY" };
  for (gsize i = 0; i < G_N_ELEMENTS (names); i++)
    {
      g_autofree char *upper = g_strconcat (names[i], "=", NULL);
      g_autofree char *lower = g_ascii_strdown (upper, -1);
      add_option (words, "--env", upper);
      add_option (words, "--env", lower);
    }
  add_option (words, "--http-proxy", docker->is_podman ? "false" : NULL);
}

static GStrv
create_command (DfsDocker *docker, const DfsCreateRequest *request, const char *image,
                const char *name, const char *nonce)
{
  g_autoptr (GStrvBuilder) words = g_strv_builder_new ();
  /* init.sh ignores the usual signal, and would hold up the engine's shutdown. */
  g_strv_builder_add_many (words, "create", "--pull=never", "--no-healthcheck", "--entrypoint=sh",
                           "--stop-signal=SIGKILL", NULL);
  add_option (words, "--name", name);
  add_labels (words, docker, request, nonce);
  if (request->from == NULL)
    {
      add_option (words, "--label=" DFS_DOCKER_LABEL_TEMPLATE, image);
      add_option (words, "--env=" DFS_DOCKER_WORKDIR_VARIABLE, DFS_DOCKER_WORKDIR);
    }
  withhold_proxies (words, docker);
  add_option (words, "--network", docker->allow_egress && !request->no_network ? NULL : "none");
  add_option (words, "--runtime", docker->runtime);
  add_option (words, "--user", docker->user);
  add_option (words, "--cpus", docker->cpus);
  add_option (words, "--memory", docker->memory);
  add_option (words, "--memory-swap", docker->memory);
  add_option (words, "--pids-limit", docker->pids ?: docker->is_podman ? NULL : DOCKER_PIDS);
  if (request->throw_away && request->ttl != 0 && request->ttl <= LONGEST_DISPOSABLE_TTL)
    g_strv_builder_add (words, "--rm");

  gint64 life = request->ttl != 0 ? (gint64) request->ttl + DFS_DOCKER_MARGIN_SECONDS + 1 : 0;
  g_autofree char *seconds = g_strdup_printf ("%" G_GINT64_FORMAT, life);
  g_autofree char *file = dfs_docker_expiry_file (nonce);
  g_strv_builder_add_many (words, "--", image, "-c", init_sh, "init", seconds, file, NULL);
  return g_strv_builder_end (words);
}

static gboolean
fail_taken (const char *sandbox, GError **error)
{
  return dfs_fail (error, DFS_ERROR_EXISTS, NULL, "The engine has a sandbox named %s", sandbox);
}

static gboolean
has_nonce (json_object *container, const char *nonce)
{
  return g_strcmp0 (dfs_docker_get_label (container, DFS_DOCKER_LABEL_NONCE), nonce) == 0;
}

/* The engine keeps names unique. The container that has the name may be our own, after a lost
 * reply, or may be in the middle of its removal. Returns: (transfer full): the id */
static char *
claim_name (DfsDocker *docker, const DfsCreateRequest *request, const char *image,
            GCancellable *cancellable, GError **error)
{
  g_autofree char *nonce = dfs_random_id (NONCE_DIGITS);
  g_autofree char *name = dfs_container_name_for (docker, request->name, 0);
  g_auto (GStrv) words = create_command (docker, request, image, name, nonce);
  DfsPoll poll = dfs_poll_begin (docker->driver.parent.retry_timeout);
  do
    {
      g_autoptr (GError) failure = NULL;
      char *id = dfs_docker_make (docker, (const char *const *) words, cancellable, &failure);
      if (id != NULL)
        return id;
      g_autoptr (json_object) holder = NULL;
      gboolean taken = dfs_error_is (failure, DFS_ERROR_EXISTS);
      if (taken)
        {
          g_clear_error (&failure);
          holder = dfs_containers_get (docker, name, cancellable, &failure);
        }
      if (holder != NULL && has_nonce (holder, nonce))
        return g_strdup (dfs_container_get_id (holder));
      if (holder != NULL)
        fail_taken (request->name, &failure);
      if (!taken || !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
    }
  while (dfs_poll_again (&poll, "the engine to free the name", cancellable, error));
  return NULL;
}

/* The engine does not pull as part of the create, since the TTL would run during the download. */
static char *
claim_name_or_pull (DfsDocker *docker, const DfsCreateRequest *request, const char *image,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  char *id = claim_name (docker, request, image, cancellable, &failure);
  if (id != NULL)
    return id;
  if (request->from != NULL || dfs_images_is_ours (docker, image)
      || !dfs_docker_lacks_image (failure))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, request->closing, DFS_FOREVER);
  return dfs_docker_pull (docker, image, dfs_linked_cancellable_get (stop), error)
             ? claim_name (docker, request, image, cancellable, error)
             : NULL;
}

/* An engine only warns when it discards a limit that its machine cannot enforce. */
static gboolean
check_limits (DfsDocker *docker, json_object *container, GError **error)
{
  json_object *host = dfs_json_get (container, "HostConfig", json_type_object);
  const char *key = NULL;
  if (docker->memory != NULL && dfs_json_get_int (host, "Memory", 0) <= 0)
    key = "memory";
  else if (docker->cpus != NULL && dfs_json_get_int (host, "NanoCpus", 0) <= 0
           && dfs_json_get_int (host, "CpuQuota", 0) <= 0)
    key = "cpus";
  else if (docker->pids != NULL && dfs_json_get_int (host, "PidsLimit", 0) <= 0)
    key = "pids";
  return key == NULL
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Give the engine that cgroup controller (a rootless one needs cgroup v2), or "
                      "remove the key",
                      "The engine cannot enforce the pool's %s", key);
}

/* A sandbox whose expiry was moved has been renamed, so the engine allows a duplicate. A throw-away
 * one has a random name, and needs no such search. */
static DfsSandboxInfo *
describe_if_sound (DfsDocker *docker, const DfsCreateRequest *request, const char *id,
                   GCancellable *cancellable, GError **error)
{
  const char *sandbox = request->name;
  g_autofree char *stem = dfs_container_name_for (docker, sandbox, 0);
  g_autofree char *filter = g_strconcat ("--filter=name=", stem, NULL);
  g_autoptr (json_object) found =
      request->throw_away
          ? dfs_docker_inspect (docker, "container", DFS_DOCKER_WORDS (id), cancellable, error)
          : dfs_containers_find (docker, filter, cancellable, error);
  g_autoptr (DfsSandboxInfo) made = NULL;
  for (gsize i = 0; i < dfs_json_length (found); i++)
    {
      json_object *container = json_object_array_get_idx (found, i);
      g_autoptr (DfsSandboxInfo) info = dfs_container_describe (docker, container);
      if (g_str_equal (info->id, id) && !check_limits (docker, container, error))
        {
          dfs_containers_remove (docker, id, NULL, NULL);
          return NULL;
        }
      if (g_str_equal (info->id, id))
        made = g_steal_pointer (&info);
      else if (dfs_container_is_ours (docker, container) && g_str_equal (info->name, sandbox))
        {
          if (dfs_containers_remove (docker, id, NULL, error))
            fail_taken (sandbox, error);
          return NULL;
        }
    }
  if (found != NULL && made == NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, "Give it a longer ttl, if it had one",
              "The new container was gone before it started");
  return g_steal_pointer (&made);
}

/* No snapshot has a volume's files, and removing the container would delete them. */
static gboolean
check_replaceable (DfsDocker *docker, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) container = dfs_containers_get (docker, id, cancellable, &failure);
  if (container == NULL)
    return dfs_error_is (failure, DFS_ERROR_NOT_FOUND) || dfs_propagate (error, &failure);
  json_object *mounts = dfs_json_get (container, "Mounts", json_type_array);
  for (gsize i = 0; i < dfs_json_length (mounts); i++)
    {
      json_object *mount = json_object_array_get_idx (mounts, i);
      if (dfs_container_mount_holds_work (mount))
        return dfs_fail (
            error, DFS_ERROR_UNSUPPORTED,
            "Create a sandbox from the snapshot, and copy the volume's files with cp -a",
            "A restore would delete the volume %s, which no snapshot has",
            dfs_json_get_string (mount, "Destination") ?: "");
    }
  return TRUE;
}

DfsSandboxInfo *
dfs_docker_create (DfsProvider *provider, const DfsCreateRequest *request,
                   GCancellable *cancellable, GError **error)
{
  DfsDocker *docker = DFS_DOCKER (provider);
  const char *image = request->from != NULL ? request->from->id : request->template ?: docker->image;
  if (image == NULL)
    {
      dfs_pool_config_fail (provider->config, "image", error, "Set it to an image that has sh",
                            "it is not set");
      return NULL;
    }
  if (!dfs_docker_check_image_name (image, error)
      || (request->replaces != NULL
          && !check_replaceable (docker, request->replaces, cancellable, error)))
    return NULL;
  dfs_docker_remember_context (docker);
  g_autofree char *id = claim_name_or_pull (docker, request, image, cancellable, error);
  g_autoptr (DfsSandboxInfo) info =
      id != NULL ? describe_if_sound (docker, request, id, cancellable, error) : NULL;
  if (info == NULL)
    return NULL;
  if (request->accepted != NULL)
    request->accepted (id, request->accepted_data);
  gboolean started = request->from != NULL ? dfs_docker_start (docker, id, cancellable, error)
                                           : dfs_docker_start_new (docker, id, cancellable, error);
  return started ? g_steal_pointer (&info) : NULL;
}
