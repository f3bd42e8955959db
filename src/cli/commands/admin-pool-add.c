/* differently admin pool add. */
#include "base/config/edit.h"
#include "base/config/yaml-syntax.h"
#include "cli/command.h"
#include "cli/settings.h"

#include <stdio.h>

/* Prefers the configuration file that is in effect, since a new file would hide its pools. */
static char *
choose_file (GError **error)
{
  if (dfs_common_options.config_file != NULL)
    return g_strdup (dfs_common_options.config_file);
  g_autoptr (DfsConfig) config = dfs_config_load (NULL, error);
  if (config == NULL)
    return NULL;
  if (config->file != NULL
      && (dfs_config_is_yaml (config->file) || access (config->file, W_OK) == 0))
    return g_strdup (config->file);
  char *users = dfs_config_default_file ();
  if (config->file != NULL && !g_str_equal (config->file, users))
    dfs_say ("From now on %s is read instead of %s, which you cannot write.", users, config->file);
  return users;
}

static gboolean
print_yaml (const char *file, const char *name, char **settings, GError **error)
{
  g_autoptr (DfsConfig) config = dfs_config_load (file, NULL);
  if (config != NULL && !dfs_config_check_pool_is_new (config, name, error))
    return FALSE;
  g_autofree char *item = dfs_config_format_yaml (name, (const char *const *) settings);
  dfs_say ("A pool is not added to YAML for you. Add these lines to %s, under 'pools:'.", file);
  fputs (item, stdout);
  return TRUE;
}

static gboolean
add_pool (const char *name, char **settings, GError **error)
{
  g_autoptr (DfsProvider) provider = dfs_settings_make_provider (name, settings, error);
  g_autoptr (GPtrArray) requirements = provider != NULL ? dfs_provider_check (provider) : NULL;
  if (requirements == NULL || !dfs_settings_require_keys (requirements, NULL, error))
    return FALSE;
  g_autofree char *file = choose_file (error);
  if (file != NULL && dfs_config_is_yaml (file))
    return print_yaml (file, name, settings, error);
  if (file == NULL || !dfs_config_add_pool (file, name, (const char *const *) settings, error))
    return FALSE;

  printf ("Added the pool %s to %s\n'differently check %s' tries it; a running mount takes it up "
          "at 'differently reload MOUNTPOINT'.\n",
          name, file, name);
  dfs_settings_warn_unmet (requirements);
  return TRUE;
}

/* In `pool add`, --config also names the file. A key never has a '/' in it. */
static void
split_config_options (char **values, GStrvBuilder *settings)
{
  for (; values != NULL && *values != NULL; values++)
    if ((*values)[strcspn (*values, "=/")] == '=')
      g_strv_builder_add (settings, *values);
    else
      {
        g_free (dfs_common_options.config_file);
        dfs_common_options.config_file = g_strdup (*values);
      }
}

static gboolean
has_bare_word (char **values)
{
  for (; values != NULL && *values != NULL; values++)
    if (strpbrk (*values, "=/") == NULL && !g_str_has_suffix (*values, ".conf")
        && !dfs_config_is_yaml (*values))
      return TRUE;
  return FALSE;
}

static char *
list_adapters (void)
{
  GString *text = g_string_new ("One of:");
  for (const DfsAdapter *const *row = dfs_adapters (); *row != NULL; row++)
    g_string_append_printf (text, " %s", (*row)->name);
  return g_string_free (text, FALSE);
}

static int
pool_add_main (const DfsCommand *self, char **args)
{
  g_autofree char *adapter = NULL;
  g_autofree char *trust = NULL;
  g_autofree char *most = NULL;
  g_autofree char *secret = NULL;
  g_auto (GStrv) values = NULL;
  g_autofree char *adapters = list_adapters ();
  const GOptionEntry entries[] = {
    { "adapter", 0, 0, G_OPTION_ARG_FILENAME, &adapter, adapters, "A" },
    { "trust", 0, 0, G_OPTION_ARG_FILENAME, &trust, "One of: external private", "T" },
    { "config", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values,
      "A key of the pool, or else the file to add it to; may be repeated", "K=V" },
    { "max-concurrency", 0, 0, G_OPTION_ARG_FILENAME, &most, "The most sandboxes at a time", "N" },
    { "secret", 0, 0, G_OPTION_ARG_FILENAME, &secret, "The stored key to use", "NAME" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  if (adapter == NULL)
    return dfs_command_misused (self, "--adapter is missing; 'differently check' lists them");
  if (trust == NULL && !g_str_equal (adapter, "local"))
    return dfs_command_misused (self, "--trust is missing; give external or private");
  if (has_bare_word (values))
    return dfs_command_misused (self, "--config takes KEY=VALUE, or a file such as ./pools.conf");

  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  dfs_settings_add (builder, "adapter", adapter);
  dfs_settings_add (builder, "trust", trust);
  dfs_settings_add (builder, "maxConcurrency", most);
  split_config_options (values, builder);
  dfs_settings_add (builder, "credentials.secret", secret);
  g_auto (GStrv) settings = g_strv_builder_end (builder);
  g_autoptr (GError) error = NULL;
  return add_pool (words[0], settings, &error) ? EXIT_SUCCESS : dfs_complain (error);
}

const DfsCommand dfs_command_pool_add = {
  .name = "admin pool add",
  .synopsis = "NAME --adapter A --trust T [--config K=V]...",
  .summary = "Add a pool to the configuration file",
  .examples = "  differently admin pool add e2b --adapter e2b --trust external --secret e2b-key\n"
              "  differently admin pool add jail --adapter local --config isolation=bubblewrap\n"
              "  differently admin pool add docker --adapter docker --trust private \\\n"
              "      --config image=debian:12\n"
              "  differently admin pool add lab --adapter ssh --trust private --config host=lab\n",
  .main = pool_add_main,
};
