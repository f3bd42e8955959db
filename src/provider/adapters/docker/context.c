#include "provider/adapters/docker/context.h"

/* By variables, since the programs' options differ, and docker may be Podman by another name. */
static void
use_host (DfsDriver *driver, const char *host)
{
  driver->envp = g_environ_setenv (driver->envp, "DOCKER_HOST", host, TRUE);
  driver->envp = g_environ_setenv (driver->envp, "CONTAINER_HOST", host, TRUE);
  driver->envp = g_environ_unsetenv (driver->envp, "DOCKER_CONTEXT");
  driver->envp = g_environ_unsetenv (driver->envp, "CONTAINER_CONNECTION");
}

static const char *
get_variable (DfsDocker *self, const char *name)
{
  const char *value = g_environ_getenv (self->driver.envp, name);
  return value != NULL && *value != '\0' ? value : NULL;
}

static gboolean
is_distant (const char *host)
{
  return host != NULL && !g_str_has_prefix (host, "unix:");
}

static const char *
get_context_variable (DfsDocker *self)
{
  return self->is_podman ? "CONTAINER_CONNECTION" : "DOCKER_CONTEXT";
}

static void
pin_context (DfsDocker *self, const char *name)
{
  self->context = g_strdup (name);
  if (name != NULL)
    self->driver.envp =
        g_environ_setenv (self->driver.envp, get_context_variable (self), name, TRUE);
}

/* @name: %NULL for the current one. Returns %FALSE if Docker has no such context. */
static gboolean
use_context (DfsDocker *self, const char *name)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) found =
      dfs_docker_try_json (self, DFS_DOCKER_WORDS ("context", "inspect", name), &failure);
  if (dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED))
    return FALSE;
  json_object *context = dfs_json_length (found) > 0 ? json_object_array_get_idx (found, 0) : NULL;
  json_object *endpoints = dfs_json_get (context, "Endpoints", json_type_object);
  const char *host =
      dfs_json_get_string (dfs_json_get (endpoints, "docker", json_type_object), "Host");
  self->driver.parent.distant = is_distant (host);
  pin_context (self, host != NULL ? dfs_json_get_string (context, "Name") : name);
  return TRUE;
}

/* @name: %NULL for the default one. Returns: (transfer none) (nullable) */
static json_object *
find_connection (json_object *connections, const char *name)
{
  for (gsize i = 0; i < dfs_json_length (connections); i++)
    {
      json_object *one = json_object_array_get_idx (connections, i);
      if (name != NULL ? g_strcmp0 (dfs_json_get_string (one, "Name"), name) == 0
                       : dfs_json_get_bool (one, "Default"))
        return one;
    }
  return NULL;
}

/* Only a remote Podman uses its default connection, and naming one would make any Podman remote. */
static gboolean
is_remote_podman (DfsDocker *self)
{
  g_autoptr (json_object) version =
      dfs_docker_try_json (self, DFS_DOCKER_WORDS ("version", "--format=json"), NULL);
  return dfs_json_get (version, "Server", json_type_object) != NULL;
}

/* @wanted: (nullable) */
static void
use_connection (DfsDocker *self, const char *wanted)
{
  g_autoptr (json_object) connections = dfs_docker_try_json (
      self, DFS_DOCKER_WORDS ("system", "connection", "list", "--format=json"), NULL);
  json_object *chosen = wanted != NULL ? find_connection (connections, wanted) : NULL;
  json_object *usual = find_connection (connections, NULL);
  if (chosen == NULL && get_variable (self, get_context_variable (self)) == NULL && usual != NULL
      && is_remote_podman (self))
    chosen = usual;
  self->driver.parent.distant = is_distant (dfs_json_get_string (chosen, "URI"));
  pin_context (self, connections != NULL ? dfs_json_get_string (chosen, "Name") : wanted);
}

static char *
dup_remembered_context (DfsDocker *self)
{
  g_autoptr (json_object) note = dfs_notes_read (self->driver.parent.notes, self->scope);
  const char *name = dfs_json_get_string (note, "context");
  return name != NULL && dfs_docker_is_word (name, "._+-") ? g_strdup (name) : NULL;
}

void
dfs_docker_choose_engine (DfsDocker *self, const char *host)
{
  const char *chosen =
      host ?: get_variable (self, self->is_podman ? "CONTAINER_HOST" : "DOCKER_HOST");
  self->driver.parent.distant = is_distant (chosen);
  if (host != NULL)
    use_host (&self->driver, host);
  /* Only a configured pool has an image. */
  if (chosen != NULL || self->image == NULL)
    return;
  g_autofree char *named = g_strdup (get_variable (self, get_context_variable (self)));
  g_autofree char *remembered = named == NULL ? dup_remembered_context (self) : NULL;
  if (self->is_podman)
    use_connection (self, named ?: remembered);
  /* This one always exists, and with no DOCKER_HOST it is the local socket. */
  else if (g_strcmp0 (remembered, "default") == 0)
    pin_context (self, remembered);
  else if (remembered == NULL || !use_context (self, remembered))
    use_context (self, NULL);
}

void
dfs_docker_remember_context (DfsDocker *self)
{
  g_autofree char *remembered = self->context != NULL ? dup_remembered_context (self) : NULL;
  if (g_strcmp0 (remembered, self->context) == 0)
    return;
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "context", self->context);
  dfs_notes_write (self->driver.parent.notes, self->scope, note, NULL);
}
