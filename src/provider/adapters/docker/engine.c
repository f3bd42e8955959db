#include "provider/adapters/docker/engine.h"

#define START_ENGINE "Start the engine, or correct the pool's host"
#define GET_IMAGE "Pull or build the image, as with 'docker pull IMAGE'"

enum
{
  TRY_SECONDS = 10,
  CHANGE_SECONDS = 600,
  INSPECTED_AT_ONCE = 100,
  MAX_SHOWN_BYTES = 600,
  MAX_WORD_BYTES = 512,
};

/* The first row whose pattern matches stderr is used. */
static const struct
{
  const char *pattern;
  DfsError code;
  const char *remedy;
} verdicts[] = {
  { "permission denied while trying to connect|connect: permission denied", DFS_ERROR_DENIED,
    "Get access to the engine's socket, as by joining the group docker, or use a rootless engine" },
  { "permission denied \\(publickey|host key verification failed|x509: |tls: ", DFS_ERROR_DENIED,
    "Check the keys or certificates for the pool's host" },
  { "(cannot|unable to|failed to) connect to|dial (unix|tcp)", DFS_ERROR_NOT_RUN, START_ENGINE },
  { "no such container|no container with", DFS_ERROR_NOT_FOUND, NULL },
  { "no such image|image not known|unable to find image|failed to find image",
    DFS_ERROR_INVALID_REQUEST, GET_IMAGE },
  { "name .* is already in use", DFS_ERROR_EXISTS, NULL },
  { "removal of container .* is already in progress", DFS_ERROR_NOT_RUN, NULL },
  { "unknown flag: --runtime", DFS_ERROR_INVALID_REQUEST,
    "Remove the pool's runtime, and set it in the containers.conf of Podman's service" },
  { "unknown (or invalid )?runtime", DFS_ERROR_INVALID_REQUEST,
    "Register the runtime with the engine, or correct the pool's runtime" },
  { "unable to find user|unable to find group", DFS_ERROR_INVALID_REQUEST,
    "Set the pool's user to one that the image has, or to UID:GID" },
  { "range of cpus|minimum memory limit|memory limit.* too low", DFS_ERROR_INVALID_REQUEST,
    "Correct the pool's cpus or memory" },
  { "rootless containers with cgroup V1", DFS_ERROR_UNSUPPORTED,
    "Use cgroup v2 on the engine's machine, or an engine that runs as root" },
  { "executable file .*not found", DFS_ERROR_INVALID_REQUEST, "Use an image that has sh" },
  { "no space left on device", DFS_ERROR_CAPACITY, "Make room on the engine's disk" },
  /* A runtime that fails may mention its own pipes and sockets. */
  { "OCI runtime", DFS_ERROR_SANDBOX_FAILED, NULL },
  { "error during connect|\\bEOF\\b|connection reset|broken pipe|context canceled|^$",
    DFS_ERROR_OUTCOME_UNKNOWN, NULL },
  { "", DFS_ERROR_SANDBOX_FAILED, NULL },
};

/* Warnings, such as that the kernel has no swap limit, say nothing of a failure. */
static char *
without_warnings (const char *stderr_text)
{
  g_auto (GStrv) lines = g_strsplit (stderr_text, "\n", -1);
  GString *rest = g_string_new (NULL);
  for (char **line = lines; *line != NULL; line++)
    if (*g_strstrip (*line) != '\0' && !g_str_has_prefix (*line, "WARN")
        && strstr (*line, "level=warning") == NULL)
      g_string_append_printf (rest, "%s%s", rest->len > 0 ? " " : "", *line);
  g_string_replace (rest, " Is the docker daemon running?", "", 0); /* the remedy says that */
  return g_string_free (rest, FALSE);
}

static void
classify_failure (DfsDriver *driver, const char *stderr_text, GError **error)
{
  g_autofree char *text = without_warnings (stderr_text);
  gsize row = 0;
  while (row + 1 < G_N_ELEMENTS (verdicts)
         && !g_regex_match_simple (verdicts[row].pattern, text, G_REGEX_CASELESS, 0))
    row++;
  g_autofree char *name = g_path_get_basename (driver->binary);
  g_autofree char *shown = g_utf8_make_valid (text, (gssize) MIN (strlen (text), MAX_SHOWN_BYTES));
  dfs_fail (error, verdicts[row].code, verdicts[row].remedy, "%s: %s", name,
            *shown != '\0' ? shown : "it failed and gave no reason");
}

const DfsProgram dfs_docker_program = {
  .names = DFS_DOCKER_WORDS ("docker", "podman"),
  .remedy = "Install Docker or Podman, or set the pool's binary to its path",
  .classify_failure = classify_failure,
};

gboolean
dfs_docker_lacks_image (const GError *failure)
{
  return g_str_equal (dfs_error_remedy (failure), GET_IMAGE);
}

char *
dfs_docker_ask (DfsDocker *self, const char *const *words, GCancellable *cancellable,
                GError **error)
{
  DfsDriverCall call = { .words = words, .repeatable = TRUE };
  return dfs_driver_run (&self->driver, &call, cancellable, error);
}

char *
dfs_docker_make (DfsDocker *self, const char *const *words, GCancellable *cancellable,
                 GError **error)
{
  DfsDriverCall call = { .words = words, .timeout = CHANGE_SECONDS, .repeatable = TRUE };
  char *output = dfs_driver_run (&self->driver, &call, cancellable, error);
  return output != NULL ? g_strchomp (output) : NULL;
}

char *
dfs_docker_try (DfsDocker *self, const char *const *words, GError **error)
{
  DfsDriverCall call = { .words = words, .timeout = TRY_SECONDS };
  return dfs_driver_try (&self->driver, &call, NULL, error);
}

json_object *
dfs_docker_try_json (DfsDocker *self, const char *const *words, GError **error)
{
  g_autofree char *text = dfs_docker_try (self, words, error);
  return text != NULL ? dfs_json_parse (text, strlen (text)) : NULL;
}

gboolean
dfs_docker_do (DfsDocker *self, const char *const *words, GCancellable *cancellable, GError **error)
{
  g_autofree char *output = dfs_docker_make (self, words, cancellable, error);
  return output != NULL;
}

/* One missing name fails the whole call, so this then repeats it for each half of the names. */
static gboolean
inspect_some (DfsDocker *self, const char *kind, const char *const *names, gsize count,
              json_object *found, GCancellable *cancellable, GError **error)
{
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, kind, "inspect", "--", NULL);
  for (gsize i = 0; i < count; i++)
    g_strv_builder_add (builder, names[i]);
  g_auto (GStrv) words = g_strv_builder_end (builder);
  g_autoptr (GError) failure = NULL;
  g_autofree char *text = dfs_docker_ask (self, (const char *const *) words, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
      || dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST))
    return count == 1
           || (inspect_some (self, kind, names, count / 2, found, cancellable, error)
               && inspect_some (self, kind, names + count / 2, count - count / 2, found,
                                cancellable, error));
  if (text == NULL)
    return dfs_propagate (error, &failure);

  g_autoptr (json_object) items = dfs_json_parse (text, strlen (text));
  gboolean sound = dfs_json_length (items) > 0;
  for (gsize i = 0; sound && i < dfs_json_length (items); i++)
    {
      json_object *item = json_object_array_get_idx (items, i);
      sound = dfs_docker_is_word (dfs_json_get_string (item, "Id") ?: "", ":");
      json_object_array_add (found, json_object_get (item));
    }
  return sound
         || dfs_fail (error, DFS_ERROR_PROTOCOL, "Set the pool's binary to docker or podman",
                      "'%s %s inspect' did not print a list of them", self->driver.binary, kind);
}

json_object *
dfs_docker_inspect (DfsDocker *self, const char *kind, const char *const *names,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) found = json_object_new_array ();
  gsize count = g_strv_length ((char **) names);
  for (gsize done = 0; done < count; done += INSPECTED_AT_ONCE)
    if (!inspect_some (self, kind, names + done, MIN (count - done, INSPECTED_AT_ONCE), found,
                       cancellable, error))
      return NULL;
  return g_steal_pointer (&found);
}

static const char *
null_if_empty (const char *text)
{
  return text != NULL && *text != '\0' ? text : NULL;
}

const char *
dfs_docker_get_setting (json_object *item, const char *key)
{
  return null_if_empty (dfs_json_get_string (dfs_json_get (item, "Config", json_type_object), key));
}

const char *
dfs_docker_get_label (json_object *item, const char *key)
{
  json_object *config = dfs_json_get (item, "Config", json_type_object);
  return null_if_empty (
      dfs_json_get_string (dfs_json_get (config, "Labels", json_type_object), key));
}

char *
dfs_docker_dup_filter (DfsDocker *self)
{
  return g_strconcat ("--filter=label=" DFS_DOCKER_LABEL_SCOPE "=", self->scope, NULL);
}

gboolean
dfs_docker_is_word (const char *text, const char *others)
{
  for (const char *at = text; *at != '\0'; at++)
    if (!g_ascii_isalnum (*at) && strchr (others, *at) == NULL)
      return FALSE;
  return g_ascii_isalnum (*text) && strlen (text) <= MAX_WORD_BYTES;
}

gboolean
dfs_docker_check_image_name (const char *name, GError **error)
{
  return dfs_docker_is_word (name, "._-/:@")
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give a name such as debian:12",
                      "'%.100s' is not the name of an image", name);
}
