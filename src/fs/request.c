#include "fs/request.h"

#include <errno.h>

#include "base/report.h"
#include "base/wait.h"
#include "fs/signals.h"

#define SIGNAL_POLL_INTERVAL DFS_MILLISECONDS (50)

/* A request that waits on another thread ("parked"), with its own copy of the arguments. */
typedef struct
{
  DfsRequest request;
  DfsHandler handler;
  gpointer serial;
  pid_t caller;
  GCancellable *cancellable;
  GCancellable *answered;
} Parked;

static void
parked_clear (gpointer data)
{
  Parked *self = data;
  g_free ((char *) self->request.name);
  g_free ((char *) self->request.other_name);
  g_free ((char *) self->request.data);
  g_object_unref (self->cancellable);
  g_object_unref (self->answered);
}

static void
parked_unref (Parked *self)
{
  g_atomic_rc_box_release_full (self, parked_clear);
}

static void
reply_error (DfsRequest *request, const GError *error)
{
  int number = dfs_error_to_errno (error);
  if (dfs_error_is (error, DFS_ERROR_NOT_FOUND) && request->file.fh != 0)
    number = ESTALE;
  /* Programs retry after EINTR. */
  if (number == EINTR && dfs_task_group_is_finished (request->fs->tasks))
    number = ENOTCONN;
  /* The kernel takes ENOSYS to mean that the operation never works, in any sandbox. */
  fuse_reply_err (request->req, number == ENOSYS ? ENOTSUP : number);
}

/* The kernel interrupts a request only once, so we poll for a Ctrl-C after a stray signal. */
static void
watch_signals (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  Parked *self = data;
  do
    if (dfs_signals_end_thread (self->caller))
      {
        g_cancellable_cancel (self->cancellable);
        break;
      }
  while (dfs_sleep (SIGNAL_POLL_INTERVAL, self->answered, NULL));
  parked_unref (self);
}

/* libfuse may call this just after the reply, so it gets a number and not a pointer. */
static void
on_interrupt (fuse_req_t req, void *serial)
{
  DfsFs *fs = fuse_req_userdata (req);
  g_mutex_lock (&fs->lock);
  Parked *self = g_hash_table_lookup (fs->parked, serial);
  if (self != NULL)
    g_atomic_rc_box_acquire (self);
  g_mutex_unlock (&fs->lock);

  if (self == NULL
      || dfs_task_group_spawn_with (fs->tasks, self->answered, watch_signals, self, NULL))
    return;
  /* With no thread to watch for later signals, any signal ends the wait. */
  g_cancellable_cancel (self->cancellable);
  parked_unref (self);
}

static void
unpark (Parked *self)
{
  DfsFs *fs = self->request.fs;
  g_mutex_lock (&fs->lock);
  g_hash_table_remove (fs->parked, self->serial);
  g_mutex_unlock (&fs->lock);
  g_cancellable_cancel (self->answered);
  parked_unref (self);
}

static void
run_parked (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  Parked *self = data;
  g_autoptr (GError) error = NULL;
  if (self->request.closing && dfs_signals_killed_thread (self->caller))
    g_cancellable_cancel (self->cancellable);
  if (!self->handler (&self->request, self->cancellable, &error))
    reply_error (&self->request, error);
  unpark (self);
}

static void
park (const DfsRequest *request, DfsHandler handler)
{
  DfsFs *fs = request->fs;
  Parked *self = g_atomic_rc_box_new (Parked);
  *self = (Parked){ .request = *request,
                    .handler = handler,
                    .caller = fuse_req_ctx (request->req)->pid,
                    .cancellable = g_cancellable_new (),
                    .answered = g_cancellable_new () };
  self->request.name = g_strdup (request->name);
  self->request.other_name = g_strdup (request->other_name);
  self->request.data = g_memdup2 (request->data, request->size);

  g_mutex_lock (&fs->lock);
  self->serial = GSIZE_TO_POINTER (++fs->last_serial);
  g_hash_table_insert (fs->parked, self->serial, self);
  g_mutex_unlock (&fs->lock);

  fuse_req_interrupt_func (request->req, on_interrupt, self->serial);
  g_autoptr (GError) error = NULL;
  if (!dfs_task_group_spawn_with (fs->tasks, self->cancellable, run_parked, self, &error))
    {
      dfs_report (NULL, NULL, error);
      reply_error (&self->request, error);
      unpark (self);
    }
}

void
dfs_request_run (DfsRequest *request, fuse_req_t req, DfsHandler handler)
{
  request->fs = fuse_req_userdata (req);
  request->req = req;

  g_autoptr (GError) error = NULL;
  if (handler (request, DFS_NO_WAIT, &error))
    return;
  if (dfs_error_is (error, DFS_ERROR_WOULD_BLOCK))
    park (request, handler);
  else
    reply_error (request, error);
}

gboolean
dfs_request_refuse (GError **error, int number)
{
  g_set_error_literal (error, DFS_ERRNO, number, g_strerror (number));
  return FALSE;
}

gboolean
dfs_request_reply_ok (DfsRequest *request)
{
  fuse_reply_err (request->req, 0);
  return TRUE;
}

void
dfs_request_set_owner (DfsRequest *request, struct stat *attr)
{
  attr->st_uid = request->fs->uid;
  attr->st_gid = request->fs->gid;
}

gboolean
dfs_request_reply_attr (DfsRequest *request, struct stat *attr, double timeout)
{
  dfs_request_set_owner (request, attr);
  fuse_reply_attr (request->req, attr, timeout);
  return TRUE;
}

gboolean
dfs_request_reply_data (DfsRequest *request, const void *data, gsize size)
{
  fuse_reply_buf (request->req, data, size);
  return TRUE;
}

gboolean
dfs_request_reply_range (DfsRequest *request, const char *data, gsize size)
{
  if ((guint64) request->offset >= size)
    return dfs_request_reply_data (request, NULL, 0);
  return dfs_request_reply_data (request, data + request->offset,
                                 MIN (request->size, size - (gsize) request->offset));
}
