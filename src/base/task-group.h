/* Background work that its owner can cancel and wait for. */
#pragma once

#include "base/wait.h"

typedef struct DfsTaskGroup DfsTaskGroup;
typedef void (*DfsTaskFunc) (gpointer data, GCancellable *cancellable);

DfsTaskGroup *dfs_task_group_new (void);
/* Never blocks. It fails, and runs nothing, if no thread can be started (see
 * dfs_run_in_thread()), and with %G_IO_ERROR_CANCELLED after dfs_task_group_finish(). */
gboolean dfs_task_group_spawn (DfsTaskGroup *self, DfsTaskFunc func, gpointer data,
                               GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* The same, for a task that others can cancel too. */
gboolean dfs_task_group_spawn_with (DfsTaskGroup *self, GCancellable *cancellable, DfsTaskFunc func,
                                    gpointer data, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Returns when no task runs, or after @timeout. */
void dfs_task_group_wait (DfsTaskGroup *self, gint64 timeout);
/* Lets the tasks run for up to @grace, then cancels them and waits for their end. */
void dfs_task_group_finish (DfsTaskGroup *self, gint64 grace);
gboolean dfs_task_group_is_finished (DfsTaskGroup *self);
void dfs_task_group_free (DfsTaskGroup *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTaskGroup, dfs_task_group_free)
