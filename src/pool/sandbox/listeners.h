/* The ports of this machine that lead to one sandbox. Thread-safe. */
#pragma once

#include "base/json.h"
#include "base/loopback.h"
#include "base/task-group.h"

typedef struct DfsListeners DfsListeners;

/* Serves one connection of our own user, on a thread of its own, until it ends or is cancelled. */
typedef void (*DfsServeFunc) (gpointer data, GSocket *peer, guint port, GCancellable *cancellable);

/* @pool and @sandbox are for messages, and must outlast it. */
DfsListeners *dfs_listeners_new (DfsTaskGroup *tasks, const char *pool, const char *sandbox);
void dfs_listeners_free (DfsListeners *self);

/* Returns the local port that leads to @port, or 0. A @port of 0 finds any. */
guint dfs_listeners_find (DfsListeners *self, guint port);
/* Takes @socket, and @data, which must keep @self alive. */
gboolean dfs_listeners_add (DfsListeners *self, guint port, DfsListeningSocket *socket,
                            DfsServeFunc serve, gpointer data, GDestroyNotify free_data,
                            GError **error);
/* These end the connections too, and return once the local ports are free. */
gboolean dfs_listeners_remove (DfsListeners *self, guint port);
void dfs_listeners_close (DfsListeners *self);

/* Appends {port, local} for each to @array. */
void dfs_listeners_describe (DfsListeners *self, json_object *array);
