#include "provider/adapters/docker/context.h"

enum
{
  ASK_SECONDS = 10,
};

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

static void
pin_context (DfsDocker *self, const char *name)
{
  self->context = g_strdup (name);
  if (name != NULL)
    self->driver.envp = g_environ_setenv (self->driver.envp, "DOCKER_CONTEXT", name, TRUE);
}

/* @name: %NULL for the current one. Returns %FALSE if Docker has no such context. */
static gboolean
use_context (DfsDocker *self, const char *name)
{
  DfsDriverCall call = { .words = DFS_DOCKER_WORDS ("context", "inspect", name),
                         .timeout = ASK_SECONDS };
  g_autoptr (GError) failure = NULL;
  g_autofree char *text = dfs_driver_try (&self->driver, &call, NULL, &failure);
  if (dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED))
    return FALSE;
  g_autoptr (json_object) found = text != NULL ? dfs_json_parse (text, strlen (text)) : NULL;
  json_object *context = dfs_json_length (found) > 0 ? json_object_array_get_idx (found, 0) : NULL;
  json_object *endpoints = dfs_json_get (context, "Endpoints", json_type_object);
  const char *host =
      dfs_json_get_string (dfs_json_get (endpoints, "docker", json_type_object), "Host");
  self->driver.parent.distant = is_distant (host);
  pin_context (self, host != NULL ? dfs_json_get_string (context, "Name") : name);
  return TRUE;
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
  if (chosen != NULL || self->is_podman || self->image == NULL)
    return;
  g_autofree char *remembered =
      get_variable (self, "DOCKER_CONTEXT") == NULL ? dup_remembered_context (self) : NULL;
  /* This one always exists, and with no DOCKER_HOST it is the local socket. */
  if (g_strcmp0 (remembered, "default") == 0)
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
