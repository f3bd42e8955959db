#include "scripted-adapter.h"

#include "base/wait.h"

enum
{
  DEFAULT_LIFETIME = 30 * 24 * 3600,
  MAX_BYTES = 100000,
  MAX_COMMAND_SECONDS = 300,
};

typedef struct
{
  DfsSandboxInfo *info;
  Guest *guest;
} Sandbox;

typedef struct
{
  DfsSnapshotInfo *info;
  char *disk;
} Snapshot;

struct Backend
{
  DfsAdapter adapter;
  char *guests_dir;

  GMutex lock; /* for all that follows */
  GCond released;
  GPtrArray *sandboxes; /* of Sandbox, the deleted ones too */
  GPtrArray *snapshots; /* of Snapshot */
  GPtrArray *calls;     /* of static strings */
  const char *failing_call;
  const char *omitted_name;

  const char *hold_point;
  guint hold_countdown;
  char *held_point;
  gboolean is_holding;
};

static Backend *current;

static gint64
unix_now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

/* The points at which a call can be held. The caller holds the lock. */

static gboolean
pass_point (const char *call, const char *stage, GCancellable *cancellable, GError **error)
{
  Backend *self = current;
  g_autofree char *point = g_strconcat (call, " ", stage, NULL);
  g_debug ("%s", point);
  /* The pool orders its questions and changes by their times, so these must differ. */
  dfs_clock_advance (1);
  if (g_strcmp0 (point, self->hold_point) != 0
      && (self->hold_countdown == 0 || --self->hold_countdown > 0))
    return !g_cancellable_set_error_if_cancelled (cancellable, error);

  self->hold_point = NULL;
  self->held_point = g_steal_pointer (&point);
  self->is_holding = TRUE;
  while (self->is_holding)
    if (!dfs_cond_wait (&self->released, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  dfs_clock_advance (1);
  return TRUE;
}

static gboolean
begin_call (const char *call, GCancellable *cancellable, GError **error)
{
  g_ptr_array_add (current->calls, (gpointer) call);
  if (g_strcmp0 (call, current->failing_call) == 0)
    return dfs_fail (error, g_str_equal (call, "exec") ? DFS_ERROR_NOT_RUN : DFS_ERROR_UNAVAILABLE,
                     NULL, "The provider is down");
  return pass_point (call, "request", cancellable, error);
}

/* An error is a reply too, and can be held like any other. */
static gboolean
end_call (const char *call, GError **failure, GCancellable *cancellable, GError **error)
{
  return pass_point (call, "reply", cancellable, error)
         && (failure == NULL || *failure == NULL || dfs_propagate (error, failure));
}

/* The provider's data. The caller holds the lock. */

static void
sandbox_free (gpointer data)
{
  Sandbox *self = data;
  dfs_sandbox_info_free (self->info);
  guest_free (self->guest);
  g_free (self);
}

static void
snapshot_free (gpointer data)
{
  Snapshot *self = data;
  dfs_snapshot_info_free (self->info);
  g_free (self->disk);
  g_free (self);
}

static Sandbox *
find_sandbox (const char *id, GError **error)
{
  for (guint i = 0; i < current->sandboxes->len; i++)
    {
      Sandbox *sandbox = current->sandboxes->pdata[i];
      if (sandbox->info->state != DFS_STATE_GONE && g_str_equal (sandbox->info->id, id))
        return sandbox;
    }
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The provider has no sandbox %s", id);
  return NULL;
}

static Sandbox *
find_started_sandbox (const char *id, GError **error)
{
  Sandbox *sandbox = find_sandbox (id, error);
  if (sandbox == NULL || sandbox->info->state != DFS_STATE_PROVISIONING)
    return sandbox;
  dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "Sandbox %s has not started yet", id);
  return NULL;
}

static Sandbox *
find_named (const char *name)
{
  for (guint i = 0; i < current->sandboxes->len; i++)
    {
      Sandbox *sandbox = current->sandboxes->pdata[i];
      if (sandbox->info->state != DFS_STATE_GONE && g_str_equal (sandbox->info->name, name))
        return sandbox;
    }
  return NULL;
}

static Snapshot *
find_snapshot (const char *id, GError **error)
{
  for (guint i = 0; i < current->snapshots->len; i++)
    if (g_str_equal (((Snapshot *) current->snapshots->pdata[i])->info->id, id))
      return current->snapshots->pdata[i];
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The provider has no snapshot %s", id);
  return NULL;
}

static Sandbox *
add_sandbox (const char *name, guint ttl, const char *disk)
{
  DfsSandboxInfo *info = g_new (DfsSandboxInfo, 1);
  *info = (DfsSandboxInfo){
    .name = g_strdup (name),
    .id = g_strdup_printf ("id-%u", current->sandboxes->len + 1),
    .state = DFS_STATE_RUNNING,
    .created = unix_now (),
    .expires = unix_now () + (ttl != 0 ? ttl : DEFAULT_LIFETIME),
  };
  g_autofree char *directory =
      current->guests_dir != NULL ? g_build_filename (current->guests_dir, name, NULL) : NULL;
  Sandbox *sandbox = g_new (Sandbox, 1);
  *sandbox = (Sandbox){ info, directory != NULL ? guest_new_real (directory)
                                                : guest_new_simulated (disk) };
  g_ptr_array_add (current->sandboxes, sandbox);
  return sandbox;
}

static Snapshot *
add_snapshot (const char *name, const char *disk)
{
  DfsSnapshotInfo *info = g_new (DfsSnapshotInfo, 1);
  *info = (DfsSnapshotInfo){
    .name = g_strdup (name), .id = g_strdup (name), .kind = "disk", .created = unix_now ()
  };
  Snapshot *snapshot = g_new (Snapshot, 1);
  *snapshot = (Snapshot){ info, g_strdup (disk) };
  g_ptr_array_add (current->snapshots, snapshot);
  return snapshot;
}

static int
compare_names (gconstpointer a, gconstpointer b)
{
  return strcmp ((*(DfsSandboxInfo *const *) a)->name, (*(DfsSandboxInfo *const *) b)->name);
}

static GPtrArray *
list_except (const char *omitted_name)
{
  GPtrArray *infos = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  for (guint i = 0; i < current->sandboxes->len; i++)
    {
      const DfsSandboxInfo *info = ((Sandbox *) current->sandboxes->pdata[i])->info;
      if (info->state != DFS_STATE_GONE && g_strcmp0 (info->name, omitted_name) != 0)
        g_ptr_array_add (infos, dfs_sandbox_info_copy (info));
    }
  g_ptr_array_sort (infos, compare_names);
  return infos;
}

/* The adapter's members. */

static gboolean
scripted_init (DfsProvider *self, GError **error G_GNUC_UNUSED)
{
  self->capabilities =
      DFS_CAN_PAUSE | DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_MOVE_TTL | DFS_CAN_EXPIRE;
  self->pause_keeps = self->snapshot_kind = "disk";
  self->isolation = "None.";
  self->command_bytes = self->reply_bytes = MAX_BYTES;
  self->command_seconds = MAX_COMMAND_SECONDS;
  return TRUE;
}

static void
scripted_check (DfsProvider *self G_GNUC_UNUSED, GPtrArray *requirements G_GNUC_UNUSED)
{
}

static GPtrArray *
scripted_list (DfsProvider *self G_GNUC_UNUSED, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("list", cancellable, error))
    return NULL;
  g_autoptr (GPtrArray) infos = list_except (g_steal_pointer (&current->omitted_name));
  return end_call ("list", NULL, cancellable, error) ? g_steal_pointer (&infos) : NULL;
}

static DfsSandboxInfo *
scripted_get (DfsProvider *self G_GNUC_UNUSED, const char *id, GCancellable *cancellable,
              GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("get", cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  Sandbox *sandbox = find_sandbox (id, &failure);
  g_autoptr (DfsSandboxInfo) info = sandbox != NULL ? dfs_sandbox_info_copy (sandbox->info) : NULL;
  return end_call ("get", &failure, cancellable, error) ? g_steal_pointer (&info) : NULL;
}

/* Returns: (nullable): a new sandbox that is provisioning */
static Sandbox *
accept_request (const DfsCreateRequest *request, Sandbox *source, Sandbox *replaced, GError **error)
{
  const char *disk = source != NULL ? guest_get_disk (source->guest) : "new";
  if (request->from != NULL)
    {
      Snapshot *snapshot = find_snapshot (request->from->id, error);
      if (snapshot == NULL)
        return NULL;
      disk = snapshot->disk;
    }
  if (find_named (request->name) != replaced)
    {
      dfs_fail (error, DFS_ERROR_EXISTS, NULL, "The name %s is taken", request->name);
      return NULL;
    }
  if (replaced != NULL)
    replaced->info->state = DFS_STATE_GONE;
  Sandbox *sandbox = add_sandbox (request->name, request->ttl, disk);
  sandbox->info->state = DFS_STATE_PROVISIONING;
  return sandbox;
}

/* @id: (nullable): the sandbox to fork, or with @replaces the one to restore */
static DfsSandboxInfo *
make_sandbox (const char *call, const char *id, gboolean replaces, const DfsCreateRequest *request,
              GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call (call, cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info = NULL;
  Sandbox *source = id != NULL ? find_started_sandbox (id, &failure) : NULL;
  Sandbox *sandbox =
      failure == NULL ? accept_request (request, source, replaces ? source : NULL, &failure) : NULL;
  if (sandbox != NULL)
    {
      g_mutex_unlock (&current->lock);
      if (request->accepted != NULL)
        request->accepted (sandbox->info->id, request->accepted_data);
      g_mutex_lock (&current->lock);
      pass_point (call, "accepted", cancellable, NULL);
      if (find_sandbox (sandbox->info->id, &failure) != NULL)
        sandbox->info->state = DFS_STATE_RUNNING;
      info = dfs_sandbox_info_copy (sandbox->info);
    }
  return end_call (call, &failure, cancellable, error) ? g_steal_pointer (&info) : NULL;
}

static DfsSandboxInfo *
scripted_create (DfsProvider *self G_GNUC_UNUSED, const DfsCreateRequest *request,
                 GCancellable *cancellable, GError **error)
{
  return make_sandbox ("create", NULL, FALSE, request, cancellable, error);
}

static DfsSandboxInfo *
scripted_fork (DfsProvider *self G_GNUC_UNUSED, const char *id, const DfsCreateRequest *request,
               GCancellable *cancellable, GError **error)
{
  return make_sandbox ("fork", id, FALSE, request, cancellable, error);
}

static DfsSandboxInfo *
scripted_restore (DfsProvider *self G_GNUC_UNUSED, const char *id, const DfsCreateRequest *request,
                  GCancellable *cancellable, GError **error)
{
  return make_sandbox ("restore", id, TRUE, request, cancellable, error);
}

static gboolean
scripted_destroy (DfsProvider *self G_GNUC_UNUSED, const char *id, GCancellable *cancellable,
                  GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("destroy", cancellable, error))
    return FALSE;
  Sandbox *sandbox = find_sandbox (id, NULL);
  if (sandbox != NULL)
    sandbox->info->state = DFS_STATE_GONE;
  return end_call ("destroy", NULL, cancellable, error);
}

static gboolean
change_state (const char *call, const char *id, DfsState state, GCancellable *cancellable,
              GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call (call, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  Sandbox *sandbox = find_started_sandbox (id, &failure);
  if (sandbox != NULL)
    sandbox->info->state = state;
  return end_call (call, &failure, cancellable, error);
}

static gboolean
scripted_pause (DfsProvider *self G_GNUC_UNUSED, const char *id, GCancellable *cancellable,
                GError **error)
{
  return change_state ("pause", id, DFS_STATE_PAUSED, cancellable, error);
}

static gboolean
scripted_resume (DfsProvider *self G_GNUC_UNUSED, const char *id, GCancellable *cancellable,
                 GError **error)
{
  return change_state ("resume", id, DFS_STATE_RUNNING, cancellable, error);
}

static gboolean
scripted_set_ttl (DfsProvider *self G_GNUC_UNUSED, const char *id, guint ttl,
                  GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("set_ttl", cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  Sandbox *sandbox = find_sandbox (id, &failure);
  if (sandbox != NULL)
    sandbox->info->expires = unix_now () + ttl;
  return end_call ("set_ttl", &failure, cancellable, error);
}

static GBytes *
scripted_exec (DfsProvider *self G_GNUC_UNUSED, const char *id, const DfsExecRequest *request,
               GCancellable *cancellable, GError **error)
{
  const char *call = guest_script_starts_job (request->script) ? "job" : "exec";
  DFS_LOCK (&current->lock);
  if (!begin_call (call, cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) output = NULL;
  Sandbox *sandbox = find_sandbox (id, &failure);
  if (sandbox != NULL && sandbox->info->state == DFS_STATE_RUNNING)
    output = guest_run (sandbox->guest, request->script);
  else if (sandbox != NULL)
    dfs_fail (&failure,
              sandbox->info->state == DFS_STATE_PAUSED ? DFS_ERROR_PAUSED : DFS_ERROR_NOT_RUN, NULL,
              "Sandbox %s is %s", id, dfs_state_name (sandbox->info->state));
  return end_call (call, &failure, cancellable, error) ? g_steal_pointer (&output) : NULL;
}

static DfsSnapshotInfo *
scripted_snapshot (DfsProvider *self G_GNUC_UNUSED, const char *id, const char *name,
                   guint ttl G_GNUC_UNUSED, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("snapshot", cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSnapshotInfo) info = NULL;
  Sandbox *sandbox = find_started_sandbox (id, &failure);
  if (sandbox != NULL && find_snapshot (name, NULL) != NULL)
    dfs_fail (&failure, DFS_ERROR_EXISTS, NULL, "The name %s is taken", name);
  else if (sandbox != NULL)
    info = dfs_snapshot_info_copy (add_snapshot (name, guest_get_disk (sandbox->guest))->info);
  return end_call ("snapshot", &failure, cancellable, error) ? g_steal_pointer (&info) : NULL;
}

static GPtrArray *
scripted_list_snapshots (DfsProvider *self G_GNUC_UNUSED, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("list_snapshots", cancellable, error))
    return NULL;
  g_autoptr (GPtrArray) infos =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  for (guint i = 0; i < current->snapshots->len; i++)
    g_ptr_array_add (infos,
                     dfs_snapshot_info_copy (((Snapshot *) current->snapshots->pdata[i])->info));
  return end_call ("list_snapshots", NULL, cancellable, error) ? g_steal_pointer (&infos) : NULL;
}

static gboolean
scripted_delete_snapshot (DfsProvider *self G_GNUC_UNUSED, const char *id,
                          GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&current->lock);
  if (!begin_call ("delete_snapshot", cancellable, error))
    return FALSE;
  g_ptr_array_remove (current->snapshots, find_snapshot (id, NULL));
  return end_call ("delete_snapshot", NULL, cancellable, error);
}

/* The linker takes this one, and so leaves out provider/adapters/adapters.c. */
DfsProvider *
dfs_provider_new (DfsPoolConfig *config, const DfsProviderOptions *options, GError **error)
{
  return dfs_provider_new_with_adapter (&current->adapter, config, options, error);
}

/* The test's side. */

Backend *
backend_new (const BackendOptions *options)
{
  static const char *const no_keys[] = { NULL };
  Backend *self = g_new (Backend, 1);
  *self = (Backend){
    .adapter = { .name = "scripted",
                 .keys = no_keys,
                 .size = sizeof (DfsProvider),
                 .init = scripted_init,
                 .check = scripted_check,
                 .list = scripted_list,
                 .get = scripted_get,
                 .create = scripted_create,
                 .destroy = scripted_destroy,
                 .exec = scripted_exec,
                 .pause = scripted_pause,
                 .resume = scripted_resume,
                 .set_ttl = scripted_set_ttl,
                 .fork = scripted_fork,
                 .restore = options->has_restore ? scripted_restore : NULL,
                 .snapshot = scripted_snapshot,
                 .list_snapshots = scripted_list_snapshots,
                 .delete_snapshot = scripted_delete_snapshot },
    .guests_dir = g_strdup (options->guests_dir),
    .sandboxes = g_ptr_array_new_with_free_func (sandbox_free),
    .snapshots = g_ptr_array_new_with_free_func (snapshot_free),
    .calls = g_ptr_array_new (),
  };
  g_mutex_init (&self->lock);
  g_cond_init (&self->released);
  g_assert (current == NULL);
  return current = self;
}

void
backend_free (Backend *self)
{
  current = NULL;
  g_ptr_array_unref (self->sandboxes);
  g_ptr_array_unref (self->snapshots);
  g_ptr_array_unref (self->calls);
  g_free (self->guests_dir);
  g_free (self->held_point);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->released);
  g_free (self);
}

void
backend_add_sandbox (Backend *self, const char *name, guint lifetime)
{
  DFS_LOCK (&self->lock);
  add_sandbox (name, lifetime, "new");
}

void
backend_delete_sandbox (Backend *self, const char *name)
{
  DFS_LOCK (&self->lock);
  find_named (name)->info->state = DFS_STATE_GONE;
}

void
backend_add_snapshot (Backend *self, const char *name, const char *disk)
{
  DFS_LOCK (&self->lock);
  add_snapshot (name, disk);
}

void
backend_set_running_job (Backend *self, const char *name, GuestJob job)
{
  DFS_LOCK (&self->lock);
  guest_set_running_job (find_named (name)->guest, job);
}

DfsState
backend_get_state (Backend *self, const char *name)
{
  DFS_LOCK (&self->lock);
  Sandbox *sandbox = find_named (name);
  return sandbox != NULL ? sandbox->info->state : DFS_STATE_GONE;
}

GPtrArray *
backend_list (Backend *self)
{
  DFS_LOCK (&self->lock);
  return list_except (NULL);
}

char *
backend_describe_disks (Backend *self)
{
  DFS_LOCK (&self->lock);
  GString *text = g_string_new (NULL);
  g_autoptr (GPtrArray) infos = list_except (NULL);
  for (guint i = 0; i < infos->len; i++)
    {
      const char *name = ((DfsSandboxInfo *) infos->pdata[i])->name;
      g_string_append_printf (text, "%s=%s ", name, guest_get_disk (find_named (name)->guest));
    }
  for (guint i = 0; i < self->snapshots->len; i++)
    {
      const Snapshot *snapshot = self->snapshots->pdata[i];
      g_string_append_printf (text, "@%s=%s ", snapshot->info->name, snapshot->disk);
    }
  return g_strchomp (g_string_free (text, FALSE));
}

guint
backend_count (Backend *self, const char *call)
{
  DFS_LOCK (&self->lock);
  guint count = 0;
  for (guint i = 0; i < self->calls->len; i++)
    count += g_str_equal (self->calls->pdata[i], call);
  return count;
}

void
backend_fail (Backend *self, const char *call)
{
  DFS_LOCK (&self->lock);
  self->failing_call = call;
}

void
backend_omit_from_next_list (Backend *self, const char *name)
{
  DFS_LOCK (&self->lock);
  self->omitted_name = name;
}

static void
set_hold (Backend *self, const char *point, guint nth)
{
  DFS_LOCK (&self->lock);
  g_assert (!self->is_holding);
  g_clear_pointer (&self->held_point, g_free);
  self->hold_point = point;
  self->hold_countdown = nth;
}

void
backend_hold_at (Backend *self, const char *point)
{
  set_hold (self, point, 0);
}

void
backend_hold_nth (Backend *self, guint nth)
{
  set_hold (self, NULL, nth);
}

const char *
backend_get_held (Backend *self)
{
  DFS_LOCK (&self->lock);
  return self->held_point;
}

void
backend_release (Backend *self)
{
  DFS_LOCK (&self->lock);
  self->hold_point = NULL;
  self->hold_countdown = 0;
  self->is_holding = FALSE;
  g_cond_broadcast (&self->released);
}
