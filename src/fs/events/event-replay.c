#include "fs/events/event-replay.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/report.h"
#include "base/thread.h"
#include "cache/watch.h"
#include "fs/handle.h"
#include "fs/inodes.h"

struct DfsEventReplay
{
  DfsFs *fs;
  atomic_int thread; /* 0 while there is none */

  GMutex lock; /* for the rest, which determines the replies to the replay thread's current call */
  DfsEventRoute *route;
  gboolean hides_last;
  gboolean was_recognised; /* the call has come to us, and as a replayed one */
  gboolean has_shown_last;
};

typedef struct
{
  DfsEventReplay *event_replay;
  GArray *events;
  GCancellable *cancellable;
  DfsNode *dir; /* the one that is open as dir_fd */
  int dir_fd;
} Task;

DfsEventReplay *
dfs_event_replay_new (DfsFs *fs)
{
  DfsEventReplay *self = g_new0 (DfsEventReplay, 1);
  self->fs = fs;
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_event_replay_free (DfsEventReplay *self)
{
  g_mutex_clear (&self->lock);
  g_free (self);
}

gboolean
dfs_event_replay_is_caller (DfsEventReplay *self, pid_t caller)
{
  return caller != 0 && caller == self->thread;
}

/* The daemon's side: replies to the replay thread's requests. */

/* Returns: (transfer full): what the route has under the request's name */
static DfsNode *
follow_route (DfsRequest *request, gboolean makes, GError **error)
{
  DfsEventReplay *self = request->fs->event_replay;
  DFS_LOCK (&self->lock);
  const DfsEventRoute *route = self->route;
  guint index;
  if (route != NULL && g_ptr_array_find (route->nodes, dfs_inodes_get_node (request->ino), &index)
      && index < route->names->len && g_str_equal (route->names->pdata[index], request->name))
    {
      gboolean is_last = index + 1 == route->names->len;
      self->has_shown_last |= is_last;
      if (makes || !is_last || !self->hides_last)
        return dfs_node_ref (route->nodes->pdata[index + 1]);
    }
  dfs_request_refuse (error, ENOENT);
  return NULL;
}

static gboolean
reply_from_route (DfsRequest *request, gboolean makes, GError **error)
{
  g_autoptr (DfsNode) node = follow_route (request, makes, error);
  if (node == NULL)
    return FALSE;
  struct fuse_entry_param entry = { .ino = dfs_inodes_add_node (request->fs, node) };
  dfs_node_peek (node, &entry.attr);
  dfs_request_set_owner (request, &entry.attr);
  fuse_reply_entry (request->req, &entry);
  return TRUE;
}

static gboolean
replay_lookup (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  return reply_from_route (request, FALSE, error);
}

static gboolean
replay_make (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  return reply_from_route (request, TRUE, error);
}

/* On success the kernel marks the inode that it has cached for this name as dead, and that may be a
 * newer file. ESTALE makes it look the name up again first. */
static gboolean
replay_remove (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  DfsEventReplay *self = request->fs->event_replay;
  g_mutex_lock (&self->lock);
  gboolean is_old_node = self->has_shown_last;
  g_mutex_unlock (&self->lock);
  return is_old_node ? dfs_request_reply_ok (request) : dfs_request_refuse (error, ESTALE);
}

static void
recognise (DfsRequest *request)
{
  DfsEventReplay *self = request->fs->event_replay;
  DFS_LOCK (&self->lock);
  self->was_recognised = TRUE;
}

static gboolean
replay_attrs (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
              GError **error G_GNUC_UNUSED)
{
  struct stat attr;
  recognise (request);
  dfs_node_peek (dfs_inodes_get_node (request->ino), &attr);
  return dfs_request_reply_attr (request, &attr, 0);
}

static gboolean
refuse_to_read (DfsRequest *request G_GNUC_UNUSED, GCancellable *cancellable G_GNUC_UNUSED,
                GError **error)
{
  return dfs_request_refuse (error, EBADF);
}

static void
handle_release (DfsHandle *handle)
{
  g_free (handle);
}

static gboolean
replay_open (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED,
             GError **error G_GNUC_UNUSED)
{
  static const DfsHandleType type = { .read = refuse_to_read, .release = handle_release };
  recognise (request);
  request->file.keep_cache = TRUE;
  return dfs_handle_reply_open (request, g_new0 (DfsHandle, 1), &type);
}

const DfsNodeOps dfs_event_replay_ops = {
  .lookup = replay_lookup,
  .getattr = replay_attrs,
  .setattr = replay_attrs,
  .make = replay_make,
  .unlink = replay_remove,
  .rmdir = replay_remove,
  .open = replay_open,
};

/* The replay thread's side: the system calls. */

static void
expect (DfsEventReplay *self, DfsEventRoute *route, gboolean hides_last)
{
  DFS_LOCK (&self->lock);
  self->route = route;
  self->hides_last = hides_last;
  self->was_recognised = self->has_shown_last = FALSE;
}

static gboolean
was_recognised (DfsEventReplay *self)
{
  DFS_LOCK (&self->lock);
  return self->was_recognised;
}

/* These two bypass the C library, because sanitizers assume that all threads share one descriptor
 * table, and this thread has its own. */

static int
open_at (int dir_fd, const char *path, int flags)
{
  return (int) syscall (SYS_openat, dir_fd, path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

static void
close_own (int fd)
{
  syscall (SYS_close, fd);
}

static void
leave_dir (Task *self)
{
  if (self->dir != NULL)
    close_own (self->dir_fd);
  self->dir = NULL;
}

/* By now the path may lead to another file system, even another mount of ours. Calls there would be
 * real, so none follows unless this directory's has come to us as a replayed one. */
static gboolean
enter_dir (Task *self, DfsEventRoute *route, DfsNode *dir)
{
  if (dir == self->dir)
    return TRUE;
  leave_dir (self);
  g_autoptr (GString) path = g_string_new (NULL);
  g_string_printf (path, "%s/pools/%s/files", self->event_replay->fs->mountpoint, route->sandbox);
  for (guint i = 0; i + 1 < route->names->len; i++)
    g_string_append_printf (path, "/%s", (const char *) route->names->pdata[i]);
  expect (self->event_replay, route, FALSE);
  self->dir_fd = open_at (AT_FDCWD, path->str, O_PATH | O_DIRECTORY);
  if (self->dir_fd < 0)
    return FALSE;
  self->dir = dir;
  struct statx attr;
  expect (self->event_replay, route, FALSE);
  if (statx (self->dir_fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_MODE, &attr) != 0
      || !was_recognised (self->event_replay))
    leave_dir (self);
  return self->dir != NULL;
}

static int
make (int dir_fd, const char *name, mode_t type)
{
  if (S_ISDIR (type))
    return mkdirat (dir_fd, name, 0);
  return S_ISLNK (type) ? symlinkat (".", dir_fd, name) : mknodat (dir_fd, name, type, 0);
}

/* Setting only the mtime counts as a write, and setting both times as a change of attributes. */
static void
touch (Task *self, DfsEventRoute *route, const char *name, DfsEventKind kind)
{
  gboolean writes = kind != DFS_EVENT_MODE_CHANGED;
  expect (self->event_replay, route, FALSE);
  int fd = open_at (self->dir_fd, name, writes ? O_WRONLY : O_RDONLY);
  if (fd < 0)
    return;
  const struct timespec times[] = { { .tv_nsec = writes ? UTIME_OMIT : UTIME_NOW },
                                    { .tv_nsec = UTIME_NOW } };
  if (was_recognised (self->event_replay) && !(kind == DFS_EVENT_MADE && route->is_empty))
    syscall (SYS_utimensat, fd, NULL, times, 0);
  close_own (fd);
}

static void
raise_event (Task *self, const DfsEvent *event, DfsEventRoute *route)
{
  if (!enter_dir (self, route, event->dir))
    return;
  expect (self->event_replay, route, event->kind == DFS_EVENT_MADE);
  if (event->kind == DFS_EVENT_REMOVED)
    unlinkat (self->dir_fd, event->name, S_ISDIR (route->type) ? AT_REMOVEDIR : 0);
  else if ((event->kind != DFS_EVENT_MADE || make (self->dir_fd, event->name, route->type) == 0)
           && S_ISREG (route->type))
    touch (self, route, event->name, event->kind);
}

static gpointer
replay_events (gpointer data)
{
  Task *self = data;
  sigset_t all;
  sigfillset (&all);
  pthread_sigmask (SIG_SETMASK, &all, NULL);
  /* After kill -9, a call that we had begun to answer ends only when /dev/fuse is closed, and that
   * would wait for this thread. So it takes a table of descriptors of its own. */
  if (syscall (SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0)
    return GINT_TO_POINTER (errno);

  g_autoptr (GHashTable) removals = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < self->events->len; i++)
    {
      DfsEvent *event = &g_array_index (self->events, DfsEvent, i);
      if (event->kind == DFS_EVENT_REMOVED)
        g_hash_table_insert (removals, event->node, event);
    }
  self->event_replay->thread = gettid ();
  for (guint i = 0; i < self->events->len && !g_cancellable_is_cancelled (self->cancellable); i++)
    {
      const DfsEvent *event = &g_array_index (self->events, DfsEvent, i);
      g_autoptr (DfsEventRoute) route = dfs_event_route_new (event, removals);
      if (route != NULL)
        raise_event (self, event, route);
      expect (self->event_replay, NULL, FALSE);
    }
  leave_dir (self);
  self->event_replay->thread = 0;
  return NULL;
}

void
dfs_event_replay_raise (DfsEventReplay *self, GArray *events, GCancellable *cancellable)
{
  g_autoptr (GError) error = NULL;
  Task task = { self, events, cancellable, NULL, -1 };
  GThread *thread = dfs_thread_new ("event-replay", replay_events, &task, &error);
  int number = thread != NULL ? GPOINTER_TO_INT (g_thread_join (thread)) : 0;
  if (number != 0)
    dfs_fail (&error, DFS_ERROR_UNSUPPORTED, "Use Linux 5.9 or later",
              "Cannot raise inotify events: %s", g_strerror (number));
  if (error != NULL)
    dfs_report (NULL, NULL, error);
}
