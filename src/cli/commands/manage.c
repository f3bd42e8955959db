/* differently create, rm and ctl: the mount's verbs, with no mount. */
#include "cli/interrupt.h"
#include "cli/streams.h"
#include "cli/target.h"
#include "ctl/actions.h"

#include <stdio.h>

enum
{
  PRINT_BYTES = 64 << 10,
};

static int
create_main (const DfsCommand *self, char **args)
{
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry entries[] = { DFS_ORIGIN_OPTIONS (&origin), dfs_env_option (&assignments),
                                   G_OPTION_ENTRY_NULL };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX)
      || !dfs_command_take_origin (self, &origin))
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) env = dfs_command_take_env (self, assignments);
  if (env == NULL)
    return DFS_EXIT_USAGE;

  const DfsCtlLine line = { .op = DFS_CTL_CREATE,
                            .name = (char *) target.name,
                            .from = origin.from,
                            .template = origin.template,
                            .ttl = origin.ttl,
                            .env = env };
  g_autoptr (json_object) result = dfs_result_new ();
  g_autoptr (GError) error = NULL;
  GCancellable *interrupted = dfs_interrupt_catch (&error);
  return interrupted != NULL && dfs_target_open (&target, &error)
                 && dfs_act_on_pool (target.pool, &line, result, interrupted, &error)
             ? EXIT_SUCCESS
             : dfs_complain (error);
}

typedef struct
{
  DfsTarget target;
  GError *error;
} Removal;

static void
removal_free (gpointer data)
{
  g_autofree Removal *self = data;
  dfs_target_clear (&self->target);
  g_clear_error (&self->error);
}

static gboolean
remove_target (const DfsTarget *target, GError **error)
{
  if (target->kind == DFS_TARGET_SNAPSHOT)
    return dfs_pool_delete_snapshot (target->pool, target->name, NULL, error);
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (target->pool, target->name, NULL, error);
  return sandbox != NULL && dfs_sandbox_delete (sandbox, NULL, error);
}

static gpointer
run_removal (gpointer data)
{
  Removal *self = data;
  remove_target (&self->target, &self->error);
  return NULL;
}

/* Each pool is opened once, by the first that names it. */
static gboolean
open_pool (Removal *self, GPtrArray *all)
{
  for (Removal **other = (Removal **) all->pdata; *other != self; other++)
    if ((*other)->target.pool != NULL
        && g_str_equal ((*other)->target.pool_name, self->target.pool_name))
      {
        self->target.pool = dfs_pool_ref ((*other)->target.pool);
        return TRUE;
      }
  return dfs_target_open (&self->target, &self->error);
}

static int
rm_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, G_MAXUINT);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GPtrArray) all = g_ptr_array_new_with_free_func (removal_free);
  for (char **word = words; *word != NULL; word++)
    {
      Removal *removal = g_new0 (Removal, 1);
      g_ptr_array_add (all, removal);
      if (!dfs_target_parse (&removal->target, self, *word,
                             DFS_TARGET_SANDBOX | DFS_TARGET_SNAPSHOT))
        return DFS_EXIT_USAGE;
    }

  /* Some providers keep a snapshot while a sandbox from it lives. */
  g_autoptr (GPtrArray) sandboxes = g_ptr_array_new ();
  g_autoptr (GPtrArray) snapshots = g_ptr_array_new ();
  for (guint i = 0; i < all->len; i++)
    if (open_pool (all->pdata[i], all))
      g_ptr_array_add (((Removal *) all->pdata[i])->target.kind == DFS_TARGET_SNAPSHOT ? snapshots
                                                                                       : sandboxes,
                       all->pdata[i]);
  dfs_for_each_at_once (sandboxes, run_removal);
  dfs_for_each_at_once (snapshots, run_removal);
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < all->len; i++)
    if (((Removal *) all->pdata[i])->error != NULL)
      status = dfs_complain (((Removal *) all->pdata[i])->error);
  return status;
}

static gboolean
act (DfsTarget *target, const DfsCtlLine *line, DfsJob **out_job, json_object *result,
     GCancellable *cancellable, GError **error)
{
  if (line->stream || line->op == DFS_CTL_BLANK || line->op == DFS_CTL_INPUT
      || line->op == DFS_CTL_RESIZE)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "To stream, use 'differently exec --sandbox POOL/NAME'",
                     "ctl takes one whole command");
  if (!dfs_target_open (target, error))
    return FALSE;
  if (target->kind == DFS_TARGET_POOL)
    return dfs_act_on_pool (target->pool, line, result, cancellable, error);
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (target->pool, target->name, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  if (line->op != DFS_CTL_EXEC && line->op != DFS_CTL_MUST)
    return dfs_act_on_sandbox (sandbox, line, result, cancellable, error);
  *out_job = dfs_act_new_job (line, NULL, NULL, NULL, error);
  return *out_job != NULL
         && dfs_act_run_job (sandbox, *out_job, line->op, result, cancellable, error);
}

static gboolean
print_reply (json_object *result, DfsJob *job)
{
  DfsReply *reply = dfs_result_to_reply (result, job);
  g_autoptr (GError) error = NULL;
  while (error == NULL && !dfs_reply_is_read (reply))
    {
      g_autoptr (GBytes) part = dfs_reply_read (reply, PRINT_BYTES, &error);
      if (part != NULL)
        dfs_stream_write (STDOUT_FILENO, g_bytes_get_data (part, NULL), g_bytes_get_size (part),
                          NULL, &error);
    }
  dfs_reply_free (reply);
  if (error != NULL)
    dfs_complain (error);
  return error == NULL;
}

static int
ctl_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, G_MAXUINT);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL
      || !dfs_target_parse (&target, self, words[0], DFS_TARGET_POOL | DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  DfsCtlScope scope = target.kind == DFS_TARGET_POOL ? DFS_CTL_OF_POOL : DFS_CTL_OF_SANDBOX;
  if (words[1] == NULL)
    {
      g_autofree char *usage = dfs_ctl_usage (scope);
      fputs (usage, stdout);
      return EXIT_SUCCESS;
    }

  g_autoptr (GError) error = NULL;
  g_autofree char *text = dfs_ctl_line_join (scope, words + 1);
  g_autoptr (DfsCtlLine) line = dfs_ctl_line_parse (scope, text, strlen (text), &error);
  GCancellable *interrupted = line != NULL ? dfs_interrupt_catch (&error) : NULL;
  g_autoptr (json_object) result = dfs_result_new ();
  g_autoptr (DfsJob) job = NULL;
  if (interrupted == NULL || !act (&target, line, &job, result, interrupted, &error))
    {
      dfs_result_set_error (result, error);
      print_reply (result, job);
      dfs_complain (error);
      return line != NULL ? EXIT_FAILURE : DFS_EXIT_USAGE;
    }
  if (!print_reply (result, job))
    return EXIT_FAILURE;
  if (line->op == DFS_CTL_FORWARD)
    {
      dfs_common_options.reports = TRUE;
      while (dfs_sleep (DFS_SECONDS (G_MAXINT32), interrupted, NULL))
        continue;
    }
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_create = {
  .name = "create",
  .synopsis = "POOL/NAME [--from SNAPSHOT] [--template T] [--ttl D] [--env K=V]...",
  .summary = "Make a sandbox, and wait until it runs",
  .examples = "  differently create gcp/base --ttl 2h\n"
              "  differently create gcp/job1 --from prepared --env API_TOKEN\n",
  .main = create_main,
};

const DfsCommand dfs_command_rm = {
  .name = "rm",
  .synopsis = "POOL/NAME... POOL/@SNAPSHOT...",
  .summary = "Delete sandboxes and snapshots",
  .examples = "  differently rm gcp/job1 gcp/job2 gcp/@prepared\n",
  .main = rm_main,
};

const DfsCommand dfs_command_ctl = {
  .name = "ctl",
  .synopsis = "POOL[/NAME] [WORD...]",
  .summary = "Do what a line of ctl or .ctl does, and print its JSON result",
  .examples = "  differently ctl gcp/job1\n"
              "  differently ctl gcp/job1 snapshot prepared ttl=7d\n"
              "  differently ctl gcp/job1 restore prepared\n"
              "  differently ctl gcp/job1 forward 5173\n",
  .wraps = TRUE,
  .main = ctl_main,
};
