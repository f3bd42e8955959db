#include "shell/remote.h"

#include "base/single-flight.h"
#include "shell/probe.h"
#include "shell/transport/one-shot.h"
#include "shell/transport/stream.h"

#include "shell/probe.sh.h"

enum
{
  MARK_DIGITS = 16,
  MAX_PROBE_BYTES = 65536,
};

struct DfsRemote
{
  DfsGate *gate;
  DfsProvider *provider;
  DfsTransport *transport;
  char *root;
  gboolean shares_probes;

  GMutex lock; /* guards the rest */
  DfsProbe *probe;
  gboolean probe_expired;
  gboolean may_not_recall;
  DfsProbe *recalled; /* nullable: from the record, until it has expired */
  DfsSingleFlight probing;
};

DfsRemote *
dfs_remote_new (DfsGate *gate, const char *root)
{
  DfsRemote *self = g_atomic_rc_box_new0 (DfsRemote);
  self->gate = dfs_gate_ref (gate);
  self->provider = dfs_gate_get_provider (gate);
  self->transport = (self->provider->capabilities & DFS_CAN_STREAM) != 0
                        ? dfs_stream_transport_new (gate)
                        : dfs_one_shot_transport_new (gate);
  self->root = g_strdup (root ?: self->provider->config->root ?: ".");
  g_mutex_init (&self->lock);
  dfs_single_flight_init (&self->probing, &self->lock);
  return self;
}

DfsRemote *
dfs_remote_ref (DfsRemote *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
remote_clear (gpointer data)
{
  DfsRemote *self = data;
  dfs_transport_free (self->transport);
  dfs_gate_unref (self->gate);
  g_free (self->root);
  g_clear_pointer (&self->probe, dfs_probe_unref);
  g_clear_pointer (&self->recalled, dfs_probe_unref);
  g_mutex_clear (&self->lock);
  dfs_single_flight_clear (&self->probing);
}

void
dfs_remote_unref (DfsRemote *self)
{
  g_atomic_rc_box_release_full (self, remote_clear);
}

DfsGate *
dfs_remote_get_gate (DfsRemote *self)
{
  return self->gate;
}

DfsTransport *
dfs_remote_get_transport (DfsRemote *self)
{
  return self->transport;
}

gsize
dfs_remote_reply_room (DfsRemote *self)
{
  return self->transport->kind->reply_room (self->transport);
}

gsize
dfs_remote_body_room (DfsRemote *self, const char *script)
{
  return self->transport->kind->body_room (self->transport, script);
}

DfsCompression
dfs_remote_get_compression (DfsRemote *self, DfsProbe *probe)
{
  if (!self->provider->distant)
    return DFS_COMPRESSION_NONE;
  return (probe->tools & DFS_TOOL_ZSTD) != 0   ? DFS_COMPRESSION_ZSTD
         : (probe->tools & DFS_TOOL_GZIP) != 0 ? DFS_COMPRESSION_GZIP
                                               : DFS_COMPRESSION_NONE;
}

void
dfs_remote_remove_later (DfsRemote *self, const char *prefix)
{
  dfs_transport_remove_later (self->transport, prefix);
}

static GBytes *
attempt_call (DfsRemote *self, DfsProbe *probe, DfsCall *call, DfsRetry *retry,
              GCancellable *cancellable, GError **error)
{
  g_autofree char *mark = dfs_random_id (MARK_DIGITS);
  /* The quotes keep the script from matching itself if a provider passes it in a variable. */
  g_autofree char *liveness_script = g_strdup_printf (
      "case $(cat /proc/[0-9]*/environ 2>/dev/null) in *DFS_CALL='%s'*) echo " DFS_STILL_RUNNING
      "; esac",
      mark);
  DfsCompression compression = call->compress && probe != NULL
                                   ? dfs_remote_get_compression (self, probe)
                                   : DFS_COMPRESSION_NONE;
  DfsAttempt attempt = { probe, call, mark, compression, cancellable };
  DfsRetry *given = call->delivery.retry;
  call->delivery.retry = retry;
  call->delivery.liveness_script = liveness_script;
  GBytes *reply = self->transport->kind->call (self->transport, &attempt, error);
  call->delivery.liveness_script = NULL;
  call->delivery.retry = given;
  return reply;
}

GBytes *
dfs_remote_call (DfsRemote *self, DfsProbe *probe, DfsCall *call, GCancellable *cancellable,
                 GError **error)
{
  DfsRetry own_retry = dfs_retry_begin_command (self->provider);
  DfsRetry *retry = call->delivery.retry ?: &own_retry;
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      GBytes *reply = attempt_call (self, probe, call, retry, cancellable, &failure);
      if (reply != NULL)
        return reply;

      gboolean damaged = dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN)
                         || dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG);
      call->delivery.uncertain |= damaged || dfs_error_is (failure, DFS_ERROR_TIMED_OUT);
      if (failure == NULL || !damaged)
        dfs_propagate (error, &failure);
      else if (call->delivery.priority == DFS_PRIORITY_PREFETCH)
        dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "%s", failure->message);
      else if (dfs_retry_after_bad_reply (retry, failure->message, cancellable, error))
        continue;
      return NULL;
    }
}

void
dfs_remote_collect_garbage (DfsRemote *self, GCancellable *cancellable)
{
  g_autoptr (DfsProbe) probe = dfs_remote_peek_probe (self);
  while (probe != NULL && dfs_transport_has_garbage (self->transport))
    {
      DfsCall call = { .body = "",
                       .max_size = MAX_PROBE_BYTES,
                       .delivery.mode = DFS_DELIVERY_PASSIVE };
      g_autoptr (GBytes) reply = dfs_remote_call (self, probe, &call, cancellable, NULL);
      if (reply == NULL)
        return;
    }
}

void
dfs_remote_append_probe_arguments (DfsRemote *self, GString *body, const char *session)
{
  dfs_shell_append (body, self->root);
  dfs_shell_append (body, session);
  g_string_append (body, self->provider->distant ? " distant\n" : "\n");
}

static DfsProbe *
send_probe (DfsRemote *self, const char *session, DfsDeliveryMode mode, GCancellable *cancellable,
            GError **error)
{
  g_autoptr (GString) body = g_string_new ("dfs_probe");
  dfs_remote_append_probe_arguments (self, body, session);
  DfsCall call = {
    .script = probe_sh, .body = body->str, .max_size = MAX_PROBE_BYTES, .delivery.mode = mode
  };
  g_autoptr (GBytes) reply = dfs_remote_call (self, NULL, &call, cancellable, error);
  return reply != NULL ? dfs_probe_parse (reply, session, error) : NULL;
}

/* A kill must use the session of a start that is on its way, so a @recalled one that holds stays.
 */
static DfsProbe *
run_probe (DfsRemote *self, DfsProbe *recalled, DfsDeliveryMode mode, GCancellable *cancellable,
           GError **error)
{
  if (recalled != NULL)
    {
      g_autoptr (DfsProbe) present = send_probe (self, "", mode, cancellable, error);
      if (present == NULL)
        return NULL;
      if (g_str_equal (present->reply, recalled->reply))
        return dfs_probe_ref (recalled);
    }
  g_autofree char *id = dfs_random_id (MARK_DIGITS);
  g_autofree char *session = g_strconcat ("s.", id, NULL);
  DfsProbe *probe = send_probe (self, session, mode, cancellable, error);
  if (probe != NULL && self->shares_probes)
    dfs_probe_store (probe, self->gate);
  return probe;
}

static DfsProbe *
ref_valid_probe (DfsRemote *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return self->probe != NULL && !self->probe_expired ? dfs_probe_ref (self->probe) : NULL;
}

DfsProbe *
dfs_remote_probe_as (DfsRemote *self, DfsDeliveryMode mode, GCancellable *cancellable,
                     GError **error)
{
  g_mutex_lock (&self->lock);
  DfsProbe *probe = ref_valid_probe (self);
  g_mutex_unlock (&self->lock);
  if (probe != NULL)
    return probe;

  /* Take the use lock first. The idle timer holds it exclusively while it waits for a probe, so
   * the caller that runs the probe must not be waiting for that lock. */
  g_auto (DfsUse) use = DFS_NO_USE;
  if (mode == DFS_DELIVERY_ACTIVE && !dfs_gate_begin_use (self->gate, &use, cancellable, error))
    return NULL;
  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->probing, DFS_FOREVER, cancellable, error))
    return NULL;
  probe = ref_valid_probe (self);
  if (probe != NULL)
    return probe;

  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsProbe) recalled =
      self->probe == NULL && self->recalled != NULL ? dfs_probe_ref (self->recalled) : NULL;
  self->may_not_recall = TRUE;
  dfs_single_flight_begin (&self->probing);
  probe = run_probe (self, recalled, mode, cancellable, &failure);
  /* An active waiter may have resumed the sandbox that a passive probe found paused. */
  dfs_single_flight_end (&self->probing, dfs_error_is (failure, DFS_ERROR_PAUSED) ? NULL : failure);
  if (probe == NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  g_clear_pointer (&self->probe, dfs_probe_unref);
  self->probe = dfs_probe_ref (probe);
  self->probe_expired = FALSE;
  return probe;
}

DfsProbe *
dfs_remote_probe (DfsRemote *self, GCancellable *cancellable, GError **error)
{
  return dfs_remote_probe_as (self, DFS_DELIVERY_ACTIVE, cancellable, error);
}

DfsProbe *
dfs_remote_peek_probe (DfsRemote *self)
{
  DFS_LOCK (&self->lock);
  return self->probe != NULL ? dfs_probe_ref (self->probe) : NULL;
}

void
dfs_remote_expire_probe (DfsRemote *self, DfsProbe *probe)
{
  DFS_LOCK (&self->lock);
  self->probe_expired |= probe == self->probe;
  if (probe == self->recalled)
    g_clear_pointer (&self->recalled, dfs_probe_unref);
}

void
dfs_remote_share_probes (DfsRemote *self)
{
  self->shares_probes = self->transport->kind->open == NULL;
}

DfsProbe *
dfs_remote_recall_probe (DfsRemote *self)
{
  g_autoptr (DfsProbe) probe = self->shares_probes ? dfs_probe_load (self->gate) : NULL;
  DFS_LOCK (&self->lock);
  if (probe == NULL || self->may_not_recall)
    return NULL;
  self->may_not_recall = TRUE;
  self->recalled = dfs_probe_ref (probe);
  return g_steal_pointer (&probe);
}

void
dfs_remote_confirm_probe (DfsRemote *self, DfsProbe *probe)
{
  DFS_LOCK (&self->lock);
  if (self->probe == NULL)
    self->probe = dfs_probe_ref (probe);
}
