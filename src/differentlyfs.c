/* The daemon that mounts sandboxes as directories. */
#include <stdlib.h>

#include "base/footprint.h"
#include "fs/ctl/listener.h"
#include "fs/daemon/lock.h"
#include "fs/daemon/options.h"
#include "fs/daemon/process.h"
#include "fs/daemon/run.h"
#include "fs/notices.h"
#include "pool/audit/log.h"

enum
{
  EXIT_USAGE = 2
};

static DfsPools *
open_pools (const DfsOptions *options, DfsFs *fs, GError **error)
{
  DfsCacheOptions cache = { .state_dir = options->state_dir,
                            .timeout = options->cache_timeout,
                            .sync = options->sync,
                            .raw_symlinks = options->raw_symlinks,
                            .mountpoint = options->mountpoint,
                            .find_own_path = dfs_fs_find_own_path,
                            .kernel = &dfs_kernel_hooks,
                            .data = fs };
  DfsPoolsOptions pools = { .config_file = options->config_file,
                            .nocheck = options->nocheck,
                            .private_only = options->private_only,
                            .pool = { .state_dir = options->state_dir,
                                      .retry_timeout = options->retry_timeout,
                                      .cache = &cache } };
  dfs_cache_set_size (options->cache_bytes);
  return dfs_pools_new (&pools, error);
}

static gboolean
run (const DfsOptions *options, DfsFs *fs, GError **error)
{
  if (!dfs_process_start (options->foreground, error) || !dfs_lock_state_dir (options, error))
    return FALSE;
  g_autoptr (DfsPools) pools = open_pools (options, fs, error);
  /* It also answers during the shutdown, so that a command waits for the last changes. */
  g_autoptr (DfsListener) listener =
      pools != NULL ? dfs_listener_new (pools, options->state_dir, error) : NULL;
  if (listener == NULL || !dfs_daemon_run (fs, pools, error))
    return FALSE;
  return dfs_pools_shutdown (pools)
         || dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Mount again to send them",
                      "Some changes have not reached their sandbox, and stay in %s",
                      options->state_dir);
}

static int
fail (const GError *error, int status)
{
  g_autofree char *text = dfs_error_describe (error);
  g_warning ("%s", text);
  return status;
}

int
main (int argc, char **argv)
{
  dfs_limit_footprint ();
  dfs_audit_set_via ("mount");
  g_auto (DfsOptions) options = { 0 };
  g_autoptr (GError) error = NULL;
  gboolean parsed = dfs_options_parse (&options, argc, argv, &error);
  dfs_process_start_log (options.debug);
  if (!parsed)
    return fail (error, EXIT_USAGE);
  if (options.help || options.version)
    {
      g_print ("%s", options.help ? dfs_options_help : PACKAGE_STRING "\n");
      return EXIT_SUCCESS;
    }

  g_autoptr (DfsFs) fs =
      dfs_fs_new (&options.fuse_args, options.mountpoint, options.state_dir, &error);
  if (fs == NULL)
    return fail (error, EXIT_USAGE);
  return run (&options, fs, &error) ? EXIT_SUCCESS : fail (error, EXIT_FAILURE);
}
