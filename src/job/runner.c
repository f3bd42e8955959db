/* The runner, and its requests to list and kill jobs and to store variables. */
#include <errno.h>

#include "base/config/variables.h"
#include "job/list.h"
#include "job/private.h"
#include "shell/write/upload.h"

#include "job/control.sh.h"
#include "job/signal.sh.h"
#include "job/spool.sh.h"

enum
{
  MAX_CONTROL_REPLY = 1 << 20,
  TAG_DIGITS = 8,
  BODY_MARGIN = 512, /* for the calls that follow an upload's text */
};

DfsRunner *
dfs_runner_new (DfsRemote *remote)
{
  DfsRunner *self = g_new0 (DfsRunner, 1);
  self->remote = dfs_remote_ref (remote);
  self->provider = dfs_gate_get_provider (dfs_remote_get_gate (remote));
  const DfsProvider *provider = self->provider;
  g_autofree char *key =
      g_strconcat ("ports of ", provider->quota_key ?: provider->config->name, NULL);
  self->port_limiter =
      dfs_limiter_get (key, (provider->requests_per_minute + 1) / 2, DFS_QUOTA_WINDOW);
  self->garbage = g_string_new (NULL);
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_runner_free (DfsRunner *self)
{
  dfs_remote_unref (self->remote);
  dfs_limiter_unref (self->port_limiter);
  g_string_free (self->garbage, TRUE);
  g_mutex_clear (&self->lock);
  g_free (self);
}

char *
dfs_runner_dup_tag (DfsRunner *self)
{
  g_autofree char *sandbox = dfs_gate_dup_id (dfs_remote_get_gate (self->remote));
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, sandbox, -1);
  return g_strndup (hash, TAG_DIGITS);
}

static char *
tagged_name (DfsRunner *self, char prefix, const char *rest)
{
  g_autofree char *tag = dfs_runner_dup_tag (self);
  return g_strdup_printf ("%c.%s.%s", prefix, tag, rest);
}

char *
dfs_runner_spool_name (DfsRunner *self, DfsJobKind kind, const char *id)
{
  static const char prefixes[] = { [DFS_JOB_EXEC] = 'j',
                                   [DFS_JOB_STARTED] = 'k',
                                   [DFS_JOB_SHELL] = 'k',
                                   [DFS_JOB_TERMINAL] = 't',
                                   [DFS_JOB_CONNECTION] = 't' };
  return tagged_name (self, prefixes[kind], id);
}

char *
dfs_runner_link_name (DfsRunner *self, const char *name)
{
  return tagged_name (self, 'n', name);
}

gboolean
dfs_runner_has_streams (DfsRunner *self)
{
  return dfs_remote_get_transport (self->remote)->kind->open != NULL;
}

gboolean
dfs_runner_take_quota (DfsRunner *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  return job->kind != DFS_JOB_CONNECTION
         || dfs_limiter_acquire (self->port_limiter, DFS_PRIORITY_INTERACTIVE, job, cancellable,
                                 error);
}

static char *
dup_control_script (void)
{
  return g_strconcat (spool_sh, signal_sh, control_sh, NULL);
}

char *
dfs_runner_ask_with_upload (DfsRunner *self, DfsProbe *probe, const char *script,
                            const char *before, GBytes *data, const char *after,
                            GCancellable *cancellable, GError **error)
{
  DfsRetry retry = dfs_retry_begin_command (self->provider);
  do
    {
      g_autoptr (GString) body = g_string_new (before);
      if (data != NULL
          && !dfs_runner_append_upload (self, probe, body, data,
                                        dfs_remote_body_room (self->remote, script), cancellable,
                                        error))
        return NULL;
      g_string_append (body, after);
      DfsCall call = {
        .script = script, .body = body->str, .max_size = MAX_CONTROL_REPLY, .delivery.retry = &retry
      };
      g_autoptr (GBytes) reply = dfs_remote_call (self->remote, probe, &call, cancellable, error);
      if (reply == NULL)
        return NULL;
      gsize size;
      const char *text = g_bytes_get_data (reply, &size);
      g_autofree char *word = g_strchomp (g_strndup (size > 0 ? text : "", size));
      if (!g_str_equal (word, "damaged"))
        return g_steal_pointer (&word);
    }
  while (dfs_retry_after_bad_reply (&retry, DFS_DAMAGED_UPLOAD, cancellable, error));
  return NULL;
}

char *
dfs_runner_call (DfsRunner *self, DfsProbe *probe, const char *script, const char *body,
                 GCancellable *cancellable, GError **error)
{
  return dfs_runner_ask_with_upload (self, probe, script, body, NULL, "", cancellable, error);
}

char *
dfs_runner_control (DfsRunner *self, DfsProbe *probe, const char *body, GCancellable *cancellable,
                    GError **error)
{
  g_autofree char *script = dup_control_script ();
  return dfs_runner_call (self, probe, script, body, cancellable, error);
}

gboolean
dfs_runner_append_upload (DfsRunner *self, DfsProbe *probe, GString *body, GBytes *data, gsize room,
                          GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsUpload) upload = dfs_upload_new (self->remote, probe, cancellable);
  gsize size;
  const char *bytes = g_bytes_get_data (data, &size);
  if (size > 0 && !dfs_upload_write (upload, bytes, size, error))
    return FALSE;
  g_autofree char *text =
      dfs_upload_finish (upload, room - MIN (room, body->len + BODY_MARGIN), error);
  if (text == NULL)
    return FALSE;
  g_string_append_printf (body, "%s\n", text);
  return TRUE;
}

gboolean
dfs_runner_fail (const char *word, GError **error)
{
  if (g_str_equal (word, "full"))
    return dfs_fail_errno (error, ENOSPC, "The sandbox cannot store a command's input");
  if (g_str_equal (word, "newer"))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Upgrade differentlyfs",
                     "The sandbox's ~/.differently~env is in a newer format");
  if (g_str_equal (word, "nofifo"))
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                     "Use a template with GNU coreutils, or with BusyBox",
                     "The sandbox lacks the program mkfifo");
  return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's script answered \"%.100s\"", word);
}

gboolean
dfs_job_fail_refused (DfsJob *self, DfsProbe *probe, const char *word, GError **error)
{
  if (g_str_equal (word, "nocwd"))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Make the directory, or give another",
                     "Cannot enter '%s' in the sandbox", self->cwd ?: probe->root);
  if (g_str_equal (word, "taken"))
    return dfs_fail (error, DFS_ERROR_EXISTS,
                     "Choose another name, or remove that job with {rm-job}",
                     "There is a job named %s already", self->name ?: "so");
  return dfs_runner_fail (word, error);
}

void
dfs_append_assignment (GString *text, const char *name, const char *value)
{
  g_autofree char *quoted = g_shell_quote (value);
  g_string_append_printf (text, "%s=%s\n", name, quoted);
}

char *
dfs_runner_write_setup (DfsRunner *self, DfsJob *job)
{
  GString *setup = g_string_new (NULL);
  dfs_append_exports (setup, self->provider->config->env);
  g_string_append (setup, "dfs_stored_variables\n");
  dfs_append_exports (setup, job->env);
  return g_string_free (setup, FALSE);
}

gboolean
dfs_runner_store_variables (DfsRunner *self, GHashTable *env, GCancellable *cancellable,
                            GError **error)
{
  g_autoptr (GString) exports = g_string_new (NULL);
  dfs_append_exports (exports, env);
  g_autoptr (GBytes) data = g_bytes_new (exports->str, exports->len);
  return dfs_runner_store_exports (self, data, cancellable, error);
}

gboolean
dfs_runner_store_exports (DfsRunner *self, GBytes *exports, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autofree char *script = dup_control_script ();
  g_autofree char *word = dfs_runner_ask_with_upload (
      self, probe, script, DFS_VARIABLES_FILE, exports, "dfs_store_variables", cancellable, error);
  if (word == NULL)
    return FALSE;
  if (g_str_equal (word, "full"))
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                     "Use a template whose home directory is writable, or the pool's env keys",
                     "Cannot keep variables in the sandbox's home directory");
  return g_str_equal (word, "ok") || dfs_runner_fail (word, error);
}

/* Runs @code with the spool's name as $1. */
static char *
control_spool (DfsRunner *self, DfsJobKind kind, const char *id, const char *code,
               GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return NULL;
  g_autofree char *name = dfs_runner_spool_name (self, kind, id);
  g_autofree char *body = g_strdup_printf ("set -- %s\n%s", name, code);
  return dfs_runner_control (self, probe, body, cancellable, error);
}

gboolean
dfs_runner_abort (DfsRunner *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  /* A tied job on a stream has no spool. Its processes are found by $DIFFERENTLY_JOB. */
  const char *code = dfs_job_is_tied (job) && dfs_runner_has_streams (self)
                         ? "dfs_job_signal TERM '' ${1##*.}"
                         : "true >\"$dfs_session/$1\"; dfs_job_kill $1; dfs_job_remove $1";
  g_autofree char *word = control_spool (self, job->kind, job->id, code, cancellable, error);
  return word != NULL;
}

gboolean
dfs_runner_kill (DfsRunner *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autofree char *word =
      dfs_job_id_is_valid (id)
          ? control_spool (self, DFS_JOB_EXEC, id, "dfs_job_kill $1", cancellable, error)
          : g_strdup ("gone");
  if (word == NULL)
    return FALSE;
  if (g_str_equal (word, "gone"))
    return dfs_fail (error, DFS_ERROR_NOT_FOUND,
                     "Take a name from {jobs}, or an id from the jobs in {info}",
                     "There is no job '%.100s'", id);
  return g_str_equal (word, "ok") || dfs_runner_fail (word, error);
}

GPtrArray *
dfs_runner_list (DfsRunner *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe_as (self->remote, DFS_DELIVERY_PASSIVE, cancellable, error);
  if (probe == NULL)
    return NULL;
  g_autofree char *script = dup_control_script ();
  g_autofree char *prefix = dfs_runner_spool_name (self, DFS_JOB_EXEC, "");
  g_autofree char *body = g_strconcat ("dfs_job_list ", prefix, NULL);
  DfsCall call = { .script = script,
                   .body = body,
                   .max_size = MAX_CONTROL_REPLY,
                   .delivery.mode = DFS_DELIVERY_PASSIVE };
  g_autoptr (GBytes) reply = dfs_remote_call (self->remote, probe, &call, cancellable, error);
  return reply != NULL ? dfs_job_list_parse (g_bytes_get_data (reply, NULL) ?: "") : NULL;
}
