/* differently attach and detach. */
#include "cli/command.h"

#include <stdio.h>

/* The sandbox that a POOL/NAME on the command line means. */
typedef struct
{
  char *pool_name;
  const char *name;
  DfsPools *pools;
  DfsPool *pool;
} Target;

static void
target_clear (Target *self)
{
  g_clear_pointer (&self->pool, dfs_pool_unref);
  g_clear_pointer (&self->pools, dfs_pools_free);
  g_free (self->pool_name);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Target, target_clear)

static gboolean
target_parse (Target *self, const DfsCommand *command, const char *word)
{
  const char *slash = strchr (word, '/');
  if (slash == NULL || slash == word || !dfs_name_is_valid (slash + 1))
    {
      dfs_command_misused (command,
                           "'%s' is not POOL/NAME, where NAME is up to 40 letters, digits, '.', "
                           "'_' and '-', and starts with a letter or a digit",
                           word);
      return FALSE;
    }
  self->pool_name = g_strndup (word, (gsize) (slash - word));
  self->name = slash + 1;
  return TRUE;
}

static gboolean
target_open (Target *self, GError **error)
{
  self->pools = dfs_command_open_pool (self->pool_name, error);
  self->pool = self->pools != NULL ? dfs_pools_lookup (self->pools, self->pool_name, error) : NULL;
  return self->pool != NULL;
}

static int
attach_main (const DfsCommand *self, char **args)
{
  g_autofree char *root = NULL;
  const GOptionEntry entries[] = {
    { "root", 0, 0, G_OPTION_ARG_FILENAME, &root, "The folder in the sandbox that files/ shows",
      "DIR" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 2, 2);
  g_auto (Target) target = { 0 };
  if (words == NULL || !target_parse (&target, self, words[0]))
    return DFS_EXIT_USAGE;

  g_autoptr (GError) error = NULL;
  g_autoptr (GCancellable) never = g_cancellable_new ();
  g_autoptr (DfsSandbox) sandbox =
      target_open (&target, &error)
          ? dfs_pool_attach (target.pool, target.name, words[1], root, never, &error)
          : NULL;
  if (sandbox == NULL)
    return dfs_complain (error);
  printf ("Attached %s; rm -rf there deletes its files, and rmdir only forgets it.\n", words[0]);
  return EXIT_SUCCESS;
}

static gboolean
detach (Target *target, GError **error)
{
  g_autoptr (GCancellable) never = g_cancellable_new ();
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (target->pool, target->name, never, error);
  if (sandbox == NULL)
    return FALSE;
  if (!dfs_sandbox_is_attached (sandbox))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "To delete it, use rmdir on a mount",
                     "%s is the pool's own sandbox, not an attached one", target->name);
  return dfs_sandbox_delete (sandbox, never, error);
}

static int
detach_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, 1);
  g_auto (Target) target = { 0 };
  if (words == NULL || !target_parse (&target, self, words[0]))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  return target_open (&target, &error) && detach (&target, &error) ? EXIT_SUCCESS
                                                                   : dfs_complain (error);
}

const DfsCommand dfs_command_attach = {
  .name = "attach",
  .synopsis = "POOL/NAME ID [--root DIR]",
  .summary = "Show a sandbox that something else made, under a name",
  .examples = "  differently ls --all\n"
              "  differently attach docker/web my-container --root /srv/app\n"
              "  differently attach build-host/site /var/www\n",
  .main = attach_main,
};

const DfsCommand dfs_command_detach = {
  .name = "detach",
  .synopsis = "POOL/NAME",
  .summary = "Forget an attached sandbox, and leave it as it is",
  .examples = "  differently detach docker/web\n",
  .main = detach_main,
};
