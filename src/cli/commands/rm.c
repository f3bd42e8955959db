/* differently rm. */
#include "cli/target.h"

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

static gpointer
run_removal (gpointer data)
{
  Removal *self = data;
  dfs_target_remove (&self->target, &self->error);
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

static void
remove_kind (GPtrArray *all, DfsTargetKind kind)
{
  g_autoptr (GPtrArray) chosen = g_ptr_array_new ();
  for (guint i = 0; i < all->len; i++)
    {
      Removal *removal = all->pdata[i];
      if (removal->target.kind == kind && removal->target.pool != NULL)
        g_ptr_array_add (chosen, removal);
    }
  dfs_for_each_at_once (chosen, run_removal);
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
                             DFS_TARGET_SANDBOX | DFS_TARGET_SNAPSHOT | DFS_TARGET_JOB))
        return DFS_EXIT_USAGE;
    }

  for (guint i = 0; i < all->len; i++)
    open_pool (all->pdata[i], all);
  /* Some providers keep a snapshot while a sandbox from it lives. */
  remove_kind (all, DFS_TARGET_JOB);
  remove_kind (all, DFS_TARGET_SANDBOX);
  remove_kind (all, DFS_TARGET_SNAPSHOT);
  int status = EXIT_SUCCESS;
  for (guint i = 0; i < all->len; i++)
    if (((Removal *) all->pdata[i])->error != NULL)
      status = dfs_complain (((Removal *) all->pdata[i])->error);
  return status;
}

const DfsCommand dfs_command_rm = {
  .name = "rm",
  .synopsis = "POOL/NAME... POOL/@SNAPSHOT... POOL/NAME/jobs/JOB...",
  .summary = "Delete sandboxes, snapshots and started jobs",
  .examples = "  differently rm gcp/job1 gcp/job2 gcp/@prepared\n"
              "  differently rm gcp/job1/jobs/dev\n",
  .main = rm_main,
};
