/* Background work that its owner can cancel and wait for. */
#pragma once

#include "base/wait.h"

typedef struct DfsCrew DfsCrew;
typedef void (*DfsTaskFunc) (gpointer data, GCancellable *cancellable);

DfsCrew *dfs_crew_new (void);
/* Never blocks. Returns %FALSE, and runs nothing, after dfs_crew_finish(). */
gboolean dfs_crew_spawn (DfsCrew *self, DfsTaskFunc func, gpointer data);
/* The same, for a task that others can cancel too. */
gboolean dfs_crew_spawn_with (DfsCrew *self, GCancellable *cancellable, DfsTaskFunc func,
                              gpointer data);
/* Lets the tasks run for up to @grace, then cancels them and waits for their end. */
void dfs_crew_finish (DfsCrew *self, gint64 grace);
gboolean dfs_crew_is_finished (DfsCrew *self);
void dfs_crew_free (DfsCrew *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCrew, dfs_crew_free)
