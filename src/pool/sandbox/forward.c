#include "pool/forward.h"

#include <stdio.h>

#include "base/loopback.h"
#include "base/report.h"
#include "base/thread.h"
#include "job/relay/port.h"
#include "pool/sandbox/network.h"
#include "pool/sandbox/sandbox-private.h"

/* A client that has closed for good looks like one that only sends no more, and not every relay can
 * tell the server. So its connection is ended a while after its last bytes have gone. */
#define DESERTED_LOOK DFS_SECONDS (2)
#define LAST_READ_WAIT DFS_SECONDS (2)

enum
{
  DESERTED_LOOKS = 5,
  READ_BYTES = 256 << 10,
};

typedef struct
{
  GSocket *peer;
  DfsJob *job;
  GCancellable *stop; /* of the job */
  GCancellable *job_ended;
  gboolean server_spoke; /* only for the job's thread */
} Connection;

static void
pass_to_client (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  Connection *self = data;
  if (stream != DFS_STDOUT)
    return;
  self->server_spoke = TRUE;
  if (bytes == NULL)
    g_socket_shutdown (self->peer, FALSE, TRUE, NULL);
  for (gsize done = 0; bytes != NULL && done < size;)
    {
      gssize count =
          g_socket_send (self->peer, (const char *) bytes + done, size - done, self->stop, NULL);
      if (count < 0)
        {
          g_cancellable_cancel (self->stop);
          return;
        }
      done += count;
    }
}

static gpointer
pass_to_server (gpointer data)
{
  Connection *self = data;
  g_autofree char *buffer = g_malloc (READ_BYTES);
  gssize count;
  while ((count = g_socket_receive (self->peer, buffer, READ_BYTES, self->job_ended, NULL)) > 0)
    {
      g_autoptr (GBytes) bytes = g_bytes_new (buffer, count);
      dfs_job_feed (self->job, bytes, self->job_ended, NULL);
    }
  if (count == 0)
    dfs_job_feed (self->job, NULL, self->job_ended, NULL);
  for (guint looks = 0;
       count == 0 && looks < DESERTED_LOOKS && dfs_sleep (DESERTED_LOOK, self->job_ended, NULL);)
    looks += !dfs_job_has_queued_input (self->job) && !dfs_loopback_peer_is_ours (self->peer);
  g_cancellable_cancel (self->stop);
  return NULL;
}

/* To close a socket with unread bytes would reset it, and could cost the client the reply's end. */
static void
close_gently (GSocket *peer, GCancellable *cancellable)
{
  g_socket_shutdown (peer, FALSE, TRUE, NULL);
  gint64 deadline = dfs_monotonic_time () + LAST_READ_WAIT;
  char buffer[BUFSIZ];
  while (dfs_monotonic_time () < deadline
         && g_socket_condition_timed_wait (peer, G_IO_IN, LAST_READ_WAIT, cancellable, NULL)
         && g_socket_receive (peer, buffer, sizeof buffer, cancellable, NULL) > 0)
    continue;
}

static gboolean
carry (DfsSandbox *sandbox, Connection *self, guint port, GError **error)
{
  GThread *reader = dfs_thread_new ("connection", pass_to_server, self, error);
  if (reader == NULL)
    return FALSE;
  DfsJobResult result;
  gboolean ended = dfs_sandbox_run (sandbox, self->job, self->stop, error)
                   && dfs_job_get_result (self->job, &result);
  g_cancellable_cancel (self->job_ended);
  g_thread_join (reader);
  if (ended && result.exit_code != 0 && !self->server_spoke)
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                     "Start the server, on 127.0.0.1, ::1 or all addresses",
                     "Nothing in the sandbox takes a connection to port %u", port);
  return ended && result.exit_code == 0;
}

/* For a sandbox that cannot run the tunnel's relay: each connection is a job. */
static void
serve_by_job (gpointer data, GSocket *peer, guint port, GCancellable *cancellable)
{
  DfsSandbox *sandbox = data;
  dfs_loopback_tune (peer);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_FOREVER);
  g_autoptr (GCancellable) job_ended = g_cancellable_new ();
  Connection self = { peer, NULL, dfs_linked_cancellable_get (stop), job_ended, FALSE };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsJob) job = self.job = dfs_job_new (&(DfsJobSpec){ .kind = DFS_JOB_CONNECTION,
                                                                  .internal = TRUE,
                                                                  .port = port,
                                                                  .open_input = TRUE,
                                                                  .kept_bytes = 1,
                                                                  .output = pass_to_client,
                                                                  .output_data = &self },
                                                   &error);
  if (job != NULL && carry (sandbox, &self, port, &error))
    {
      close_gently (peer, cancellable);
      return;
    }
  if (error != NULL)
    dfs_report (dfs_sandbox_get_context (sandbox)->name, dfs_sandbox_get_name (sandbox), error);
  dfs_loopback_reset (peer);
}

static void
serve_by_tunnel (gpointer data, GSocket *peer, guint port, GCancellable *cancellable)
{
  DfsSandbox *sandbox = data;
  dfs_loopback_tune (peer);
  g_autoptr (GError) error = NULL;
  g_auto (DfsUse) use = DFS_NO_USE;
  g_autoptr (DfsChannel) channel =
      dfs_gate_begin_use (dfs_sandbox_get_gate (sandbox), &use, cancellable, &error)
              && dfs_sandbox_wait_ready (sandbox, cancellable, &error)
          ? dfs_keeper_connect (dfs_sandbox_use_keeper (sandbox), port, cancellable, &error)
          : NULL;
  if (dfs_error_is (error, DFS_ERROR_UNSUPPORTED))
    serve_by_job (sandbox, peer, port, cancellable);
  else if (channel != NULL
           && dfs_channel_carry (channel, g_socket_get_fd (peer), cancellable, &error))
    close_gently (peer, cancellable);
  else
    {
      if (error != NULL)
        dfs_report (dfs_sandbox_get_context (sandbox)->name, dfs_sandbox_get_name (sandbox), error);
      dfs_loopback_reset (peer);
    }
}

guint
dfs_sandbox_forward (DfsSandbox *self, guint port, int local, GCancellable *cancellable,
                     GError **error)
{
  DfsListeners *listeners = dfs_sandbox_get_listeners (self);
  guint wanted = local == DFS_SAME_PORT ? port : (guint) local;
  guint existing = dfs_listeners_find (listeners, port);
  if (existing != 0 && (wanted == 0 || wanted == existing))
    return existing;

  g_autoptr (DfsListeningSocket) socket = dfs_sandbox_wait_ready (self, cancellable, error)
                                              ? dfs_loopback_listen (wanted, error)
                                              : NULL;
  /* A sandbox that shares our network needs that port itself. */
  if (socket != NULL && wanted == 0 && dfs_loopback_get_port (socket) == port)
    {
      G_GNUC_UNUSED g_autoptr (DfsListeningSocket) unlucky = socket;
      socket = dfs_loopback_listen (0, error);
    }
  if (socket == NULL)
    return 0;
  struct stat status = { 0 };
  fstat (g_socket_get_fd (socket), &status);
  guint chosen = dfs_loopback_get_port (socket);
  gboolean has_relay;
  return dfs_port_check (dfs_jobs_get_runner (dfs_sandbox_get_jobs (self)), port, status.st_ino,
                         &has_relay, cancellable, error)
                 && dfs_listeners_add (listeners, port, g_steal_pointer (&socket),
                                       has_relay ? serve_by_tunnel : serve_by_job,
                                       dfs_sandbox_ref (self), (GDestroyNotify) dfs_sandbox_unref,
                                       error)
             ? chosen
             : 0;
}

gboolean
dfs_sandbox_unforward (DfsSandbox *self, guint port, GError **error)
{
  return dfs_listeners_remove (dfs_sandbox_get_listeners (self), port)
         || dfs_fail (error, DFS_ERROR_NOT_FOUND, "Take the port from the forwards in {info}",
                      "Port %u is not forwarded", port);
}
