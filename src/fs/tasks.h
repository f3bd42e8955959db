/* Work on other threads that must end before the mount does. */
#pragma once

#include <gio/gio.h>

typedef struct DfsTasks DfsTasks;

DfsTasks *dfs_tasks_new (void);
void dfs_tasks_free (DfsTasks *self);

/* Runs @func, which must yield to @cancellable. Returns %FALSE, and does not, once stopped. */
gboolean dfs_tasks_start (DfsTasks *self, GCancellable *cancellable, void (*func) (gpointer data),
                          gpointer data);
/* Cancels every task and waits for them. */
void dfs_tasks_stop (DfsTasks *self);
gboolean dfs_tasks_are_stopped (DfsTasks *self);
