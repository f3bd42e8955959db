/* Runs the threads of a test on the frozen clock. The time moves only while all of them are
 * blocked, so a test's result does not depend on the machine's speed. For the main thread only. */
#pragma once

#include "base/wait.h"

/* Returns once every other thread waits for a lock, a condition or the clock. */
void scheduler_settle (void);

/* Lets @duration pass, and stops on the way for the timers that are due. */
void scheduler_run_for (gint64 duration);
/* Lets @duration pass in one step, as for a suspended machine. A periodic timer fires once.
 * One more second then passes, in which the timers finish their work. */
void scheduler_jump (gint64 duration);
/* Lets time pass until @is_done says so. Returns %FALSE if it has not after @timeout. */
gboolean scheduler_run_until (gboolean (*is_done) (gpointer data), gpointer data, gint64 timeout);

/* A function that runs on a thread of its own. */
typedef struct Task Task;
typedef gboolean (*TaskFunc) (gpointer data, GCancellable *cancellable, GError **error);

Task *task_start (TaskFunc func, gpointer data);
gboolean task_is_done (Task *self);
/* Waits for it, for up to 10 s on the frozen clock, and frees it.
 * Returns: 0, the errno of its error, or EDEADLK if it had to be cancelled */
int task_finish (Task *self);
/* task_start() and task_finish(). */
int task_run (TaskFunc func, gpointer data);
