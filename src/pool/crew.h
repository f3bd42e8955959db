/* Background work that its owner can wait for, and cancellables made from others. */
#pragma once

#include "base/wait.h"

typedef struct DfsCrew DfsCrew;
typedef void (*DfsTaskFunc) (gpointer data, GCancellable *cancellable);

DfsCrew *dfs_crew_new (void);
/* Never blocks. Returns %FALSE, and runs nothing, after dfs_crew_finish(). */
gboolean dfs_crew_spawn (DfsCrew *self, DfsTaskFunc func, gpointer data);
/* Lets the tasks run for up to @grace, then cancels them and waits for their end. */
void dfs_crew_finish (DfsCrew *self, gint64 grace);
void dfs_crew_free (DfsCrew *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCrew, dfs_crew_free)

/* Holds a cancellable that fires when either of two others does, or when time is up. */
typedef struct DfsStop DfsStop;

/* @first and @second may be %NULL, and @patience %DFS_FOREVER. */
DfsStop *dfs_stop_new (GCancellable *first, GCancellable *second, gint64 patience);
GCancellable *dfs_stop_get (DfsStop *self);
void dfs_stop_free (DfsStop *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsStop, dfs_stop_free)
