#include "base/error.h"
#include "provider/lib/limiter.h"

#define LONG_WINDOW DFS_SECONDS (3600)
#define SHORT_WINDOW DFS_MILLISECONDS (200)
#define TIME_TO_QUEUE DFS_MILLISECONDS (300)

typedef struct
{
  DfsLimiter *limiter;
  DfsPriority priority;
  const char *owner;
  GCancellable *cancellable;
  GAsyncQueue *served; /* of owners */
} Caller;

static void
take (DfsLimiter *limiter, DfsPriority priority, int count)
{
  for (int i = 0; i < count; i++)
    g_assert_true (dfs_limiter_acquire (limiter, priority, NULL, NULL, NULL));
}

/* A cancelled caller gets through only if it need not wait. */
static gboolean
goes_at_once (DfsLimiter *limiter, DfsPriority priority)
{
  g_autoptr (GCancellable) cancelled = g_cancellable_new ();
  g_cancellable_cancel (cancelled);
  return dfs_limiter_acquire (limiter, priority, NULL, cancelled, NULL);
}

static void
test_reserves (void)
{
  g_autoptr (DfsLimiter) limiter = dfs_limiter_get (NULL, 100, LONG_WINDOW);
  take (limiter, DFS_PRIORITY_PREFETCH, 74);
  g_assert_false (dfs_limiter_is_short (limiter));
  take (limiter, DFS_PRIORITY_PREFETCH, 1);
  g_assert_true (dfs_limiter_is_short (limiter));
  g_autoptr (GError) error = NULL;
  g_assert_false (dfs_limiter_acquire (limiter, DFS_PRIORITY_PREFETCH, NULL, NULL, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_THROTTLED);

  take (limiter, DFS_PRIORITY_BULK, 15);
  g_assert_false (goes_at_once (limiter, DFS_PRIORITY_BULK));
  take (limiter, DFS_PRIORITY_INTERACTIVE, 10);
  g_assert_false (goes_at_once (limiter, DFS_PRIORITY_INTERACTIVE));
}

static void
test_keys (void)
{
  g_autoptr (DfsLimiter) first = dfs_limiter_get ("a", 1, LONG_WINDOW);
  g_autoptr (DfsLimiter) same = dfs_limiter_get ("a", 1, LONG_WINDOW);
  g_autoptr (DfsLimiter) other = dfs_limiter_get ("b", 1, LONG_WINDOW);
  g_autoptr (DfsLimiter) unlimited = dfs_limiter_get (NULL, 0, LONG_WINDOW);
  take (first, DFS_PRIORITY_INTERACTIVE, 1);
  g_assert_false (goes_at_once (same, DFS_PRIORITY_INTERACTIVE));
  g_assert_true (goes_at_once (other, DFS_PRIORITY_INTERACTIVE));
  take (unlimited, DFS_PRIORITY_PREFETCH, 10000);
  g_assert_false (dfs_limiter_is_short (unlimited));
}

static void
test_window (void)
{
  g_autoptr (DfsLimiter) limiter = dfs_limiter_get (NULL, 5, SHORT_WINDOW);
  gint64 start = dfs_monotonic_time ();
  take (limiter, DFS_PRIORITY_INTERACTIVE, 11);
  g_assert_cmpint (dfs_monotonic_time () - start, >=, 2 * SHORT_WINDOW);
}

static gpointer
call (gpointer data)
{
  Caller *caller = data;
  if (dfs_limiter_acquire (caller->limiter, caller->priority, caller->owner, caller->cancellable,
                           NULL))
    g_async_queue_push (caller->served, (gpointer) caller->owner);
  return NULL;
}

static void
test_order (void)
{
  static const char *const arrivals[] = { "bulk", "busy", "busy", "busy", "quiet" };
  static const char *const order[] = { "busy", "quiet", "busy", "busy" };
  g_autoptr (DfsLimiter) limiter = dfs_limiter_get ("order", 1, LONG_WINDOW);
  g_autoptr (GAsyncQueue) served = g_async_queue_new ();
  g_autoptr (GCancellable) cancellable = g_cancellable_new ();
  take (limiter, DFS_PRIORITY_INTERACTIVE, 1);

  Caller callers[G_N_ELEMENTS (arrivals)];
  GThread *threads[G_N_ELEMENTS (arrivals)];
  for (gsize i = 0; i < G_N_ELEMENTS (arrivals); i++)
    {
      callers[i] = (Caller){ limiter, i == 0 ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE,
                             g_intern_static_string (arrivals[i]), cancellable, served };
      threads[i] = g_thread_new (NULL, call, &callers[i]);
      g_usleep (TIME_TO_QUEUE);
    }

  /* Raising the limit by one lets one caller through. */
  for (guint i = 0; i < G_N_ELEMENTS (order); i++)
    {
      dfs_limiter_unref (dfs_limiter_get ("order", i + 2, LONG_WINDOW));
      g_assert_cmpstr (g_async_queue_pop (served), ==, order[i]);
    }
  g_cancellable_cancel (cancellable);
  for (gsize i = 0; i < G_N_ELEMENTS (threads); i++)
    g_thread_join (threads[i]);
  g_assert_cmpint (g_async_queue_length (served), ==, 0);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/limiter/reserves", test_reserves);
  g_test_add_func ("/limiter/keys", test_keys);
  g_test_add_func ("/limiter/window", test_window);
  g_test_add_func ("/limiter/order", test_order);
  return g_test_run ();
}
