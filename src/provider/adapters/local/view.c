#include "provider/adapters/local/view.h"

#include <mntent.h>
#include <stdlib.h>

#include "base/config/gateways.h"

/* Only these are shown, so homes, /run, /mnt, /tmp and /var are not. */
static const char *const system_folders[] = { "/usr", "/etc",   "/opt",   "/bin",   "/sbin",
                                              "/lib", "/lib32", "/lib64", "/libx32" };

/* When root mounts, the sandbox's user owns these. */
static const char *const system_secrets[] = {
  "/etc/differently", "/etc/shadow",      "/etc/shadow-", "/etc/gshadow",    "/etc/gshadow-",
  "/etc/ssh",         "/etc/ssl/private", "/etc/docker",  "/etc/kubernetes", "/etc/rancher"
};

/* Each names files or folders that hold keys, with colons between them. */
const char *const dfs_view_secret_variables[] = { "GOOGLE_APPLICATION_CREDENTIALS",
                                                  "CLOUDSDK_CONFIG",
                                                  "DOCKER_CONFIG",
                                                  "DOCKER_CERT_PATH",
                                                  "REGISTRY_AUTH_FILE",
                                                  "KUBECONFIG",
                                                  NULL };

static void add (DfsView *self, ...) G_GNUC_NULL_TERMINATED;

static void
add (DfsView *self, ...)
{
  va_list args;
  va_start (args, self);
  for (const char *word; (word = va_arg (args, const char *)) != NULL;)
    g_ptr_array_add (self->arguments, g_strdup (word));
  va_end (args);
}

static gboolean
is_below (const char *path, const char *folder)
{
  return g_str_has_prefix (path, folder) && path[strlen (folder)] == '/';
}

static gboolean
is_below_any (const char *path, GPtrArray *folders)
{
  for (guint i = 0; i < folders->len; i++)
    if (is_below (path, folders->pdata[i]))
      return TRUE;
  return FALSE;
}

static gboolean
is_system (const char *path)
{
  for (gsize i = 0; i < G_N_ELEMENTS (system_folders); i++)
    if (g_str_equal (path, system_folders[i]) || is_below (path, system_folders[i]))
      return TRUE;
  return FALSE;
}

static GPtrArray *
read_mounts (void)
{
  GPtrArray *mounts = g_ptr_array_new_with_free_func (g_free);
  FILE *table = setmntent ("/proc/self/mounts", "re");
  if (table == NULL)
    return mounts;
  struct mntent entry;
  char buffer[4 * PATH_MAX];
  while (getmntent_r (table, &entry, buffer, sizeof buffer) != NULL)
    if (g_str_equal (entry.mnt_type, "fuse.differentlyfs"))
      g_ptr_array_add (mounts, g_strdup (entry.mnt_dir));
  endmntent (table);
  return mounts;
}

GPtrArray *
dfs_view_find_mounts (const char *working_dir)
{
  GPtrArray *mounts = read_mounts ();
  for (guint i = mounts->len; i-- > 0;)
    if (!is_system (mounts->pdata[i])
        && (working_dir == NULL || !is_below (mounts->pdata[i], working_dir)))
      g_ptr_array_remove_index (mounts, i);
  return mounts;
}

static void
add_secret (DfsView *self, const char *path)
{
  char *real = path != NULL ? realpath (path, NULL) : NULL;
  if (real != NULL)
    g_ptr_array_add (self->secrets, real);
}

static void
cover (DfsView *self, GPtrArray *paths, const char *host, const char *guest)
{
  g_autoptr (GPtrArray) inside = g_ptr_array_new ();
  for (guint i = 0; i < paths->len; i++)
    if (is_below (paths->pdata[i], host))
      g_ptr_array_add (inside, paths->pdata[i]);
  for (guint i = 0; i < inside->len; i++)
    {
      const char *path = inside->pdata[i];
      if (is_below_any (path, inside))
        continue;
      g_autofree char *target = g_strconcat (guest, path + strlen (host), NULL);
      if (paths == self->mounts || g_file_test (path, G_FILE_TEST_IS_DIR))
        add (self, "--tmpfs", target, "--remount-ro", target, NULL);
      else
        add (self, "--ro-bind", "/dev/null", target, NULL);
    }
}

void
dfs_view_bind (DfsView *self, const char *host, const char *guest, gboolean writable)
{
  add (self, writable ? "--bind" : "--ro-bind", host, guest, NULL);
  cover (self, self->mounts, host, guest);
  cover (self, self->secrets, host, guest);
}

static gboolean
holds_mount (DfsView *self, const char *folder)
{
  for (guint i = 0; i < self->mounts->len; i++)
    if (is_below (self->mounts->pdata[i], folder))
      return TRUE;
  return FALSE;
}

/* Binds around a mount instead of covering it: a covered copy would outlive the unmount. */
static void
show_system (DfsView *self, const char *path)
{
  if (g_ptr_array_find_with_equal_func (self->mounts, path, g_str_equal, NULL)
      || g_ptr_array_find_with_equal_func (self->secrets, path, g_str_equal, NULL))
    return;
  g_autofree char *target = g_file_read_link (path, NULL);
  if (target != NULL)
    add (self, "--symlink", target, path, NULL);
  else if (holds_mount (self, path))
    {
      g_autoptr (GDir) dir = g_dir_open (path, 0, NULL);
      for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
        {
          g_autofree char *child = g_build_filename (path, name, NULL);
          show_system (self, child);
        }
    }
  else if (g_file_test (path, G_FILE_TEST_EXISTS))
    dfs_view_bind (self, path, path, FALSE);
}

static void
add_pools_secrets (DfsView *self, const char *file)
{
  g_autoptr (DfsConfig) config = file != NULL && g_file_test (file, G_FILE_TEST_IS_REGULAR)
                                     ? dfs_config_load (file, NULL)
                                     : NULL;
  for (guint i = 0; config != NULL && i < config->pools->len; i++)
    {
      const DfsPoolConfig *pool = config->pools->pdata[i];
      g_autofree char *kubeconfig = dfs_pool_config_dup_path (pool, "kubeconfig");
      g_autofree char *ssh_config = dfs_pool_config_dup_path (pool, "sshConfig");
      add_secret (self, pool->credentials_file);
      add_secret (self, kubeconfig);
      add_secret (self, ssh_config);
    }
  for (guint i = 0; config != NULL && i < config->gateways->len; i++)
    add_secret (self, ((const DfsGateway *) config->gateways->pdata[i])->credentials_file);
}

static void
find_secrets (DfsView *self, DfsProvider *provider)
{
  g_autofree char *config = dfs_config_default_file ();
  g_autofree char *config_folder = g_path_get_dirname (config);
  add_secret (self, config_folder);
  add_secret (self, provider->config->file);
  add_secret (self, provider->state_dir);
  add_secret (self, g_get_home_dir ());
  for (gsize i = 0; i < G_N_ELEMENTS (system_secrets); i++)
    add_secret (self, system_secrets[i]);
  add_pools_secrets (self, provider->config->file);
  for (gsize i = 0; dfs_view_secret_variables[i] != NULL; i++)
    {
      g_auto (GStrv) paths = g_strsplit (g_getenv (dfs_view_secret_variables[i]) ?: "", ":", -1);
      for (char **path = paths; *path != NULL; path++)
        add_secret (self, *path);
    }
}

DfsView *
dfs_view_new (DfsProvider *provider, gboolean network, GError **error)
{
  g_autofree char *program = g_find_program_in_path ("bwrap");
  if (program == NULL)
    {
      dfs_fail (error, DFS_ERROR_CONFIG, "Install the package bubblewrap", "bwrap is not in PATH");
      return NULL;
    }
  DfsView *self = g_new (DfsView, 1);
  *self = (DfsView){ g_ptr_array_new_with_free_func (g_free), read_mounts (),
                     g_ptr_array_new_with_free_func (g_free) };
  find_secrets (self, provider);
  add (self, program, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (system_folders); i++)
    show_system (self, system_folders[i]);
  add (self, "--proc", "/proc", "--dev", "/dev", NULL);
  if (!network)
    return self;

  add (self, "--share-net", NULL);
  g_autofree char *resolver = realpath ("/etc/resolv.conf", NULL);
  if (resolver != NULL && !is_system (resolver))
    add (self, "--ro-bind", resolver, resolver, NULL);
  return self;
}

const char *const *
dfs_view_finish (DfsView *self, const char *const *command)
{
  add (self, "--remount-ro", "/", "--", NULL);
  for (; *command != NULL; command++)
    add (self, *command, NULL);
  g_ptr_array_add (self->arguments, NULL);
  return (const char *const *) self->arguments->pdata;
}

void
dfs_view_free (DfsView *self)
{
  g_ptr_array_unref (self->arguments);
  g_ptr_array_unref (self->mounts);
  g_ptr_array_unref (self->secrets);
  g_free (self);
}
