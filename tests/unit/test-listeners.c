#include "pool/sandbox/listeners.h"

#include <unistd.h>

#include "base/config/files.h"
#include "base/error.h"

enum
{
  SANDBOX_PORT = 80,
};

typedef struct
{
  DfsTaskGroup *tasks;
  DfsListeners *listeners;
} Fixture;

static void
set_up (Fixture *self, G_GNUC_UNUSED gconstpointer data)
{
  self->tasks = dfs_task_group_new ();
  self->listeners = dfs_listeners_new (self->tasks, "pool", "sandbox");
}

static void
tear_down (Fixture *self, G_GNUC_UNUSED gconstpointer data)
{
  dfs_listeners_close (self->listeners);
  dfs_task_group_free (self->tasks);
  dfs_listeners_free (self->listeners);
}

/* Returns a copy of the socket, such as a child that is being started holds for a moment. */
static DfsFd
forward (Fixture *self, guint *out_local, GError **error)
{
  DfsListeningSocket *socket = dfs_loopback_listen (0, NULL);
  g_assert_nonnull (socket);
  DfsFd copy = dup (g_socket_get_fd (socket));
  g_assert_cmpint (copy, >=, 0);
  *out_local = dfs_loopback_get_port (socket);
  dfs_listeners_add (self->listeners, SANDBOX_PORT, socket, NULL, NULL, g_free, error);
  return copy;
}

static void
assert_is_free (guint local)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsListeningSocket) next = dfs_loopback_listen (local, &error);
  g_assert_no_error (error);
  g_assert_nonnull (next);
}

static void
test_removal_frees_the_port_at_once (Fixture *self, G_GNUC_UNUSED gconstpointer data)
{
  guint local;
  G_GNUC_UNUSED g_auto (DfsFd) copy = forward (self, &local, NULL);
  g_assert_true (dfs_listeners_remove (self->listeners, SANDBOX_PORT));
  assert_is_free (local);
}

static void
test_refusal_frees_the_port_at_once (Fixture *self, G_GNUC_UNUSED gconstpointer data)
{
  dfs_listeners_close (self->listeners);
  guint local;
  g_autoptr (GError) error = NULL;
  G_GNUC_UNUSED g_auto (DfsFd) copy = forward (self, &local, &error);
  g_assert_error (error, DFS_ERROR, DFS_ERROR_NOT_FOUND);
  assert_is_free (local);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add ("/listeners/removal-frees-the-port-at-once", Fixture, NULL, set_up,
              test_removal_frees_the_port_at_once, tear_down);
  g_test_add ("/listeners/refusal-frees-the-port-at-once", Fixture, NULL, set_up,
              test_refusal_frees_the_port_at_once, tear_down);
  return g_test_run ();
}
