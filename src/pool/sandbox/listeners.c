#include "pool/sandbox/listeners.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/linked-cancellable.h"
#include "base/report.h"

#define FAILURE_PAUSE DFS_MILLISECONDS (200)

enum
{
  MAX_CONNECTIONS = 256, /* of one port */
};

typedef struct
{
  DfsListeners *all;
  guint port;
  guint local;
  DfsListeningSocket *socket;
  DfsServeFunc serve;
  gpointer data;
  GDestroyNotify free_data;
  GCancellable *removed;
  atomic_uint connections;
} Listener;

typedef struct
{
  Listener *listener;
  GSocket *peer;
} Connection;

struct DfsListeners
{
  DfsTaskGroup *tasks;
  const char *pool;
  const char *sandbox;

  GMutex lock; /* for all that follows */
  GCond shrunk;
  GPtrArray *open; /* of Listener, each of which takes itself out */
  gboolean closed;
};

DfsListeners *
dfs_listeners_new (DfsTaskGroup *tasks, const char *pool, const char *sandbox)
{
  DfsListeners *self = g_new (DfsListeners, 1);
  *self = (DfsListeners){ tasks, pool, sandbox, .open = g_ptr_array_new () };
  g_mutex_init (&self->lock);
  g_cond_init (&self->shrunk);
  return self;
}

void
dfs_listeners_free (DfsListeners *self)
{
  g_ptr_array_unref (self->open);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->shrunk);
  g_free (self);
}

static void
listener_clear (gpointer data)
{
  Listener *self = data;
  g_clear_pointer (&self->socket, dfs_loopback_stop_listening);
  g_object_unref (self->removed);
  self->free_data (self->data);
}

static void
listener_unref (Listener *self)
{
  g_atomic_rc_box_release_full (self, listener_clear);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Listener, listener_unref)

static void
report (Listener *self, const GError *error)
{
  dfs_report (self->all->pool, self->all->sandbox, error);
}

static void
serve_connection (gpointer data, GCancellable *cancellable)
{
  g_autofree Connection *connection = data;
  g_autoptr (Listener) self = connection->listener;
  g_autoptr (GSocket) peer = connection->peer;
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, self->removed, DFS_FOREVER);
  if (dfs_loopback_peer_is_ours (peer))
    self->serve (self->data, peer, self->port, dfs_linked_cancellable_get (stop));
  else
    {
      g_autoptr (GError) error = NULL;
      dfs_fail (&error, DFS_ERROR_INVALID_REQUEST,
                "Connect as the mounting user, and wait for the answer",
                "Port %u refused a program that is another user's, or that had already closed",
                self->local);
      report (self, error);
      dfs_loopback_reset (peer);
    }
  self->connections--;
}

static gboolean
accept_one (Listener *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GSocket) peer = g_socket_accept (self->socket, cancellable, error);
  if (peer == NULL)
    return FALSE;
  Connection *connection = g_new (Connection, 1);
  *connection = (Connection){ g_atomic_rc_box_acquire (self), g_object_ref (peer) };
  if (++self->connections > MAX_CONNECTIONS)
    dfs_fail (error, DFS_ERROR_CAPACITY, "Close some", "Port %u has %d connections already",
              self->local, MAX_CONNECTIONS);
  else if (dfs_task_group_spawn (self->all->tasks, serve_connection, connection, error))
    return TRUE;
  self->connections--;
  dfs_loopback_reset (peer);
  g_object_unref (connection->peer);
  listener_unref (connection->listener);
  g_free (connection);
  return FALSE;
}

static void
listen_until_removed (gpointer data, GCancellable *cancellable)
{
  g_autoptr (Listener) self = data;
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, self->removed, DFS_FOREVER);
  while (!g_cancellable_is_cancelled (dfs_linked_cancellable_get (stop)))
    {
      g_autoptr (GError) error = NULL;
      if (accept_one (self, dfs_linked_cancellable_get (stop), &error))
        continue;
      report (self, error);
      dfs_sleep (FAILURE_PAUSE, dfs_linked_cancellable_get (stop), NULL);
    }
  g_clear_pointer (&self->socket, dfs_loopback_stop_listening);
  if (!g_cancellable_is_cancelled (self->removed))
    g_message ("%s/%s: port %u is forwarded no more, as the pool was unmounted or reloaded",
               self->all->pool, self->all->sandbox, self->port);
  DFS_LOCK (&self->all->lock);
  g_ptr_array_remove (self->all->open, self);
  g_cond_broadcast (&self->all->shrunk);
}

/* A @port of 0 finds any. */
static Listener *
find (DfsListeners *self, guint port)
{
  DFS_ASSERT_LOCKED (&self->lock);
  for (guint i = 0; i < self->open->len; i++)
    if (port == 0 || ((Listener *) self->open->pdata[i])->port == port)
      return self->open->pdata[i];
  return NULL;
}

guint
dfs_listeners_find (DfsListeners *self, guint port)
{
  DFS_LOCK (&self->lock);
  Listener *found = find (self, port);
  return found != NULL ? found->local : 0;
}

gboolean
dfs_listeners_add (DfsListeners *self, guint port, DfsListeningSocket *socket, DfsServeFunc serve,
                   gpointer data, GDestroyNotify free_data, GError **error)
{
  g_autoptr (Listener) listener = g_atomic_rc_box_new (Listener);
  *listener = (Listener){ .all = self,
                          .port = port,
                          .local = dfs_loopback_get_port (socket),
                          .socket = socket,
                          .serve = serve,
                          .data = data,
                          .free_data = free_data,
                          .removed = g_cancellable_new () };
  DFS_LOCK (&self->lock);
  if (self->closed)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox %s is gone", self->sandbox);
  if (find (self, port) != NULL)
    return dfs_fail (error, DFS_ERROR_EXISTS, "Write 'unforward PORT' first",
                     "Port %u is forwarded already", port);
  if (!dfs_task_group_spawn (self->tasks, listen_until_removed, listener, error))
    return FALSE;
  g_ptr_array_add (self->open, g_steal_pointer (&listener));
  return TRUE;
}

gboolean
dfs_listeners_remove (DfsListeners *self, guint port)
{
  g_mutex_lock (&self->lock);
  Listener *found = find (self, port);
  g_autoptr (Listener) listener = found != NULL ? g_atomic_rc_box_acquire (found) : NULL;
  g_mutex_unlock (&self->lock);
  if (listener == NULL)
    return FALSE;
  g_cancellable_cancel (listener->removed);
  DFS_LOCK (&self->lock);
  while (g_ptr_array_find (self->open, listener, NULL))
    g_cond_wait (&self->shrunk, &self->lock);
  return TRUE;
}

void
dfs_listeners_close (DfsListeners *self)
{
  g_mutex_lock (&self->lock);
  self->closed = TRUE;
  g_mutex_unlock (&self->lock);
  while (dfs_listeners_remove (self, 0))
    continue;
}

void
dfs_listeners_describe (DfsListeners *self, json_object *array)
{
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < self->open->len; i++)
    {
      const Listener *listener = self->open->pdata[i];
      json_object *forward = json_object_new_object ();
      dfs_json_set_int (forward, "port", listener->port);
      dfs_json_set_int (forward, "local", listener->local);
      json_object_array_add (array, forward);
    }
}
