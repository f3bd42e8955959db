/* Sandboxes that are a folder and some processes on a host, reached through the user's ssh. */
#include "provider/adapters/ssh/common.sh.h"
#include "provider/adapters/ssh/enter.sh.h"
#include "provider/adapters/ssh/errors.h"
#include "provider/adapters/ssh/foreign.h"
#include "provider/adapters/ssh/host.h"
#include "provider/adapters/ssh/store.h"

#include <errno.h>

#define DEFAULT_DIRECTORY ".local/state/differently/ssh"
#define HOST_REMEDY "Set host to what you would give to ssh, such as me@example.org or an alias"

enum
{
  KEEP_ALIVES_PER_RETRY_TIMEOUT = 12, /* so a dead connection costs a third of it */
  SHORTEST_KEEP_ALIVE_SECONDS = 2,
  LONGEST_KEEP_ALIVE_SECONDS = 15,
};

/* These override the user's configuration, which may be meant for a person at a terminal. How host
 * keys are checked is left to it, and with BatchMode a question counts as a no. */
static const char *const settings[] = {
  "BatchMode=yes",         "UpdateHostKeys=no",
  "AddKeysToAgent=no",     "RequestTTY=no",
  "RemoteCommand=none",    "SessionType=default",
  "StdinNull=no",          "ForkAfterAuthentication=no",
  "EscapeChar=none",       "ClearAllForwardings=yes",
  "ForwardX11=no",         "PermitLocalCommand=no",
  "ControlPersist=no",     "LogLevel=ERROR",
  "ServerAliveCountMax=3",
};

static void
classify_failure (DfsDriver *driver, const char *stderr_text, GError **error)
{
  DfsSsh *self = (DfsSsh *) driver;
  dfs_ssh_judge (driver->parent.config, stderr_text,
                 dfs_ssh_connections_have_reached (self->connections), error);
}

static const DfsProgram program = {
  .names = (const char *const[]){ "ssh", NULL },
  .remedy = "Install OpenSSH's client (the package openssh-client), or correct the key binary",
  .classify_failure = classify_failure,
};

/* A ProxyCommand may put the name into a shell's command line. */
static gboolean
is_host (const char *host)
{
  return g_regex_match_simple ("^(?!-)[][A-Za-z0-9_.:@%/+=-]+$", host, G_REGEX_DOLLAR_ENDONLY, 0)
         && strstr (host, "@-") == NULL;
}

static void
set_options (DfsDriver *driver, gboolean forward_agent)
{
  g_autofree char *file = dfs_pool_config_dup_path (driver->parent.config, "sshConfig");
  if (file != NULL)
    dfs_driver_add_option (driver, "-F%s", file);
  for (gsize i = 0; i < G_N_ELEMENTS (settings); i++)
    dfs_driver_add_option (driver, "-o%s", settings[i]);
  /* Nothing of the user's goes along: -k withholds Kerberos tickets, and the first SetEnv wins. */
  dfs_driver_add_option (driver, "-oForwardAgent=%s", forward_agent ? "yes" : "no");
  dfs_driver_add_option (driver, "-k");
  dfs_driver_add_option (driver, "-oSetEnv=DIFFERENTLY_SSH=1");
  gint64 interval = driver->parent.retry_timeout / G_USEC_PER_SEC / KEEP_ALIVES_PER_RETRY_TIMEOUT;
  dfs_driver_add_option (
      driver, "-oServerAliveInterval=%d",
      (int) CLAMP (interval, SHORTEST_KEEP_ALIVE_SECONDS, LONGEST_KEEP_ALIVE_SECONDS));
  /* The ssh for a jump host gets none of the options, and would ask in a window. */
  driver->envp = g_environ_setenv (driver->envp, "SSH_ASKPASS_REQUIRE", "never", TRUE);
}

static char *
write_prelude (const DfsPoolConfig *config, GError **error)
{
  const char *directory = dfs_pool_config_get (config, "directory") ?: DEFAULT_DIRECTORY;
  if (g_str_equal (directory, "~") || g_str_has_prefix (directory, "~/"))
    directory += 1 + strspn (directory + 1, "/");
  else if (directory[0] == '~')
    {
      dfs_pool_config_fail (config, "directory", error, "Write the whole path",
                            "~ can only stand for the login's own home");
      return NULL;
    }
  g_autofree char *quoted = g_shell_quote (directory);
  g_autofree char *pool = g_strjoin ("/", config->installation, config->name, NULL);
  g_autofree char *quoted_pool = g_shell_quote (pool);
  return g_strdup_printf ("%sdfs_use_store %s %s\n", common_sh, quoted, quoted_pool);
}

static gboolean
ssh_init (DfsProvider *provider, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  dfs_driver_init (&self->driver, &program);
  provider->capabilities |= DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_MOVE_TTL | DFS_CAN_ATTACH;
  provider->distant = TRUE;
  provider->opens_ahead = TRUE;
  provider->snapshot_kind = "disk";
  provider->isolation = "None: this pool isolates nothing, and its commands can do all that your "
                        "login on the host can.";
  self->host = dfs_pool_config_get (provider->config, "host");
  if (self->host != NULL && !is_host (self->host))
    return dfs_pool_config_fail (provider->config, "host", error,
                                 HOST_REMEDY ", and put options into your SSH configuration",
                                 "'%s' is not the name of a host", self->host);
  gboolean forward_agent = FALSE;
  if (!dfs_pool_config_get_bool (provider->config, "forwardAgent", &forward_agent, error))
    return FALSE;
  set_options (&self->driver, forward_agent);
  self->connections = dfs_ssh_connections_new (&self->driver, self->host);
  self->prelude = write_prelude (provider->config, error);
  return self->prelude != NULL;
}

static void
ssh_finalize (DfsProvider *provider)
{
  DfsSsh *self = (DfsSsh *) provider;
  g_clear_pointer (&self->connections, dfs_ssh_connections_free);
  g_free (self->prelude);
  dfs_driver_finalize (&self->driver);
}

/* The host key, the login and the directory are tried by the first list. */
static void
ssh_check (DfsProvider *provider, GPtrArray *requirements)
{
  DfsSsh *self = (DfsSsh *) provider;
  dfs_driver_check (&self->driver, requirements);
  dfs_requirements_add (requirements, "key host", self->host != NULL, self->host ?: "it is not set",
                        HOST_REMEDY);
  g_autofree char *file = dfs_pool_config_dup_path (provider->config, "sshConfig");
  if (file == NULL)
    return;
  gboolean met = access (file, R_OK) == 0;
  g_autofree char *detail =
      met ? g_strdup (file) : g_strdup_printf ("%s: %s", file, g_strerror (errno));
  dfs_requirements_add (requirements, "file sshConfig", met, detail,
                        "Correct the key sshConfig, or remove it to use ~/.ssh/config");
}

/* Returns: (transfer full): the lines that take a shell into the sandbox */
static char *
write_enter_script (DfsSsh *self, const char *id, GError **error)
{
  if (g_str_equal (id, DFS_SSH_NO_SANDBOX))
    return g_strdup ("");
  const char *path = dfs_ssh_foreign_path (self, id);
  if (path != NULL)
    return dfs_ssh_quote_call ((const char *[]){ "dfs_enter_folder", path, NULL });
  g_autofree char *place = dfs_ssh_entry_of (self, DFS_SSH_SANDBOXES, id, error);
  return place != NULL ? g_strconcat (enter_sh, "dfs_enter ", place, NULL) : NULL;
}

static DfsPipes *
open_script (DfsProvider *provider, const char *id, const char *script, gboolean terminal,
             GCancellable *cancellable, GError **error)
{
  DfsSsh *self = (DfsSsh *) provider;
  if (self->host == NULL)
    {
      dfs_pool_config_fail (provider->config, "host", error, HOST_REMEDY, "it is not set");
      return NULL;
    }
  g_autofree char *entrance = write_enter_script (self, id, error);
  if (entrance == NULL)
    return NULL;
  g_autofree char *whole = g_strconcat (self->prelude, entrance, "\n", script, NULL);
  return dfs_ssh_connections_open (self->connections, whole, terminal, cancellable, error);
}

static DfsPipes *
ssh_open (DfsProvider *provider, const char *id, const char *script, GCancellable *cancellable,
          GError **error)
{
  return open_script (provider, id, script, FALSE, cancellable, error);
}

static DfsPipes *
ssh_open_terminal (DfsProvider *provider, const char *id, const char *script,
                   GCancellable *cancellable, GError **error)
{
  return open_script (provider, id, script, TRUE, cancellable, error);
}

static void
ssh_explain (DfsProvider *provider, const char *id G_GNUC_UNUSED, const char *stderr_text,
             GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  classify_failure ((DfsDriver *) provider, stderr_text, error);
}

static void
ssh_refresh (DfsProvider *provider)
{
  dfs_ssh_connections_allow_login (((DfsSsh *) provider)->connections);
}

const DfsAdapter dfs_adapter_ssh = {
  .name = "ssh",
  .keys = (const char *const[]){ "host", "sshConfig", "directory", "forwardAgent", "binary", NULL },
  .size = sizeof (DfsSsh),
  .variables = (const char *const[]){ "SSH_AUTH_SOCK", "KRB5*", NULL },
  .init = ssh_init,
  .finalize = ssh_finalize,
  .check = ssh_check,
  .refresh = ssh_refresh,
  .list = dfs_ssh_list,
  .get = dfs_ssh_get,
  .create = dfs_ssh_create,
  .destroy = dfs_ssh_destroy,
  .exec = dfs_script_exec,
  .set_ttl = dfs_ssh_set_ttl,
  .fork = dfs_ssh_fork,
  .restore = dfs_ssh_restore,
  .snapshot = dfs_ssh_snapshot,
  .list_snapshots = dfs_ssh_list_snapshots,
  .delete_snapshot = dfs_ssh_delete_snapshot,
  .open = ssh_open,
  .open_terminal = ssh_open_terminal,
  .explain = ssh_explain,
  .find_foreign = dfs_ssh_find_foreign,
  .list_foreign = dfs_ssh_list_foreign,
};
