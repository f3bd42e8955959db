#include "pool/pools.h"

#include "base/linked-cancellable.h"
#include "base/report.h"
#include "pool/flush.h"
#include "pool/parts.h"
#include "pool/roster/list.h"

#define CHECK_TIMEOUT DFS_SECONDS (3)
#define RECALL_TIMEOUT DFS_SECONDS (5)
#define OPEN_AHEAD_TIMEOUT DFS_SECONDS (1)

struct DfsPools
{
  char *config_file;
  char *only;
  gboolean nocheck;
  gboolean private_only;
  char *state_dir;
  DfsCacheOptions cache_options;
  DfsPoolOptions pool_options;
  DfsTaskGroup *opening; /* a command's streams */

  GMutex change_lock; /* keeps reloads and the shutdown apart; nothing else takes it */
  gboolean shut_down;
  GPtrArray *unclaimed; /* of DfsLeftover: journals of pools that are not configured */

  GMutex lock;
  GPtrArray *pools; /* of DfsPool; replaced, never changed */
};

typedef struct
{
  DfsPool *pool;
  GPtrArray *requirements;
} Check;

static GPtrArray *
new_pool_array (void)
{
  return g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_pool_unref);
}

static DfsPool *
find_pool (GPtrArray *pools, const char *name)
{
  for (guint i = 0; i < pools->len; i++)
    if (g_str_equal (dfs_pool_get_name (pools->pdata[i]), name))
      return pools->pdata[i];
  return NULL;
}

static GPtrArray *
subtract (GPtrArray *pools, GPtrArray *others)
{
  GPtrArray *rest = new_pool_array ();
  for (guint i = 0; i < pools->len; i++)
    if (!g_ptr_array_find (others, pools->pdata[i], NULL))
      g_ptr_array_add (rest, dfs_pool_ref (pools->pdata[i]));
  return rest;
}

static gboolean
meets_requirements (DfsPool *pool)
{
  return dfs_needs_are_met (dfs_pool_get_parts (pool)->needs);
}

static void
close_all (GPtrArray *pools)
{
  for (guint i = 0; i < pools->len; i++)
    dfs_pool_close (pools->pdata[i]);
}

static void
run_check (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  Check *check = data;
  check->requirements = dfs_pool_check (check->pool, CHECK_TIMEOUT, NULL);
}

static void
append_unmet (GString *problems, const Check *check)
{
  const DfsPoolConfig *config = dfs_pool_get_provider (check->pool)->config;
  for (guint i = 0; i < check->requirements->len; i++)
    {
      const DfsRequirement *need = check->requirements->pdata[i];
      if (need->met)
        continue;
      g_autoptr (GError) unmet = NULL;
      dfs_fail (&unmet, DFS_ERROR_CONFIG, need->remedy, "%s%spool %s lacks %s%s%s",
                config->file != NULL ? config->file : "", config->file != NULL ? ": " : "",
                config->name, need->what, need->detail != NULL ? ": " : "",
                need->detail != NULL ? need->detail : "");
      g_autofree char *line = dfs_error_describe (unmet);
      g_string_append_printf (problems, "%s\n", line);
    }
}

static void
check_all (DfsPools *self, GPtrArray *pools, GString *problems)
{
  g_autofree Check *checks = g_new0 (Check, pools->len + 1);
  g_autoptr (DfsTaskGroup) tasks = dfs_task_group_new ();
  for (guint i = 0; i < pools->len; i++)
    {
      checks[i].pool = pools->pdata[i];
      if (!dfs_task_group_spawn (tasks, run_check, &checks[i], NULL))
        run_check (&checks[i], NULL);
    }
  dfs_task_group_finish (tasks, 0);
  for (guint i = 0; i < pools->len; i++)
    {
      if (!self->nocheck)
        append_unmet (problems, &checks[i]);
      g_ptr_array_unref (checks[i].requirements);
    }
}

/* Whether what the command does first makes the check and its list needless. */
static gboolean
can_skip_check (DfsPool *pool, const DfsIntent *intent)
{
  if (!dfs_pool_get_provider (pool)->check_is_optional)
    return FALSE;
  if (intent->sandbox == NULL)
    return intent->makes_throw_away;
  g_autoptr (DfsLinkedCancellable) stop = dfs_linked_cancellable_new (NULL, NULL, RECALL_TIMEOUT);
  return dfs_list_recall (dfs_pool_get_parts (pool)->roster, intent->sandbox,
                          dfs_linked_cancellable_get (stop));
}

typedef struct
{
  DfsProvider *provider;
  char *sandbox;
  guint streams;
} OpenAhead;

static void
open_ahead_free (OpenAhead *self)
{
  dfs_provider_unref (self->provider);
  g_free (self->sandbox);
  g_free (self);
}

static void
open_ahead (gpointer data, GCancellable *cancellable)
{
  OpenAhead *self = data;
  dfs_list_open_ahead (self->provider, self->sandbox, self->streams, cancellable);
  open_ahead_free (self);
}

static void
start_opening (DfsPools *self, DfsProvider *provider, const DfsIntent *intent)
{
  if (!provider->opens_ahead || intent->sandbox == NULL || intent->streams == 0)
    return;
  OpenAhead *ahead = g_new (OpenAhead, 1);
  *ahead = (OpenAhead){ dfs_provider_ref (provider), g_strdup (intent->sandbox), intent->streams };
  if (!dfs_task_group_spawn (self->opening, open_ahead, ahead, NULL))
    open_ahead_free (ahead);
}

/* A command's streams open while its pool is checked. */
static void
check_for (DfsPools *self, GPtrArray *pools, const DfsIntent *intent, GString *problems)
{
  gboolean is_usable =
      pools->len == 1 && (intent->sandbox == NULL || dfs_name_is_valid (intent->sandbox));
  if (is_usable)
    start_opening (self, dfs_pool_get_provider (pools->pdata[0]), intent);
  if (!is_usable || !can_skip_check (pools->pdata[0], intent))
    check_all (self, pools, problems);
  dfs_task_group_wait (self->opening, OPEN_AHEAD_TIMEOUT);
}

static gboolean
is_served (DfsPools *self, const DfsPoolConfig *config)
{
  return (self->only == NULL || g_str_equal (config->name, self->only))
         && (!self->private_only || config->trust == DFS_TRUST_PRIVATE);
}

/* A pool that lacked something is made anew, since the user may have corrected a key file. */
static gboolean
is_reusable (DfsPool *pool, const DfsPoolConfig *wanted)
{
  return dfs_pool_config_equal (dfs_pool_get_provider (pool)->config, wanted)
         && meets_requirements (pool);
}

static gboolean
fail_no_pool (const char *name, const char *names, GError **error)
{
  g_autofree char *remedy = g_strconcat ("Use one of:", names, NULL);
  return dfs_fail (error, DFS_ERROR_NOT_FOUND, remedy, "There is no pool '%.100s'", name);
}

/* Returns the pools of the configuration, with those of @old that have not changed. */
static GPtrArray *
load (DfsPools *self, GPtrArray *old, const DfsIntent *intent, GError **error)
{
  g_autoptr (DfsConfig) config = dfs_config_load (self->config_file, error);
  if (config == NULL)
    return NULL;
  g_autoptr (GPtrArray) pools = new_pool_array ();
  g_autoptr (GString) problems = g_string_new (NULL);
  g_autoptr (GString) names = g_string_new (NULL);
  for (guint i = 0; i < config->pools->len; i++)
    {
      DfsPoolConfig *wanted = config->pools->pdata[i];
      g_string_append_printf (names, " %s", wanted->name);
      if (!is_served (self, wanted))
        continue;
      DfsPool *same = find_pool (old, wanted->name);
      g_autoptr (GError) failure = NULL;
      DfsPool *pool = same != NULL && is_reusable (same, wanted)
                          ? dfs_pool_ref (same)
                          : dfs_pool_new (wanted, &self->pool_options, &failure);
      g_autofree char *line = pool == NULL ? dfs_error_describe (failure) : NULL;
      if (pool != NULL)
        g_ptr_array_add (pools, pool);
      else
        g_string_append_printf (problems, "%s\n", line);
    }

  g_autoptr (GPtrArray) added = subtract (pools, old);
  gboolean all_made = problems->len == 0;
  check_for (self, added, intent, problems);
  if (problems->len > 0)
    dfs_fail (error, DFS_ERROR_CONFIG,
              all_made && self->pool_options.cache != NULL
                  ? "To mount although something is missing, add -o nocheck"
                  : "'differently check' shows what each pool needs",
              "%s", g_strchomp (problems->str));
  else if (self->only != NULL && pools->len == 0)
    fail_no_pool (self->only, names->str, error);
  else
    return g_steal_pointer (&pools);
  close_all (added);
  return NULL;
}

static void
claim_leftovers (DfsPools *self, GPtrArray *added)
{
  GPtrArray *leftovers = self->unclaimed;
  for (guint i = 0; i < added->len; i++)
    dfs_leftovers_claim (dfs_pool_get_parts (added->pdata[i])->leftovers, leftovers);
  for (guint i = 0; i < leftovers->len; i++)
    {
      const DfsLeftover *leftover = leftovers->pdata[i];
      g_autoptr (GError) notice = NULL;
      dfs_fail (&notice, DFS_ERROR_CONFIG, "Mount with that pool again to send them",
                "Changes wait in the journal under %s, but this mount has no pool %s",
                self->state_dir, leftover->pool);
      dfs_report (leftover->pool, leftover->sandbox, notice);
    }
}

DfsPools *
dfs_pools_new (const DfsPoolsOptions *options, GError **error)
{
  g_autoptr (DfsPools) self = g_new0 (DfsPools, 1);
  self->config_file = g_strdup (options->config_file);
  self->only = g_strdup (options->only);
  self->nocheck = options->nocheck;
  self->private_only = options->private_only;
  self->state_dir = options->pool.state_dir != NULL ? g_strdup (options->pool.state_dir)
                                                    : dfs_config_default_state_dir ();
  self->pool_options =
      (DfsPoolOptions){ self->state_dir, options->pool.retry_timeout, NULL, FALSE };
  if (options->pool.cache != NULL)
    {
      self->cache_options = *options->pool.cache;
      self->pool_options.cache = &self->cache_options;
    }
  self->opening = dfs_task_group_new ();
  g_mutex_init (&self->change_lock);
  g_mutex_init (&self->lock);
  self->pools = new_pool_array ();
  self->unclaimed = dfs_leftover_array_new ();

  GPtrArray *pools = load (self, self->pools, &options->intent, error);
  if (pools == NULL)
    return NULL;
  g_ptr_array_unref (self->pools);
  self->pools = pools;
  self->pool_options.candidate = TRUE; /* for the pools that reloads make */
  if (self->pool_options.cache != NULL)
    {
      /* Read the journals before any cache opens one, since nothing else may read it then. */
      g_autoptr (GPtrArray) found = dfs_cache_find_leftovers (self->state_dir);
      for (guint i = 0; i < found->len; i++)
        dfs_leftover_array_add (self->unclaimed, found->pdata[i]);
    }
  claim_leftovers (self, pools);
  return g_steal_pointer (&self);
}

static void
list_sandboxes (gpointer fetcher, GCancellable *cancellable)
{
  dfs_fetcher_ensure (fetcher, DFS_FOREVER, cancellable, NULL);
}

/* The timers see only sandboxes that have been listed, so this starts a list. */
static void
activate (DfsPool *pool)
{
  const DfsPoolContext *context = dfs_pool_get_parts (pool)->context;
  g_autoptr (GError) failure = NULL;
  if (!dfs_pool_activate (pool, &failure)
      || !dfs_task_group_spawn (context->tasks, list_sandboxes, context->sandbox_list, &failure))
    dfs_report (context->name, NULL, failure);
}

/* Makes @pools the present pools. @added and @removed say how they differ from the old ones. */
static void
hand_over (DfsPools *self, GPtrArray *pools, GPtrArray *added, GPtrArray *removed)
{
  for (guint i = 0; i < removed->len; i++)
    dfs_pool_begin_handover (removed->pdata[i]);
  dfs_flush_wait_quiet (removed);

  /* Changes that are still pending are in journals. Close those before the new pools open them. */
  close_all (removed);
  for (guint i = 0; i < removed->len; i++)
    dfs_leftovers_return (dfs_pool_get_parts (removed->pdata[i])->leftovers, self->unclaimed);
  for (guint i = 0; i < added->len; i++)
    activate (added->pdata[i]);
  claim_leftovers (self, added);

  g_mutex_lock (&self->lock);
  g_ptr_array_unref (self->pools);
  self->pools = g_ptr_array_ref (pools);
  g_mutex_unlock (&self->lock);
  for (guint i = 0; i < removed->len; i++)
    dfs_pool_end_handover (removed->pdata[i],
                           find_pool (added, dfs_pool_get_name (removed->pdata[i])));
}

static gboolean
reload (DfsPools *self, GError **error)
{
  g_autoptr (GPtrArray) old = dfs_pools_list (self);
  g_autoptr (GPtrArray) pools = load (self, old, &(DfsIntent){ 0 }, error);
  if (pools == NULL)
    return FALSE;
  g_autoptr (GPtrArray) added = subtract (pools, old);
  g_autoptr (GPtrArray) removed = subtract (old, pools);
  g_autoptr (GPtrArray) stuck = dfs_flush (removed);
  /* A pool that lacks a requirement cannot send. It may be replaced, since its journals stay. */
  for (guint i = 0; i < stuck->len; i++)
    if (meets_requirements (stuck->pdata[i]))
      {
        close_all (added);
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Reload again once they have landed",
                         "Pool %s has changes that cannot be sent now",
                         dfs_pool_get_name (stuck->pdata[i]));
      }
  hand_over (self, pools, added, removed);
  return TRUE;
}

gboolean
dfs_pools_reload (DfsPools *self, GError **error)
{
  DFS_LOCK (&self->change_lock);
  g_autoptr (GError) failure = NULL;
  if (self->shut_down)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Mount again", "The mount is ending");
  if (reload (self, &failure))
    {
      g_message ("Reloaded the configuration");
      return TRUE;
    }
  g_prefix_error (&failure, "The old configuration stays: ");
  dfs_report (NULL, NULL, failure);
  g_message ("Keeping the old configuration");
  return dfs_propagate (error, &failure);
}

void
dfs_pools_detach_jobs (DfsPools *self)
{
  g_autoptr (GPtrArray) pools = dfs_pools_list (self);
  for (guint i = 0; i < pools->len; i++)
    g_cancellable_cancel (dfs_pool_get_parts (pools->pdata[i])->context->detach_jobs);
}

gboolean
dfs_pools_shutdown (DfsPools *self)
{
  DFS_LOCK (&self->change_lock);
  if (self->shut_down)
    return TRUE;
  self->shut_down = TRUE;
  dfs_pools_detach_jobs (self);
  g_autoptr (GPtrArray) pools = dfs_pools_list (self);
  g_ptr_array_unref (dfs_flush (pools));
  close_all (pools);
  return dfs_count_pending (pools) == 0;
}

void
dfs_pools_free (DfsPools *self)
{
  dfs_task_group_free (self->opening);
  dfs_pools_shutdown (self);
  g_ptr_array_unref (self->pools);
  g_ptr_array_unref (self->unclaimed);
  g_free (self->config_file);
  g_free (self->only);
  g_free (self->state_dir);
  g_mutex_clear (&self->change_lock);
  g_mutex_clear (&self->lock);
  g_free (self);
}

GPtrArray *
dfs_pools_list (DfsPools *self)
{
  GPtrArray *pools = new_pool_array ();
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < self->pools->len; i++)
    g_ptr_array_add (pools, dfs_pool_ref (self->pools->pdata[i]));
  return pools;
}

DfsPool *
dfs_pools_lookup (DfsPools *self, const char *name, GError **error)
{
  DFS_LOCK (&self->lock);
  DfsPool *pool = find_pool (self->pools, name);
  if (pool != NULL)
    return dfs_pool_ref (pool);
  g_autoptr (GString) names = g_string_new (NULL);
  for (guint i = 0; i < self->pools->len; i++)
    g_string_append_printf (names, " %s", dfs_pool_get_name (self->pools->pdata[i]));
  fail_no_pool (name, names->str, error);
  return NULL;
}

json_object *
dfs_pools_describe_stats (DfsPools *self)
{
  g_autoptr (GPtrArray) pools = dfs_pools_list (self);
  json_object *stats = json_object_new_object ();
  for (guint i = 0; i < pools->len; i++)
    json_object_object_add (stats, dfs_pool_get_name (pools->pdata[i]),
                            dfs_pool_describe_stats (pools->pdata[i]));
  return stats;
}
