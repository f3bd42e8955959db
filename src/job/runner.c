/* The runner, and its requests to signal and end jobs. */
#include <errno.h>
#include <signal.h>

#include "base/config/variables.h"
#include "gate/shared-quota.h"
#include "job/private.h"
#include "shell/write/upload.h"

#include "job/control.sh.h"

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
  return self;
}

void
dfs_runner_free (DfsRunner *self)
{
  dfs_remote_unref (self->remote);
  g_free (self);
}

char *
dfs_runner_dup_tag (DfsRunner *self)
{
  g_autofree char *sandbox = dfs_gate_dup_id (dfs_remote_get_gate (self->remote));
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, sandbox, -1);
  return g_strndup (hash, TAG_DIGITS);
}

char *
dfs_runner_tag_name (DfsRunner *self, char prefix, const char *rest)
{
  g_autofree char *tag = dfs_runner_dup_tag (self);
  return g_strdup_printf ("%c.%s.%s", prefix, tag, rest);
}

char *
dfs_runner_spool_name (DfsRunner *self, DfsJobKind kind, const char *id)
{
  return dfs_runner_tag_name (self, dfs_job_kind_get_traits (kind)->prefix, id);
}

gboolean
dfs_runner_has_streams (DfsRunner *self)
{
  return dfs_remote_get_transport (self->remote)->kind->open != NULL;
}

gboolean
dfs_runner_take_quota (DfsRunner *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  return !job->traits->carries_traffic
         || dfs_shared_quota_take (self->provider, cancellable, error);
}

char *
dfs_runner_call (DfsRunner *self, const char *script, GBytes *data, const char *code,
                 GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return NULL;
  DfsRetry retry = dfs_retry_begin_command (self->provider);
  do
    {
      g_autoptr (GString) body = g_string_new (NULL);
      if (data != NULL
          && !dfs_runner_append_upload (self, probe, body, data,
                                        dfs_remote_body_room (self->remote, script), cancellable,
                                        error))
        return NULL;
      g_string_append (body, code);
      DfsCall call = {
        .script = script, .body = body->str, .max_size = MAX_CONTROL_REPLY, .delivery.retry = &retry
      };
      g_autoptr (GBytes) reply = dfs_remote_call (self->remote, probe, &call, cancellable, error);
      if (reply == NULL)
        return NULL;
      g_autofree char *word = g_strchomp (g_strdup (g_bytes_get_data (reply, NULL) ?: ""));
      if (!g_str_equal (word, "damaged"))
        return g_steal_pointer (&word);
    }
  while (dfs_retry_after_bad_reply (&retry, DFS_DAMAGED_UPLOAD, cancellable, error));
  return NULL;
}

GBytes *
dfs_runner_control (DfsRunner *self, const char *body, DfsCall call, GCancellable *cancellable,
                    GError **error)
{
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe_as (self->remote, call.delivery.mode, cancellable, error);
  call.script = call.script ?: control_sh;
  call.body = body;
  call.max_size = call.max_size ?: MAX_CONTROL_REPLY;
  return probe != NULL ? dfs_remote_call (self->remote, probe, &call, cancellable, error) : NULL;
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
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Use a template with coreutils or BusyBox",
                     "The sandbox lacks the program mkfifo");
  return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's script answered \"%.100s\"", word);
}

gboolean
dfs_job_fail_refused (DfsJob *self, DfsProbe *probe, const char *word, GError **error)
{
  if (g_str_equal (word, "nocwd"))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Make the directory, or give another",
                     "Cannot enter '%s' in the sandbox", self->spec.cwd ?: probe->root);
  if (g_str_equal (word, "taken"))
    return dfs_fail (error, DFS_ERROR_EXISTS,
                     "Choose another name, or remove that job with {rm-job}",
                     "There is a job named %s already", self->spec.name ?: "so");
  return dfs_runner_fail (word, error);
}

char *
dfs_runner_write_setup (DfsRunner *self, DfsJob *job)
{
  GString *setup = g_string_new (NULL);
  dfs_append_exports (setup, self->provider->config->env);
  g_string_append (setup, "dfs_stored_variables\n");
  dfs_append_exports (setup, job->spec.env);
  return g_string_free (setup, FALSE);
}

gboolean
dfs_job_id_is_valid (const char *text)
{
  return strlen (text) == DFS_JOB_ID_DIGITS
         && strspn (text, "0123456789abcdef") == DFS_JOB_ID_DIGITS;
}

gboolean
dfs_runner_abort (DfsRunner *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  g_autofree char *spool = dfs_runner_spool_name (self, job->spec.kind, job->id);
  /* A tied job on a stream has no spool. */
  g_autofree char *body =
      job->traits->tied && dfs_runner_has_streams (self)
          ? g_strconcat ("dfs_job_untie ", job->id, NULL)
          : g_strdup_printf ("dfs_job_spend %s; dfs_job_discard %s", spool, spool);
  g_autoptr (GBytes) reply = dfs_runner_control (self, body, DFS_KILL_CALL, cancellable, error);
  return reply != NULL;
}

gboolean
dfs_runner_signal (DfsRunner *self, const char *which, int number, GCancellable *cancellable,
                   GError **error)
{
  static const char *const names[NSIG] = {
    [0] = "END",        [SIGHUP] = "HUP",   [SIGINT] = "INT",
    [SIGQUIT] = "QUIT", [SIGKILL] = "KILL", [SIGTERM] = "TERM",
  };
  if (number < 0 || number >= NSIG || names[number] == NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Use INT, TERM, HUP, QUIT or KILL",
                     "Signal %d cannot be sent to a job", number);
  /* A spool's name needs the sandbox's id, which is known once a probe has succeeded. */
  g_autoptr (DfsProbe) probe = dfs_remote_probe (self->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autofree char *tag = dfs_runner_dup_tag (self);
  g_autofree char *id = dfs_random_id (DFS_JOB_ID_DIGITS);
  g_autofree char *body = g_strjoin (" ", "dfs_job_signal", names[number], tag, which, id, NULL);
  g_autoptr (GBytes) reply = NULL;
  if (dfs_name_is_valid (which)
      && (reply = dfs_runner_control (self, body, DFS_KILL_CALL, cancellable, error)) == NULL)
    return FALSE;
  const char *word = reply != NULL ? g_bytes_get_data (reply, NULL) ?: "" : "gone\n";
  if (g_str_equal (word, "gone\n"))
    return dfs_fail (error, DFS_ERROR_NOT_FOUND,
                     "Take a name from {jobs}, or an id from the jobs in {info}",
                     "There is no job '%.100s'", which);
  return g_str_equal (word, "ok\n") || dfs_runner_fail (word, error);
}
