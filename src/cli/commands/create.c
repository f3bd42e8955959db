/* differently create. */
#include "cli/interrupt.h"
#include "cli/mount-link.h"
#include "cli/project/project.h"
#include "cli/target.h"
#include "gate/locks.h"
#include "pool/network.h"
#include "pool/sandbox/grants.h"

/* Returns: (transfer full): the sandbox, once whoever is making it has finished. A paused one stays
 * so. */
static DfsSandbox *
find_finished (DfsTarget *target, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = dfs_target_open_sandbox (target, cancellable, error);
  if (sandbox == NULL || !dfs_sandbox_wait_operations (sandbox, cancellable, error))
    return NULL;
  return dfs_sandbox_peek_state (sandbox) == DFS_STATE_PAUSED
                 || dfs_sandbox_wait_ready (sandbox, cancellable, error)
             ? g_steal_pointer (&sandbox)
             : NULL;
}

/* Sets @call->added only if it makes the sandbox. */
static gboolean
create_if_missing (DfsTarget *target, DfsCtlCall *call, GError **error)
{
  if (!dfs_target_open (target, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandbox) sandbox = find_finished (target, call->cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    {
      g_clear_error (&failure);
      if (dfs_target_run (target, call, &failure))
        return TRUE;
      g_clear_pointer (&call->added, dfs_sandbox_unref);
      /* Another process was faster, and may have taken the pool's last place. */
      if ((dfs_error_is (failure, DFS_ERROR_EXISTS) || dfs_error_is (failure, DFS_ERROR_CAPACITY))
          && dfs_pool_refresh (target->pool, call->cancellable, NULL))
        sandbox = find_finished (target, call->cancellable, NULL);
    }
  if (sandbox == NULL)
    return dfs_propagate (error, &failure);
  gboolean connected =
      dfs_grants_add (sandbox, &call->line->network, call->cancellable, error)
      && dfs_sandbox_connect (sandbox, &call->line->network, call->cancellable, error);
  dfs_mount_link_refresh (target->pool, sandbox, 0);
  return connected;
}

/* @folder: (nullable): to push. It is read first, so that a fault in it costs no sandbox. */
static gboolean
create (DfsTarget *target, DfsCtlCall *call, gboolean if_missing, const char *folder,
        GError **error)
{
  if (!dfs_target_open (target, error))
    return FALSE;
  g_autoptr (DfsSource) source =
      folder != NULL ? dfs_project_read (folder, NULL, call->cancellable, error) : NULL;
  /* So that whoever finds the sandbox also finds the pushed files. */
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  return (folder == NULL || source != NULL)
         && ((!if_missing && folder == NULL)
             || dfs_file_lock_take (&lock, dfs_pool_get_provider (target->pool), target->name,
                                    DFS_LOCK_SETUP, LOCK_EX, DFS_OPERATION_TIMEOUT,
                                    call->cancellable, error))
         && (if_missing ? create_if_missing : dfs_target_run) (target, call, error)
         && (source == NULL || call->added == NULL
             || dfs_project_push_to_new (source, call->added, call->cancellable, error));
}

static int
create_main (const DfsCommand *self, char **args)
{
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (DfsNetworkOptions) network = { 0 };
  g_auto (GStrv) assignments = NULL;
  g_auto (DfsProjectOptions) project = { 0 };
  gboolean if_missing = FALSE;
  const GOptionEntry entries[] = { DFS_ORIGIN_OPTIONS (&origin),
                                   dfs_push_option (&project),
                                   DFS_NETWORK_OPTIONS (&network),
                                   dfs_env_option (&assignments),
                                   { "if-missing", 0, 0, G_OPTION_ARG_NONE, &if_missing,
                                     "If it exists, succeed and only add the hosts and gateways",
                                     NULL },
                                   G_OPTION_ENTRY_NULL };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX)
      || !dfs_command_take_origin (self, &origin)
      || !dfs_command_take_pool (self, &target.pool_name, &origin, NULL)
      || !dfs_command_check_project (self, &project, FALSE))
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) env = dfs_command_take_env (self, assignments);
  if (env == NULL)
    return DFS_EXIT_USAGE;

  const DfsCtlLine line = { .verb = dfs_ctl_find_verb (DFS_CTL_OF_POOL, "create"),
                            .name = target.name,
                            .from = origin.from,
                            .template = origin.template,
                            .ttl = origin.ttl,
                            .env = env,
                            .network = network };
  g_autoptr (GError) error = NULL;
  g_auto (DfsCtlCall)
      call = { &line, .cancellable = dfs_interrupt_catch (&error), .result = dfs_result_new () };
  return call.cancellable != NULL && create (&target, &call, if_missing, project.push, &error)
             ? EXIT_SUCCESS
             : dfs_complain (error);
}

const DfsCommand dfs_command_create = {
  .name = "create",
  .synopsis = "POOL/NAME [--if-missing] [--from SNAPSHOT] [--push DIR] [--ttl D] [--env K=V]...",
  .summary = "Make a sandbox, and wait until it runs",
  .examples =
      "  differently create gcp/base --ttl 2h\n"
      "  differently create docker/web --allow-host registry.example.com --gateway anthropic\n"
      "  differently create gcp/job1 --from prepared --env API_TOKEN\n",
  .main = create_main,
};
