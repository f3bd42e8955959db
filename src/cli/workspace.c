#include "cli/workspace.h"

#include "base/single-flight.h"
#include "base/thread.h"
#include "cli/command.h"
#include "cli/deleter.h"
#include "cli/mount-link.h"
#include "cli/project/pull.h"
#include "cli/project/survey.h"
#include "pool/network.h"
#include "pool/sandbox/grants.h"

enum
{
  /* The life of a throw-away sandbox that was given no TTL, in case we are killed. */
  RENEWED_TTL = 60 * 60,
  FIXED_TTL = 12 * 60 * 60,
  /* A sleep does not count time in suspend, so we wake this often to read the clock. */
  LONGEST_SLEEP_SECONDS = 60,

  STALE_SECONDS = 60, /* after this long without a job, the state is asked for again */
  NAME_DIGITS = 12,
};

struct DfsWorkspace
{
  DfsPools *pools; /* nullable */
  DfsPool *pool;
  char *name;
  char *prefix;
  char *from;
  char *template;
  DfsNetworkOptions network;
  DfsProjectOptions *project; /* nullable */
  char *work_tree;            /* set if it is to pull */
  guint ttl;
  gboolean renews;
  GCancellable *closing;
  _Atomic gboolean connected; /* the sandbox has the reverses of @network */

  GMutex lock; /* guards the rest */
  DfsSingleFlight making;
  DfsSandbox *sandbox; /* set once */
  char *known_id;      /* its id when a restore was last reported, or at first */
  gint64 last_used;
  char *made_name; /* of the throw-away sandbox, from before it is made */
  GThread *renewer;
  DfsFd puller; /* the link to a process that pulls if we are killed, or -1 */
};

DfsWorkspace *
dfs_workspace_new (DfsPool *pool, const DfsWorkspaceOptions *options)
{
  DfsWorkspace *self = g_new0 (DfsWorkspace, 1);
  self->pool = dfs_pool_ref (pool);
  self->from = g_strdup (options->from);
  self->template = g_strdup (options->template);
  self->network = dfs_network_options_copy (options->network);
  self->name = g_strdup (options->name);
  self->prefix = options->prefix != NULL ? g_strconcat (options->prefix, "-", NULL) : NULL;
  self->project = options->project;
  self->puller = -1;
  self->closing = g_cancellable_new ();
  g_mutex_init (&self->lock);
  dfs_single_flight_init (&self->making, &self->lock);

  const DfsProvider *provider = dfs_pool_get_provider (pool);
  self->ttl = options->ttl != 0 ? options->ttl : provider->config->ttl;
  if (self->name == NULL && self->ttl == 0)
    {
      self->renews = (provider->capabilities & DFS_CAN_MOVE_TTL) != 0;
      self->ttl = self->renews ? RENEWED_TTL : FIXED_TTL;
    }
  return self;
}

/* Reports a missing snapshot now, and not at an agent's first call. A sandbox that exists needs
 * none. */
static gboolean
check_origin (DfsPool *pool, const DfsWorkspaceOptions *options, GError **error)
{
  if (options->from == NULL)
    return TRUE;
  g_autoptr (DfsSandbox) sandbox =
      options->name != NULL ? dfs_pool_lookup (pool, options->name, NULL, NULL) : NULL;
  g_autoptr (json_object) snapshot =
      sandbox == NULL ? dfs_pool_describe_snapshot (pool, options->from, NULL, error) : NULL;
  return sandbox != NULL || snapshot != NULL;
}

DfsWorkspace *
dfs_workspace_open (const DfsWorkspaceOptions *options, GError **error)
{
  const DfsIntent intent = { .sandbox = options->prefix == NULL ? options->name : NULL,
                             .streams = 1,
                             .makes_throw_away = options->name == NULL && options->starts_at_once };
  g_autoptr (DfsPools) pools = dfs_command_open_pool (options->pool, intent, error);
  g_autoptr (DfsPool) pool = pools != NULL ? dfs_pools_lookup (pools, options->pool, error) : NULL;
  char *work_tree = NULL;
  if (pool == NULL || !check_origin (pool, options, error)
      || (options->project != NULL
          && !dfs_project_prepare (options->project, pool, &work_tree, error)))
    return NULL;
  if (options->network != NULL
      && !dfs_grants_check_options (dfs_pool_get_provider (pool), options->network, error))
    return NULL;

  DfsWorkspace *self = dfs_workspace_new (pool, options);
  self->work_tree = work_tree;
  self->pools = g_steal_pointer (&pools);
  return self;
}

DfsPool *
dfs_workspace_get_pool (DfsWorkspace *self)
{
  return self->pool;
}

DfsProvider *
dfs_workspace_get_provider (DfsWorkspace *self)
{
  return dfs_pool_get_provider (self->pool);
}

const char *
dfs_workspace_get_isolation (DfsWorkspace *self)
{
  return dfs_pool_get_isolation (self->pool, self->name);
}

static gboolean
has_expired (DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  return !dfs_sandbox_is_attached (sandbox) && info->expires != 0
         && info->expires <= dfs_real_time () / G_USEC_PER_SEC;
}

/* Sleeps for half of the remaining TTL. Returns %FALSE if renewals should stop. */
static gboolean
await_renewal (DfsWorkspace *self, DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  gint64 now = dfs_real_time ();
  gint64 left = DFS_SECONDS (info->expires) - now;
  gint64 due =
      now + (left > 0 ? MAX (left / 2, DFS_SECONDS (1)) : DFS_SECONDS (LONGEST_SLEEP_SECONDS));
  for (gint64 wait; (wait = due - dfs_real_time ()) > 0;)
    if (!dfs_sleep (MIN (wait, DFS_SECONDS (LONGEST_SLEEP_SECONDS)), self->closing, NULL))
      return FALSE;
  return dfs_sandbox_peek_state (sandbox) != DFS_STATE_GONE;
}

/* A renewal that fails leaves less time, so the next comes sooner. */
static gpointer
renew (gpointer data)
{
  DfsWorkspace *self = data;
  DfsSandbox *sandbox = self->sandbox;
  /* Its expiry is known only once it has started. */
  dfs_sandbox_wait_ready (sandbox, self->closing, NULL);
  while (await_renewal (self, sandbox))
    if (dfs_sandbox_set_ttl (sandbox, self->ttl, self->closing, NULL))
      dfs_mount_link_refresh (self->pool, sandbox, 0);
  return NULL;
}

/* Where nothing but a mount enforces a TTL, deletes the expired sandboxes of killed commands. */
static void
delete_expired (DfsWorkspace *self, GCancellable *cancellable)
{
  if (dfs_workspace_get_provider (self)->capabilities & DFS_CAN_EXPIRE)
    return;
  g_autoptr (GPtrArray) sandboxes = dfs_pool_list (self->pool, cancellable, NULL);
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    {
      DfsSandbox *sandbox = sandboxes->pdata[i];
      if (g_str_has_prefix (dfs_sandbox_get_name (sandbox), self->prefix) && has_expired (sandbox))
        dfs_sandbox_delete (sandbox, cancellable, NULL);
    }
}

/* The work tree is read first, so that a fault in it costs no sandbox. */
static DfsSandbox *
create (DfsWorkspace *self, const DfsCreateOptions *options, GCancellable *cancellable,
        GError **error)
{
  if (self->project == NULL || self->project->push == NULL)
    return dfs_pool_create (self->pool, options, cancellable, error);
  g_autoptr (DfsSource) source = dfs_project_read (self->project->push, NULL, cancellable, error);
  g_autoptr (DfsSandbox) sandbox =
      source != NULL ? dfs_pool_create (self->pool, options, cancellable, error) : NULL;
  return sandbox != NULL && dfs_project_push_to_new (source, sandbox, cancellable, error)
             ? g_steal_pointer (&sandbox)
             : NULL;
}

static DfsFd
start_puller (DfsWorkspace *self, DfsSandbox *sandbox)
{
  g_autofree char *label = dfs_label_sandbox (sandbox);
  return dfs_deleter_start_command (
      (const char *const[]){ "pull", label, "--branch", self->project->pull, "-C", self->work_tree,
                             self->name == NULL ? "--rm" : NULL, NULL });
}

static DfsSandbox *
make_throw_away (DfsWorkspace *self, GCancellable *cancellable, GError **error)
{
  delete_expired (self, cancellable);
  g_autofree char *id = dfs_random_id (NAME_DIGITS);
  g_autofree char *name = g_strconcat (self->prefix, id, NULL);
  g_mutex_lock (&self->lock);
  g_free (self->made_name);
  self->made_name = g_strdup (name);
  g_mutex_unlock (&self->lock);
  const DfsCreateOptions options = {
    .name = name,
    .from = self->from,
    .template = self->template,
    .ttl = self->ttl,
    .throw_away = TRUE,
    .network = &self->network,
  };
  return create (self, &options, cancellable, error);
}

/* One that exists gets our hosts and gateways too. */
static DfsSandbox *
find (DfsWorkspace *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (self->pool, self->name, cancellable, error);
  return sandbox != NULL && dfs_grants_add (sandbox, &self->network, cancellable, error)
             ? g_steal_pointer (&sandbox)
             : NULL;
}

static DfsSandbox *
find_or_make (DfsWorkspace *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsSandbox *sandbox = find (self, cancellable, &failure);
  if (self->prefix != NULL && dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    {
      g_clear_error (&failure);
      delete_expired (self, cancellable);
      const DfsCreateOptions options = {
        .name = self->name,
        .from = self->from,
        .template = self->template,
        .ttl = self->ttl,
        .network = &self->network,
      };
      sandbox = create (self, &options, cancellable, &failure);
    }
  /* Another agent was faster, and may have taken the pool's last place. */
  if ((dfs_error_is (failure, DFS_ERROR_EXISTS) || dfs_error_is (failure, DFS_ERROR_CAPACITY))
      && dfs_pool_refresh (self->pool, cancellable, NULL))
    sandbox = find (self, cancellable, NULL);
  if (sandbox == NULL)
    dfs_propagate (error, &failure);
  return sandbox;
}

DfsSandbox *
dfs_workspace_get_sandbox (DfsWorkspace *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->making, DFS_FOREVER, cancellable, error)
      || g_cancellable_set_error_if_cancelled (self->closing, error))
    return NULL;
  if (self->sandbox == NULL)
    {
      dfs_single_flight_begin (&self->making);
      g_autoptr (GError) failure = NULL;
      DfsSandbox *sandbox = self->name != NULL ? find_or_make (self, cancellable, &failure)
                                               : make_throw_away (self, cancellable, &failure);
      if (sandbox != NULL && self->prefix != NULL)
        dfs_mount_link_refresh (self->pool, sandbox, 0);
      dfs_single_flight_end (&self->making, failure);
      self->sandbox = sandbox;
      if (sandbox != NULL && self->work_tree != NULL)
        self->puller = start_puller (self, sandbox);
      self->last_used = dfs_real_time ();
      if (sandbox == NULL)
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
    }
  if (self->renews && self->renewer == NULL)
    self->renewer = dfs_thread_new ("renew", renew, self, error);
  return !self->renews || self->renewer != NULL ? self->sandbox : NULL;
}

DfsSandbox *
dfs_workspace_peek_sandbox (DfsWorkspace *self)
{
  DFS_LOCK (&self->lock);
  return self->sandbox;
}

static gboolean
was_idle (DfsWorkspace *self)
{
  DFS_LOCK (&self->lock);
  gint64 before = self->last_used;
  self->last_used = dfs_real_time ();
  return self->last_used - before > DFS_SECONDS (STALE_SECONDS);
}

static gboolean
prepare (DfsWorkspace *self, DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  if (!dfs_sandbox_catch_up (sandbox, cancellable, error))
    return FALSE;
  /* Meanwhile someone may have moved the expiry, or paused or resumed the sandbox. */
  DfsState state = dfs_sandbox_peek_state (sandbox);
  if ((was_idle (self) || has_expired (sandbox) || state == DFS_STATE_PAUSED)
      && !dfs_sandbox_get_state (sandbox, &state, cancellable, error))
    return FALSE;
  if (has_expired (sandbox))
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox has expired");

  /* Some providers pause an idle sandbox, and nobody else will resume one that is ours alone. */
  if (state != DFS_STATE_PAUSED || self->name != NULL)
    return TRUE;
  gboolean resumed = dfs_sandbox_resume (sandbox, cancellable, error);
  dfs_mount_link_refresh (self->pool, sandbox, 0);
  return resumed;
}

static gboolean
connect_once (DfsWorkspace *self, DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  if (!self->connected)
    self->connected = dfs_sandbox_connect (sandbox, &self->network, cancellable, error);
  return self->connected;
}

/* The provider may give the id only once the sandbox has started. */
static void
remember_first_id (DfsWorkspace *self, DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  DFS_LOCK (&self->lock);
  if (self->known_id == NULL)
    self->known_id = g_strdup (info->id);
}

gboolean
dfs_workspace_run (DfsWorkspace *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = dfs_workspace_get_sandbox (self, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  g_autoptr (GError) failure = NULL;
  remember_first_id (self, sandbox);
  if (prepare (self, sandbox, cancellable, &failure)
      && connect_once (self, sandbox, cancellable, &failure)
      && dfs_mount_link_sync (sandbox, cancellable, &failure))
    {
      gboolean ran = dfs_sandbox_run (sandbox, job, cancellable, &failure);
      remember_first_id (self, sandbox);
      dfs_mount_link_refresh (self->pool, sandbox, DFS_VERB_CHANGES_FILES);
      if (ran)
        return TRUE;
    }
  if (!dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_propagate (error, &failure);
  return dfs_fail (error, DFS_ERROR_NOT_FOUND,
                   "Start differently again for a new, empty sandbox; --ttl sets how long it lives",
                   "The sandbox %s has expired or was deleted, and its files are gone with it",
                   dfs_sandbox_get_name (sandbox));
}

gboolean
dfs_workspace_check_not_restored (DfsWorkspace *self, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = dfs_workspace_peek_sandbox (self);
  if (sandbox == NULL)
    return TRUE;
  if (!dfs_sandbox_catch_up (sandbox, cancellable, error))
    return FALSE;

  DFS_LOCK (&self->lock);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  g_autofree char *old_id = self->known_id;
  self->known_id = g_strdup (info->id);
  if (old_id == NULL || g_strcmp0 (old_id, info->id) == 0)
    return TRUE;
  return dfs_fail (error, DFS_ERROR_INVALID_STATE,
                   "Look at the files again before you go on; further calls work",
                   "Someone restored the sandbox %s from a snapshot, which undid all later changes "
                   "and ended its jobs. This call did not run",
                   info->name);
}

/* stdout is the command's or the agent's, so it reports on stderr.
 * Returns whether all of the work is on the branch. */
static gboolean
pull (DfsWorkspace *self)
{
  g_autoptr (GError) error = NULL;
  g_auto (DfsPullResult) result = { 0 };
  g_autoptr (DfsRepository) repository = dfs_repository_open (self->work_tree, NULL, &error);
  gboolean pulled =
      repository != NULL && prepare (self, self->sandbox, NULL, &error)
      && dfs_pull (repository, self->sandbox, self->project->pull, &result, NULL, &error);
  if (pulled)
    dfs_pull_result_print (&result, stderr);
  else
    dfs_complain (error);
  self->project->pull_failed = !pulled;
  if (self->name == NULL && (!pulled || result.is_partial))
    dfs_project_keep (self->sandbox, self->work_tree, pulled ? NULL : self->project->pull);
  return pulled && !result.is_partial;
}

gboolean
dfs_workspace_close (DfsWorkspace *self, GError **error)
{
  g_cancellable_cancel (self->closing);
  g_mutex_lock (&self->lock);
  g_auto (DfsFd) deleter = self->made_name != NULL && self->puller < 0
                               ? dfs_deleter_start (dfs_pool_get_name (self->pool), self->made_name)
                               : -1;
  while (self->making.running)
    dfs_single_flight_wait (&self->making, DFS_FOREVER, NULL, NULL);
  g_mutex_unlock (&self->lock);
  g_clear_pointer (&self->renewer, g_thread_join);

  gboolean keeps = self->sandbox != NULL && self->work_tree != NULL && !pull (self);
  gboolean deleted = self->name != NULL || self->sandbox == NULL || keeps
                     || dfs_sandbox_delete (self->sandbox, NULL, error);
  dfs_deleter_dismiss (&deleter);
  dfs_deleter_dismiss (&self->puller);
  if (self->sandbox != NULL)
    dfs_mount_link_refresh (self->pool, self->sandbox, 0);
  if (!deleted)
    g_prefix_error (
        error, "The sandbox %s stays until it expires: ", dfs_sandbox_get_name (self->sandbox));
  return deleted;
}

void
dfs_workspace_free (DfsWorkspace *self)
{
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  dfs_pool_unref (self->pool);
  g_clear_pointer (&self->pools, dfs_pools_free);
  g_object_unref (self->closing);
  g_mutex_clear (&self->lock);
  dfs_single_flight_clear (&self->making);
  g_free (self->known_id);
  g_free (self->made_name);
  g_free (self->name);
  g_free (self->prefix);
  g_free (self->from);
  g_free (self->template);
  g_free (self->work_tree);
  dfs_fd_clear (&self->puller);
  dfs_network_options_clear (&self->network);
  g_free (self);
}
