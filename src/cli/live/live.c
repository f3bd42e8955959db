#include "cli/live/live.h"

#include "base/report.h"
#include "base/wait.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/live/commands.h"
#include "cli/live/files.h"
#include "cli/live/lifecycle.h"
#include "cli/live/network.h"

#include <stdio.h>

enum
{
  NAME_DIGITS = 12,
  SHORTEST_SECRET = 4, /* hiding shorter values would only garble the text */
};

typedef struct
{
  const char *name;
  DfsStepFunc run;
  const char *after; /* nullable: the step that must have passed */
  DfsCapability needs;
  gboolean makes_copy;
  gboolean verifies_network; /* other pools do not list it */
  gboolean may_not_apply;    /* DFS_ERROR_UNSUPPORTED skips it */
} Step;

/* Pausing comes late, since a sandbox that does not wake would spoil every step after it. */
static const Step steps[] = {
  { .name = "connect", .run = dfs_step_connect },
  { .name = "create", .run = dfs_step_create, .after = "connect" },
  { .name = "list", .run = dfs_step_list, .after = "create" },
  { .name = "exec", .run = dfs_step_exec, .after = "create" },
  { .name = "stdin", .run = dfs_step_stdin, .after = "exec" },
  { .name = "network", .run = dfs_step_network, .after = "exec", .verifies_network = TRUE },
  { .name = "tunnel", .run = dfs_step_tunnel, .after = "exec", .may_not_apply = TRUE },
  { .name = "refused-host",
    .run = dfs_step_refused_host,
    .after = "tunnel",
    .may_not_apply = TRUE },
  { .name = "write-tree", .run = dfs_step_write_tree, .after = "exec" },
  { .name = "read-tree", .run = dfs_step_read_tree, .after = "exec" },
  { .name = "write-5mb", .run = dfs_step_write_large_file, .after = "exec" },
  { .name = "read-5mb", .run = dfs_step_read_large_file, .after = "exec" },
  { .name = "ttl", .run = dfs_step_move_ttl, .after = "create", .needs = DFS_CAN_MOVE_TTL },
  { .name = "snapshot", .run = dfs_step_snapshot, .after = "exec", .needs = DFS_CAN_SNAPSHOT },
  { .name = "restore",
    .run = dfs_step_restore,
    .after = "snapshot",
    .needs = DFS_CAN_SNAPSHOT,
    .makes_copy = TRUE },
  { .name = "fork",
    .run = dfs_step_fork,
    .after = "exec",
    .needs = DFS_CAN_FORK,
    .makes_copy = TRUE },
  { .name = "pause", .run = dfs_step_pause, .after = "exec", .needs = DFS_CAN_PAUSE },
  { .name = "resume", .run = dfs_step_resume, .after = "pause", .needs = DFS_CAN_PAUSE },
};
static const Step clean_up = { .name = "delete", .run = dfs_step_delete };

typedef struct
{
  DfsTrial trial;
  gboolean as_json;
  json_object *results; /* an array */
  GHashTable *passed;   /* the names of steps */
  gboolean failed;
} Check;

/* The HTTP client hides keys and tokens. A provider or a shell may also echo the pool's variables.
 */
static char *
dup_without_secrets (const Check *self, const char *text)
{
  g_autoptr (GString) clean = g_string_new (text);
  GHashTable *env =
      self->trial.pool != NULL ? dfs_pool_get_provider (self->trial.pool)->config->env : NULL;
  g_autoptr (GList) values = env != NULL ? g_hash_table_get_values (env) : NULL;
  for (GList *value = values; value != NULL; value = value->next)
    if (strlen (value->data) >= SHORTEST_SECRET)
      g_string_replace (clean, value->data, "***", 0);
  return dfs_printable (clean->str);
}

/* @message and @remedy are nullable. */
static void
record (Check *self, const Step *step, const char *result, gint64 duration, const char *message,
        const char *remedy)
{
  g_autofree char *clean = message != NULL ? dup_without_secrets (self, message) : NULL;
  json_object *object = json_object_new_object ();
  dfs_json_set_string (object, "step", step->name);
  dfs_json_set_string (object, "result", result);
  dfs_json_set_int (object, "milliseconds", duration / G_TIME_SPAN_MILLISECOND);
  dfs_json_set_string (object, "message", clean);
  dfs_json_set_string (object, "remedy", remedy);
  json_object_array_add (self->results, object);
  if (self->as_json)
    return;

  printf ("%-12s  %-7s  %6.2f s", step->name, result, (double) duration / G_USEC_PER_SEC);
  if (clean != NULL)
    printf ("  %s.", clean);
  if (remedy != NULL)
    printf (" %s.", remedy);
  putchar ('\n');
  fflush (stdout);
}

static void
run_step (Check *self, const Step *step)
{
  gint64 start = dfs_monotonic_time ();
  g_autoptr (GError) error = NULL;
  gboolean passed = step->run (&self->trial, &error);
  gint64 duration = dfs_monotonic_time () - start;
  const char *caveat = g_steal_pointer (&self->trial.caveat);
  gboolean does_not_apply = step->may_not_apply && dfs_error_is (error, DFS_ERROR_UNSUPPORTED);
  self->failed = self->failed || (!passed && !does_not_apply);
  if (passed)
    {
      g_hash_table_add (self->passed, (char *) step->name);
      record (self, step, "ok", duration, caveat, NULL);
    }
  else if (does_not_apply)
    record (self, step, "skipped", duration, error->message, NULL);
  else if (dfs_error_is_cancelled (error))
    record (self, step, "skipped", duration, "Interrupted", NULL);
  else
    record (self, step, "failed", duration, error->message, dfs_error_remedy (error));
}

/* Returns: (transfer full) (nullable) */
static char *
find_reason_to_skip (const Check *self, const Step *step)
{
  const DfsProvider *provider =
      self->trial.pool != NULL ? dfs_pool_get_provider (self->trial.pool) : NULL;
  if (provider != NULL && (provider->capabilities & step->needs) != step->needs)
    return g_strdup ("The pool does not offer it");
  if (provider != NULL && step->makes_copy && provider->config->max_concurrency == 1)
    return g_strdup ("The pool's maxConcurrency leaves no room for a copy");
  if (g_cancellable_is_cancelled (self->trial.interrupted))
    return g_strdup ("Interrupted");
  if (step->after != NULL && !g_hash_table_contains (self->passed, step->after))
    return g_strdup_printf ("It needs the step '%s'", step->after);
  return NULL;
}

static gboolean
applies (const Check *self, const Step *step)
{
  DfsPool *pool = self->trial.pool;
  return !step->verifies_network
         || (pool != NULL && dfs_pool_get_provider (pool)->network_is_unverified);
}

static void
run_steps (Check *self)
{
  for (const Step *step = steps; step < steps + G_N_ELEMENTS (steps); step++)
    {
      if (!applies (self, step))
        continue;
      g_autofree char *reason = find_reason_to_skip (self, step);
      if (reason != NULL)
        record (self, step, "skipped", 0, reason, NULL);
      else
        run_step (self, step);
    }
  if (self->trial.sandbox_names->len > 0)
    run_step (self, &clean_up);
  else
    record (self, &clean_up, "skipped", 0, "Nothing was made", NULL);
  self->failed = self->failed || g_cancellable_is_cancelled (self->trial.interrupted);
}

static void
print_summary (const Check *self)
{
  const DfsTrial *trial = &self->trial;
  const char *adapter =
      trial->pool != NULL ? dfs_pool_get_provider (trial->pool)->adapter->name : NULL;
  if (!self->as_json)
    {
      printf ("%s: pool %s, adapter %s, differently " PACKAGE_VERSION "\n",
              self->failed ? "FAILED" : "Passed", trial->pool_name,
              adapter != NULL ? adapter : "unknown");
      return;
    }
  g_autoptr (json_object) object = json_object_new_object ();
  dfs_json_set_bool (object, "ok", !self->failed);
  dfs_json_set_string (object, "pool", trial->pool_name);
  dfs_json_set_string (object, "adapter", adapter);
  dfs_json_set_string (object, "version", PACKAGE_VERSION);
  dfs_json_set_string (object, "sandbox", trial->name);
  json_object_object_add (object, "steps", json_object_get (self->results));
  puts (dfs_json_text (object));
}

static void
say_interrupted (GCancellable *cancellable G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED)
{
  dfs_say ("Interrupted. Deleting what was made, once the provider has answered.");
}

static void
check_clear (Check *self)
{
  g_clear_pointer (&self->trial.sandbox, dfs_sandbox_unref);
  g_clear_pointer (&self->trial.pool, dfs_pool_unref);
  g_clear_pointer (&self->trial.pools, dfs_pools_free);
  g_ptr_array_unref (self->trial.sandbox_names);
  g_hash_table_unref (self->trial.deleted_ids);
  g_free (self->trial.name);
  g_hash_table_unref (self->passed);
  json_object_put (self->results);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Check, check_clear)

int
dfs_check_live (const char *pool, gboolean as_json)
{
  g_autoptr (GError) error = NULL;
  GCancellable *interrupted = dfs_interrupt_catch (&error);
  if (interrupted == NULL)
    return dfs_complain (error);
  g_cancellable_connect (interrupted, G_CALLBACK (say_interrupted), NULL, NULL);

  g_autofree char *id = dfs_random_id (NAME_DIGITS);
  g_auto (Check) check = {
    .trial = { .pool_name = pool,
               .name = g_strconcat ("check-", id, NULL),
               .interrupted = interrupted,
               .sandbox_names = g_ptr_array_new_with_free_func (g_free),
               .deleted_ids = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) },
    .as_json = as_json,
    .results = json_object_new_array (),
    .passed = g_hash_table_new (g_str_hash, g_str_equal),
  };
  dfs_say ("This makes the sandbox %s, a snapshot and two copies, and deletes them again. A cloud "
           "provider will bill you for them.",
           check.trial.name);
  run_steps (&check);
  print_summary (&check);
  return check.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
