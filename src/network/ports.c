#include "network/ports.h"

#include "base/error.h"

typedef enum
{
  UNKNOWN,
  OPENING,
  LISTENING,
  FAILED,
  CLOSING,
} State;

typedef struct
{
  State state;
  guint number;
  GError *failure;
} Port;

struct DfsPorts
{
  GHashTable *all; /* the number that was asked for, to its Port */
};

static void
port_free (gpointer data)
{
  Port *port = data;
  g_clear_error (&port->failure);
  g_free (port);
}

DfsPorts *
dfs_ports_new (void)
{
  DfsPorts *self = g_new (DfsPorts, 1);
  self->all = g_hash_table_new_full (NULL, NULL, NULL, port_free);
  return self;
}

void
dfs_ports_free (DfsPorts *self)
{
  g_hash_table_unref (self->all);
  g_free (self);
}

static Port *
find (DfsPorts *self, guint number)
{
  return g_hash_table_lookup (self->all, GUINT_TO_POINTER (number));
}

static Port *
find_or_add (DfsPorts *self, guint number)
{
  if (find (self, number) == NULL)
    g_hash_table_insert (self->all, GUINT_TO_POINTER (number), g_new0 (Port, 1));
  return find (self, number);
}

void
dfs_ports_doubt (DfsPorts *self)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->all);
  for (Port *port; g_hash_table_iter_next (&iter, NULL, (gpointer *) &port);)
    port->state = UNKNOWN;
}

void
dfs_ports_add_leftover (DfsPorts *self, guint port)
{
  find_or_add (self, port);
}

gboolean
dfs_ports_match (DfsPorts *self, const DfsPortList *wanted, gboolean retry)
{
  for (guint i = 0; i < wanted->len; i++)
    {
      const Port *port = find (self, g_array_index (wanted, guint, i));
      if (port == NULL || (port->state != LISTENING && (retry || port->state != FAILED)))
        return FALSE;
    }
  return g_hash_table_size (self->all) <= wanted->len;
}

static gboolean
has (const DfsPortList *list, guint number)
{
  for (guint i = 0; i < list->len; i++)
    if (g_array_index (list, guint, i) == number)
      return TRUE;
  return FALSE;
}

void
dfs_ports_ask (DfsPorts *self, DfsTunnel *tunnel, const DfsPortList *wanted)
{
  for (guint i = 0; i < wanted->len; i++)
    find_or_add (self, g_array_index (wanted, guint, i));
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->all);
  Port *port;
  for (gpointer key; g_hash_table_iter_next (&iter, &key, (gpointer *) &port);)
    {
      State next = has (wanted, GPOINTER_TO_UINT (key)) ? OPENING : CLOSING;
      if (next == CLOSING && key == NULL)
        g_hash_table_iter_remove (&iter);
      else if (port->state != next && !(next == OPENING && port->state == LISTENING))
        {
          (next == OPENING ? dfs_tunnel_listen : dfs_tunnel_unlisten) (tunnel,
                                                                       GPOINTER_TO_UINT (key));
          port->state = next;
        }
    }
}

gboolean
dfs_ports_wait (DfsPorts *self, DfsTunnel *tunnel, gint64 timeout, GCancellable *cancellable,
                GError **error)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->all);
  Port *port;
  for (gpointer key; g_hash_table_iter_next (&iter, &key, (gpointer *) &port);)
    {
      if (port->state != OPENING && port->state != CLOSING)
        continue;
      g_clear_error (&port->failure);
      port->number = dfs_tunnel_wait_answer (tunnel, GPOINTER_TO_UINT (key), timeout, cancellable,
                                             &port->failure);
      if (port->number == 0 && port->failure->domain != DFS_ERRNO)
        return dfs_propagate (error, &port->failure);
      if (port->state == CLOSING)
        g_hash_table_iter_remove (&iter);
      else
        port->state = port->number != 0 ? LISTENING : FAILED;
    }
  return TRUE;
}

guint
dfs_ports_get (DfsPorts *self, guint port, GError **error)
{
  const Port *found = find (self, port);
  if (found != NULL && found->state == LISTENING)
    return found->number;
  if (found != NULL && found->failure != NULL)
    g_propagate_error (error, g_error_copy (found->failure));
  else
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The sandbox does not listen on port %u", port);
  return 0;
}

void
dfs_ports_settle (DfsPorts *self)
{
  Port *port = find (self, 0);
  if (port == NULL || port->state != LISTENING)
    return;
  g_hash_table_steal (self->all, NULL);
  g_hash_table_insert (self->all, GUINT_TO_POINTER (port->number), port);
}
