/* differently unmount. */
#include "base/config/files.h"
#include "base/thread.h"
#include "base/wait.h"
#include "cli/command.h"
#include "cli/mount.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#define PROGRESS_INTERVAL DFS_SECONDS (1)

enum
{
  DAEMON_MILLISECONDS = 10 * 1000
};

typedef struct
{
  gint64 bytes;
  gint64 changes;
  gint64 refused;
  gint64 stranded; /* their sandbox has gone, so waiting does not help */
} Backlog;

/* Adds a pool's stats or a sandbox's info. Returns whether that has changes to wait for. */
static gboolean
backlog_add (Backlog *self, json_object *counters)
{
  gint64 bytes = dfs_json_get_int (counters, "pending_bytes", 0);
  gint64 changes = dfs_json_get_int (counters, "pending_changes", 0);
  gint64 refused = dfs_json_get_int (counters, "refused_changes", 0);
  self->bytes += bytes;
  self->changes += changes;
  self->refused += refused;
  self->stranded += dfs_json_get_int (counters, "stranded_changes", 0);
  return bytes > 0 || changes > 0 || refused > 0;
}

/* Returns: (transfer full): the directories of the pools that hold changes */
static GPtrArray *
measure (const char *mount, Backlog *out_backlog, GError **error)
{
  g_autoptr (json_object) stats = dfs_mount_read_json (mount, "stats", error);
  if (stats == NULL)
    return NULL;
  json_object *counters = dfs_json_get (stats, "pools", json_type_object);
  if (counters == NULL)
    {
      dfs_fail_errno (error, EBADMSG, "Cannot read %s/stats", mount);
      return NULL;
    }
  *out_backlog = (Backlog){ 0 };
  GPtrArray *pools = g_ptr_array_new_with_free_func (g_free);
  json_object_iter pool;
  json_object_object_foreachC (counters, pool)
  {
    if (backlog_add (out_backlog, pool.val))
      g_ptr_array_add (pools, g_build_filename (mount, "pools", pool.key, NULL));
  }
  return pools;
}

typedef struct
{
  const char *mount;
  GCancellable *done;
} Progress;

static gpointer
show_progress (gpointer data)
{
  const Progress *self = data;
  gint64 shown = -1;
  do
    {
      Backlog backlog;
      g_autoptr (GPtrArray) pools = measure (self->mount, &backlog, NULL);
      if (pools == NULL || backlog.changes == 0 || backlog.changes + backlog.bytes == shown)
        continue;
      shown = backlog.changes + backlog.bytes;
      g_autofree char *size = g_format_size_full (backlog.bytes, G_FORMAT_SIZE_IEC_UNITS);
      dfs_say ("Changes to send: %" G_GINT64_FORMAT " (%s)", backlog.changes, size);
    }
  while (dfs_sleep (PROGRESS_INTERVAL, self->done, NULL));
  return NULL;
}

static gboolean
sync_sandbox (const char *directory, GError **error)
{
  Backlog backlog = { 0 };
  g_autoptr (json_object) info = dfs_mount_read_json (directory, "info", NULL);
  if (info != NULL && !backlog_add (&backlog, info))
    return TRUE;

  g_autoptr (json_object) request = json_object_new_object ();
  dfs_json_set_string (request, "op", "sync");
  g_autoptr (DfsControl) control = dfs_control_open (directory, error);
  if (control == NULL || !dfs_control_request (control, request, error))
    return FALSE;
  g_autoptr (json_object) result = dfs_control_receive (control, error);
  return result != NULL;
}

static gboolean
sync_pool (const char *directory)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GDir) listing = g_dir_open (directory, 0, &error);
  if (listing == NULL)
    {
      dfs_complain (error);
      return FALSE;
    }
  gboolean synced = TRUE;
  for (const char *name; (name = g_dir_read_name (listing)) != NULL;)
    {
      g_autofree char *sandbox = g_build_filename (directory, name, NULL);
      if (!dfs_name_is_valid (name) || sync_sandbox (sandbox, &error))
        continue;
      g_prefix_error (&error, "%s: ", sandbox);
      dfs_complain (error);
      g_clear_error (&error);
      synced = FALSE;
    }
  return synced;
}

/* The mount sends to all sandboxes side by side; we only wait for one after the other. */
static gboolean
sync_pools (const char *mount, GPtrArray *pools)
{
  g_autoptr (GCancellable) done = g_cancellable_new ();
  Progress progress = { mount, done };
  GThread *thread = dfs_thread_new ("progress", show_progress, &progress, NULL);
  gboolean synced = TRUE;
  for (guint i = 0; i < pools->len; i++)
    synced = sync_pool (pools->pdata[i]) && synced;
  g_cancellable_cancel (done);
  g_clear_pointer (&thread, g_thread_join);
  return synced;
}

static gboolean
drain (const char *mount, GError **error)
{
  Backlog backlog;
  g_autoptr (GPtrArray) before = measure (mount, &backlog, error);
  gboolean synced = before != NULL && (before->len == 0 || sync_pools (mount, before));
  g_autoptr (GPtrArray) after = before != NULL ? measure (mount, &backlog, error) : NULL;
  if (after == NULL)
    {
      g_prefix_error (error, "Cannot tell whether everything landed. ");
      return FALSE;
    }
  if (synced && after->len == 0 && backlog.stranded == 0)
    return TRUE;
  return dfs_fail (error, DFS_ERROR_UNAVAILABLE,
                   "The next mount sends those that are pending; the others are in the folder "
                   "'refused' of the state directory",
                   "Not all changes have landed: %" G_GINT64_FORMAT " pending, %" G_GINT64_FORMAT
                   " refused, %" G_GINT64_FORMAT " for a sandbox that has gone",
                   backlog.changes, backlog.refused, backlog.stranded);
}

static gboolean
detach (const char *mount, GError **error)
{
  static const char remedy[] = "Close its files and leave its directories; 'fuser -vm MOUNTPOINT' "
                               "shows who has not";
  /* GSubprocess needs a thread, and aborts without one. */
  const char *argv[] = { "fusermount3", "-u", "--", mount, NULL };
  int status;
  return g_spawn_sync (NULL, (char **) argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
                       &status, error)
         && (status == 0
             || dfs_fail (error, DFS_ERROR_INVALID_STATE, remedy, "Cannot unmount %s", mount));
}

static gboolean
has_open (pid_t pid, const char *path)
{
  g_autofree char *real = realpath (path, NULL);
  g_autofree char *folder = g_strdup_printf ("/proc/%d/fd", (int) pid);
  g_autoptr (GDir) descriptors = real != NULL ? g_dir_open (folder, 0, NULL) : NULL;
  for (const char *name; descriptors != NULL && (name = g_dir_read_name (descriptors)) != NULL;)
    {
      g_autofree char *link = g_build_filename (folder, name, NULL);
      g_autofree char *target = g_file_read_link (link, NULL);
      if (g_strcmp0 (target, real) == 0)
        return TRUE;
    }
  return FALSE;
}

/* Returns a pidfd, which becomes readable when the daemon has ended, or -1. */
static DfsFd
open_daemon (const char *mount)
{
  g_autoptr (json_object) stats = dfs_mount_read_json (mount, "stats", NULL);
  const char *state_dir = dfs_json_get_string (stats, "state_dir");
  if (state_dir == NULL)
    return -1;
  /* If the daemon is in another PID namespace, its number is someone else's here. */
  pid_t pid = (pid_t) dfs_json_get_int (stats, "pid", 0);
  g_autofree char *lock = g_build_filename (state_dir, "mount.lock", NULL);
  return has_open (pid, lock) ? (DfsFd) syscall (SYS_pidfd_open, pid, 0) : -1;
}

static int
unmount_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autofree char *mount = dfs_mount_resolve (words[0], &error);
  if (mount == NULL)
    return dfs_complain (error);

  int status = drain (mount, &error) ? EXIT_SUCCESS : dfs_complain (error);
  g_clear_error (&error);
  g_auto (DfsFd) daemon = open_daemon (mount);
  if (!detach (mount, &error))
    return dfs_complain (error);
  if (daemon < 0)
    return status;
  /* A bind mount or another mount namespace would keep the daemon running. Before it exits, it
   * sends whatever was written since drain(). */
  syscall (SYS_pidfd_send_signal, daemon, SIGTERM, NULL, 0);
  GPollFD ended = { .fd = daemon, .events = G_IO_IN };
  if (status == EXIT_SUCCESS && g_poll (&ended, 1, DAEMON_MILLISECONDS) == 0)
    dfs_say ("The daemon has not ended yet: it may be sending changes that came in meanwhile.");
  return status;
}

const DfsCommand dfs_command_unmount = {
  .name = "unmount",
  .synopsis = "MOUNTPOINT",
  .summary = "Send what is pending, then unmount; exit 1 if anything is left",
  .examples = "  differently unmount ~/sbx || echo 'some changes have not landed'\n",
  .main = unmount_main,
};
