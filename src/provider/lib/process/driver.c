#include "provider/lib/process/driver.h"

#include "base/wait.h"
#include "provider/lib/process/child.h"
#include "provider/lib/retry.h"

#include <errno.h>
#include <sys/wait.h>

enum
{
  MESSAGE_BYTES = 8 << 20,
  MAX_OUTPUT_BYTES = 64 << 20,
  COMMAND_SECONDS = 3600,
  LEAST_CALL_SECONDS = 10,
  EXIT_SECONDS = 5,
};

static char *
choose_binary (const DfsPoolConfig *config, const DfsProgram *program)
{
  const char *given = dfs_pool_config_get (config, "binary");
  if (given != NULL)
    return strchr (given, '/') != NULL ? dfs_pool_config_dup_path (config, "binary")
                                       : g_find_program_in_path (given) ?: g_strdup (given);
  for (const char *const *name = program->names; *name != NULL; name++)
    {
      char *found = g_find_program_in_path (*name);
      if (found != NULL)
        return found;
    }
  return g_strdup (program->names[0]);
}

void
dfs_driver_init (DfsDriver *self, const DfsProgram *program)
{
  self->program = program;
  self->binary = choose_binary (self->parent.config, program);
  self->options = g_ptr_array_new_with_free_func (g_free);
  self->envp = g_get_environ ();
  self->parent.capabilities = DFS_CAN_STREAM;
  self->parent.command_bytes = MESSAGE_BYTES;
  self->parent.reply_bytes = MESSAGE_BYTES;
  self->parent.command_seconds = COMMAND_SECONDS;
}

void
dfs_driver_finalize (DfsDriver *self)
{
  g_free (self->binary);
  g_clear_pointer (&self->options, g_ptr_array_unref);
  g_strfreev (self->envp);
}

void
dfs_driver_add_option (DfsDriver *self, const char *format, ...)
{
  va_list arguments;
  va_start (arguments, format);
  g_ptr_array_add (self->options, g_strdup_vprintf (format, arguments));
  va_end (arguments);
}

/* Looked for each time, so that installing the program needs no new mount. */
static char *
find_binary (DfsDriver *self, GError **error)
{
  char *path = g_find_program_in_path (self->binary);
  if (path == NULL)
    dfs_fail (error, DFS_ERROR_CONFIG, self->program->remedy, "There is no program %s",
              self->binary);
  return path;
}

gboolean
dfs_driver_check (DfsDriver *self, GPtrArray *requirements)
{
  g_autoptr (GError) failure = NULL;
  g_autofree char *path = find_binary (self, &failure);
  g_autofree char *name = g_path_get_basename (self->binary);
  g_autofree char *what = g_strconcat ("program ", name, NULL);
  dfs_requirements_add (requirements, what, path != NULL, path ?: failure->message,
                        self->program->remedy);
  return path != NULL;
}

static GStrv
command_line (DfsDriver *self, const char *const *words, GError **error)
{
  g_autofree char *path = find_binary (self, error);
  if (path == NULL)
    return NULL;
  g_autoptr (GStrvBuilder) line = g_strv_builder_new ();
  g_strv_builder_add (line, path);
  for (guint i = 0; i < self->options->len; i++)
    g_strv_builder_add (line, self->options->pdata[i]);
  g_strv_builder_addv (line, (const char **) words);
  return g_strv_builder_end (line);
}

char *
dfs_driver_try (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                GError **error)
{
  g_auto (GStrv) argv = command_line (self, call->words, error);
  if (argv == NULL)
    return NULL;
  guint usual = MAX (self->parent.retry_timeout / G_USEC_PER_SEC, LEAST_CALL_SECONDS);
  DfsSpawn spawn = { .argv = (const char *const *) argv,
                     .envp = (const char *const *) self->envp,
                     .input = call->input,
                     .timeout = call->timeout ?: usual,
                     .max_output = MAX_OUTPUT_BYTES };
  g_autoptr (DfsChild) child = dfs_child_spawn (&spawn, error);
  if (child == NULL)
    return NULL;
  self->parent.stats.requests++;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) output = dfs_child_wait (child, NULL, cancellable, &failure);
  if (output != NULL && dfs_child_succeeded (child))
    return g_strndup (g_bytes_get_data (output, NULL) ?: "", g_bytes_get_size (output));

  dfs_child_kill (child);
  g_autofree char *stderr_text = g_utf8_make_valid (dfs_child_get_stderr (child), -1);
  if (output != NULL)
    self->program->classify_failure (self, stderr_text, error);
  else if (dfs_error_is_cancelled (failure))
    dfs_propagate (error, &failure);
  else
    dfs_fail (error,
              dfs_error_is (failure, DFS_ERROR_TIMED_OUT) ? DFS_ERROR_OUTCOME_UNKNOWN
                                                          : DFS_ERROR_PROTOCOL,
              NULL, "%s: %s", self->binary, failure->message);
  return NULL;
}

char *
dfs_driver_run (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                GError **error)
{
  DfsRetry retry = dfs_retry_begin (&self->parent, call->repeatable);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      char *output = dfs_driver_try (self, call, cancellable, &failure);
      if (output != NULL || !dfs_retry_again (&retry, failure, cancellable, error))
        return output;
    }
}

gboolean
dfs_driver_show (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                 GError **error)
{
  g_auto (GStrv) argv = command_line (self, call->words, error);
  if (argv == NULL)
    return FALSE;
  DfsSpawn spawn = { .argv = (const char *const *) argv, .envp = (const char *const *) self->envp };
  GPid pid;
  g_auto (DfsFd) ended =
      dfs_spawn_process (&spawn, (int[]){ -1, STDERR_FILENO, STDERR_FILENO }, &pid);
  if (ended < 0)
    {
      dfs_spawn_fail (&spawn, errno, error);
      return FALSE;
    }
  self->parent.stats.requests++;
  GPollFD fds[] = { { ended, G_IO_IN, 0 }, { g_cancellable_get_fd (cancellable), G_IO_IN, 0 } };
  TEMP_FAILURE_RETRY (g_poll (fds, G_N_ELEMENTS (fds), (int) call->timeout * 1000));
  g_cancellable_release_fd (cancellable);
  if (fds[0].revents == 0)
    kill (-pid, SIGKILL);
  int status = -1;
  TEMP_FAILURE_RETRY (waitpid (pid, &status, 0));
  if (g_cancellable_set_error_if_cancelled (cancellable, error))
    return FALSE;
  return status == 0
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "%s %s", self->binary,
                      fds[0].revents == 0 ? "took too long" : "failed, and has printed why");
}

DfsPipes *
dfs_driver_open (DfsDriver *self, const char *const *words, gboolean terminal, GError **error)
{
  g_auto (GStrv) argv = command_line (self, words, error);
  if (argv == NULL)
    return NULL;
  DfsSpawn spawn = { .argv = (const char *const *) argv,
                     .envp = (const char *const *) self->envp,
                     .terminal = terminal,
                     .timeout = EXIT_SECONDS };
  return dfs_pipes_spawn (&spawn, error);
}
