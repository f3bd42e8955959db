/* Runs a job directly at the provider, with no mount. */
#include "cli/interrupt.h"
#include "cli/launch/backend.h"
#include "ctl/reply.h"
#include "pool/started-jobs.h"

typedef struct
{
  DfsLaunchBackend backend;
  DfsWorkspace *workspace;
  DfsSandbox *sandbox;
  DfsJob *job;
} ViaProvider;

static gboolean
start (DfsLaunchBackend *backend, const DfsJobSpec *spec, GError **error)
{
  ViaProvider *self = (ViaProvider *) backend;
  self->job = dfs_job_new (spec, error);
  if (self->job != NULL)
    self->sandbox = dfs_workspace_get_sandbox (self->workspace, backend->interrupted, error);
  return self->sandbox != NULL
         && (spec->kind != DFS_JOB_TERMINAL
             || dfs_sandbox_wait_ready (self->sandbox, backend->interrupted, error));
}

static gboolean
feed (GBytes *bytes, GCancellable *stop, gpointer data)
{
  ViaProvider *self = data;
  return dfs_job_feed (self->job, bytes, stop, NULL);
}

static void
resize (DfsTerminalSize size, gpointer data)
{
  ViaProvider *self = data;
  dfs_sandbox_resize (self->sandbox, self->job, size, self->backend.interrupted, NULL);
}

static gboolean
send_signal (DfsLaunchBackend *backend, int number, GCancellable *cancellable)
{
  ViaProvider *self = (ViaProvider *) backend;
  return dfs_sandbox_signal (self->sandbox, dfs_job_get_id (self->job), number, cancellable, NULL);
}

static gboolean
wait_for_end (DfsLaunchBackend *backend, DfsJobResult *out_result, GError **error)
{
  ViaProvider *self = (ViaProvider *) backend;
  return dfs_workspace_run (self->workspace, self->job, backend->interrupted, error)
         && !g_cancellable_set_error_if_cancelled (backend->interrupted, error)
         && dfs_job_get_result (self->job, out_result);
}

static json_object *
describe (DfsLaunchBackend *backend)
{
  ViaProvider *self = (ViaProvider *) backend;
  g_autoptr (json_object) result = dfs_result_new ();
  return self->job != NULL && dfs_result_set_end (result, self->job) ? g_steal_pointer (&result)
                                                                     : NULL;
}

static void
via_provider_free (DfsLaunchBackend *backend)
{
  ViaProvider *self = (ViaProvider *) backend;
  g_autoptr (GError) error = NULL;
  if (!dfs_workspace_close (self->workspace, &error))
    dfs_complain (error);
  g_clear_pointer (&self->job, dfs_job_unref);
  dfs_workspace_free (self->workspace);
  g_free (self);
}

DfsLaunchBackend *
dfs_launch_backend_via_provider (const DfsWorkspaceOptions *options, GError **error)
{
  g_autoptr (DfsWorkspace) workspace = dfs_workspace_open (options, error);
  GCancellable *interrupted = workspace != NULL ? dfs_interrupt_catch (error) : NULL;
  if (interrupted == NULL)
    return NULL;
  ViaProvider *self = g_new (ViaProvider, 1);
  *self = (ViaProvider){ { .interrupted = interrupted,
                           .start = start,
                           .feed = feed,
                           .resize = resize,
                           .signal = send_signal,
                           .wait = wait_for_end,
                           .describe = describe,
                           .free = via_provider_free },
                         .workspace = g_steal_pointer (&workspace) };
  return &self->backend;
}
