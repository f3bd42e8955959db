#include "provider/lib/limiter.h"

#include "base/error.h"

enum
{
  BULK_RESERVE_DIVISOR = 10,    /* bulk requests leave a tenth of the quota unused */
  PREFETCH_RESERVE_DIVISOR = 4, /* prefetches leave a quarter */
  MARGIN_DIVISOR = 60, /* lengthens the window, as the provider counts a request later than we do */
};

typedef struct
{
  DfsPriority priority;
  gconstpointer owner;
  guint64 turn;
  GCond wake;
} Waiter;

struct DfsLimiter
{
  char *key;
  guint refs; /* under registry_lock */

  GMutex lock;
  guint limit;
  gint64 window;
  GQueue sent;    /* of gint64: when each request in the window was sent, oldest first */
  GQueue waiters; /* the next to go comes first */
  guint64 turn[DFS_PRIORITY_PREFETCH]; /* the last one served, for each priority that waits */
};

static GMutex registry_lock;
static GSList *registry;

static DfsLimiter *
find_shared (const char *key)
{
  for (GSList *link = registry; key != NULL && link != NULL; link = link->next)
    if (g_strcmp0 (((DfsLimiter *) link->data)->key, key) == 0)
      return link->data;
  return NULL;
}

static void
wake_first (DfsLimiter *self)
{
  Waiter *first = g_queue_peek_head (&self->waiters);
  if (first != NULL)
    g_cond_signal (&first->wake);
}

DfsLimiter *
dfs_limiter_get (const char *key, guint limit, gint64 window)
{
  DFS_LOCK (&registry_lock);
  DfsLimiter *self = find_shared (key);
  if (self == NULL)
    {
      self = g_new0 (DfsLimiter, 1);
      self->key = g_strdup (key);
      g_mutex_init (&self->lock);
      registry = g_slist_prepend (registry, self);
    }
  self->refs++;

  DFS_LOCK (&self->lock);
  self->limit = limit;
  self->window = window + window / MARGIN_DIVISOR;
  wake_first (self);
  return self;
}

void
dfs_limiter_unref (DfsLimiter *self)
{
  DFS_LOCK (&registry_lock);
  if (--self->refs > 0)
    return;
  registry = g_slist_remove (registry, self);
  g_queue_clear_full (&self->sent, g_free);
  g_mutex_clear (&self->lock);
  g_free (self->key);
  g_free (self);
}

static gint64
next_release (DfsLimiter *self)
{
  const gint64 *oldest = g_queue_peek_head (&self->sent);
  return oldest != NULL ? *oldest + self->window : DFS_FOREVER;
}

static gboolean
has_room (DfsLimiter *self, DfsPriority priority)
{
  gint64 now = dfs_monotonic_time ();
  while (next_release (self) <= now)
    g_free (g_queue_pop_head (&self->sent));

  guint reserve = 0;
  if (priority != DFS_PRIORITY_INTERACTIVE)
    reserve = self->limit
              / (priority == DFS_PRIORITY_BULK ? BULK_RESERVE_DIVISOR : PREFETCH_RESERVE_DIVISOR);
  return self->limit == 0 || self->sent.length < self->limit - reserve;
}

static void
count_request (DfsLimiter *self)
{
  gint64 now = dfs_monotonic_time ();
  if (self->limit != 0)
    g_queue_push_tail (&self->sent, g_memdup2 (&now, sizeof now));
}

/* Sorts by priority, then round-robin between owners: each further waiter of an owner gets the
 * next turn, so another owner's first waiter overtakes all but one of them. */
static void
enqueue (DfsLimiter *self, Waiter *waiter)
{
  waiter->turn = self->turn[waiter->priority] + 1;
  GList *link = self->waiters.head;
  for (; link != NULL; link = link->next)
    {
      const Waiter *other = link->data;
      if (other->priority < waiter->priority)
        continue;
      if (other->priority > waiter->priority || other->turn > waiter->turn)
        break;
      if (other->owner == waiter->owner)
        waiter->turn = other->turn + 1;
    }
  g_queue_insert_before (&self->waiters, link, waiter);
}

static gboolean
wait_for_turn (DfsLimiter *self, Waiter *waiter, GCancellable *cancellable, GError **error)
{
  /* A bulk request is promoted after two windows, so that interactive calls cannot starve it. */
  gint64 promotion = waiter->priority == DFS_PRIORITY_BULK
                         ? dfs_monotonic_time () + 2 * self->window
                         : DFS_FOREVER;
  for (;;)
    {
      if (dfs_monotonic_time () >= promotion)
        {
          promotion = DFS_FOREVER;
          g_queue_remove (&self->waiters, waiter);
          waiter->priority = DFS_PRIORITY_INTERACTIVE;
          enqueue (self, waiter);
        }
      gboolean first = g_queue_peek_head (&self->waiters) == waiter;
      if (first && has_room (self, waiter->priority))
        return TRUE;
      gint64 deadline = first ? MIN (promotion, next_release (self)) : promotion;
      if (!dfs_cond_wait (&waiter->wake, &self->lock, deadline, cancellable, error))
        return FALSE;
    }
}

gboolean
dfs_limiter_acquire (DfsLimiter *self, DfsPriority priority, gconstpointer owner,
                     GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (self->waiters.length == 0 && has_room (self, priority))
    {
      count_request (self);
      return TRUE;
    }
  if (priority == DFS_PRIORITY_PREFETCH)
    return dfs_fail (error, DFS_ERROR_THROTTLED, NULL, "The quota is too short for a prefetch");

  Waiter waiter = { .priority = priority, .owner = owner };
  g_cond_init (&waiter.wake);
  enqueue (self, &waiter);
  gboolean ok = wait_for_turn (self, &waiter, cancellable, error);
  if (ok)
    {
      self->turn[waiter.priority] = waiter.turn;
      count_request (self);
    }
  g_queue_remove (&self->waiters, &waiter);
  g_cond_clear (&waiter.wake);
  wake_first (self);
  return ok;
}

gboolean
dfs_limiter_is_short (DfsLimiter *self)
{
  DFS_LOCK (&self->lock);
  return !has_room (self, DFS_PRIORITY_PREFETCH);
}
