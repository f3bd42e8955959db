#include "pool/roster/leftovers.h"

#include "base/backoff.h"
#include "base/report.h"
#include "pool/migrate.h"

#define FIRST_PAUSE DFS_SECONDS (1)
#define LONGEST_PAUSE DFS_SECONDS (30)

struct DfsLeftovers
{
  const DfsPoolContext *context;
  DfsRoster *roster;

  GMutex lock;
  GPtrArray *waiting; /* of DfsLeftover */
};

typedef struct
{
  DfsLeftovers *owner;
  DfsLeftover *leftover; /* one of those waiting */
} Recovery;

GPtrArray *
dfs_leftover_array_new (void)
{
  return g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_leftover_free);
}

DfsLeftover *
dfs_leftover_array_add (GPtrArray *array, const DfsLeftover *leftover)
{
  DfsLeftover *copy = g_new (DfsLeftover, 1);
  *copy = (DfsLeftover){ g_strdup (leftover->pool), g_strdup (leftover->sandbox),
                         g_strdup (leftover->id) };
  g_ptr_array_add (array, copy);
  return copy;
}

DfsLeftovers *
dfs_leftovers_new (DfsRoster *roster)
{
  DfsLeftovers *self = g_new (DfsLeftovers, 1);
  *self = (DfsLeftovers){ dfs_roster_get_context (roster), roster,
                          .waiting = dfs_leftover_array_new () };
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_leftovers_free (DfsLeftovers *self)
{
  g_ptr_array_unref (self->waiting);
  g_mutex_clear (&self->lock);
  g_free (self);
}

guint
dfs_leftovers_count (DfsLeftovers *self)
{
  DFS_LOCK (&self->lock);
  return self->waiting->len;
}

static DfsLeftover *
add_waiting (DfsLeftovers *self, const DfsLeftover *leftover)
{
  DFS_LOCK (&self->lock);
  return dfs_leftover_array_add (self->waiting, leftover);
}

/* Making its cache is what replays a sandbox's journal. */
static gboolean
replay (DfsLeftovers *self, const DfsLeftover *leftover)
{
  g_autoptr (DfsSandbox) sandbox = dfs_roster_find_by_id (self->roster, leftover->id);
  g_autoptr (DfsCache) cache = sandbox != NULL ? dfs_sandbox_ref_cache (sandbox, NULL) : NULL;
  return cache != NULL;
}

/* Whether no later list can bring the sandbox. */
static gboolean
has_left (const DfsPoolContext *context, const DfsLeftover *leftover, GCancellable *cancellable)
{
  dfs_migrate_detached (context->provider, leftover->sandbox, leftover->id);
  if (dfs_attachments_was_detached (context->provider, leftover->sandbox, leftover->id))
    return TRUE;
  g_autoptr (DfsSandboxInfo) info =
      dfs_provider_ask (context->provider, leftover->id, cancellable, NULL);
  return info != NULL && info->state == DFS_STATE_GONE;
}

static gboolean
try_recovery (DfsLeftovers *self, const DfsLeftover *leftover, GCancellable *cancellable)
{
  const DfsPoolContext *context = self->context;
  if (!dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, NULL))
    return FALSE;
  if (replay (self, leftover))
    return TRUE;
  if (!has_left (context, leftover, cancellable))
    return FALSE;
  dfs_cache_rescue_leftover (context->provider->state_dir, leftover);
  /* A journal holds at least one change. */
  context->provider->stats.stranded_changes++;
  return TRUE;
}

static void
recover (gpointer data, GCancellable *cancellable)
{
  g_autofree Recovery *recovery = data;
  DfsLeftovers *self = recovery->owner;
  for (guint failures = 1; !try_recovery (self, recovery->leftover, cancellable); failures++)
    if (!dfs_sleep (dfs_backoff (failures, FIRST_PAUSE, LONGEST_PAUSE), cancellable, NULL))
      return;
  DFS_LOCK (&self->lock);
  g_ptr_array_remove (self->waiting, recovery->leftover);
}

static void
start_recovery (DfsLeftovers *self, const DfsLeftover *leftover)
{
  Recovery *recovery = g_new (Recovery, 1);
  *recovery = (Recovery){ self, add_waiting (self, leftover) };
  g_autoptr (GError) error = NULL;
  if (dfs_task_group_spawn (self->context->tasks, recover, recovery, &error))
    return;
  dfs_report (self->context->name, NULL, error);
  g_free (recovery);
}

static void
prune_detached (DfsLeftovers *self, GPtrArray *leftovers)
{
  g_autoptr (GHashTable) names = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < leftovers->len; i++)
    g_hash_table_add (names, ((DfsLeftover *) leftovers->pdata[i])->sandbox);
  dfs_attachments_prune_detached (self->context->provider, names);
}

void
dfs_leftovers_claim (DfsLeftovers *self, GPtrArray *unclaimed)
{
  /* Only a mount has looked for journals. */
  if (self->context->cache_options != NULL)
    prune_detached (self, unclaimed);
  for (guint i = unclaimed->len; i > 0; i--)
    {
      const DfsLeftover *leftover = unclaimed->pdata[i - 1];
      if (!g_str_equal (leftover->pool, self->context->name))
        continue;
      if (!replay (self, leftover))
        start_recovery (self, leftover);
      g_ptr_array_remove_index (unclaimed, i - 1);
    }
}

void
dfs_leftovers_note (DfsLeftovers *self, DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  if (info->id != NULL)
    add_waiting (self,
                 &(DfsLeftover){ self->context->provider->config->name, info->name, info->id });
}

void
dfs_leftovers_return (DfsLeftovers *self, GPtrArray *unclaimed)
{
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < self->waiting->len; i++)
    dfs_leftover_array_add (unclaimed, self->waiting->pdata[i]);
}
