#include "cli/settings.h"

#include "base/config/edit.h"
#include "cli/command.h"
#include "pool/sandbox/grants.h"

#define RETRY_TIMEOUT DFS_SECONDS (60)
#define KEY_PREFIX "key "

void
dfs_settings_add (GStrvBuilder *settings, const char *key, const char *value)
{
  g_autofree char *setting = value != NULL ? g_strconcat (key, "=", value, NULL) : NULL;
  if (setting != NULL)
    g_strv_builder_add (settings, setting);
}

DfsProvider *
dfs_settings_try_pool (DfsPoolConfig *pool, GError **error)
{
  g_autofree char *state_dir = dfs_command_dup_state_dir ();
  const DfsProviderOptions options = { state_dir, RETRY_TIMEOUT };
  g_autoptr (DfsProvider) provider = dfs_provider_new (pool, &options, error);
  return provider != NULL && dfs_grants_check_pool (provider, error) ? g_steal_pointer (&provider)
                                                                     : NULL;
}

DfsProvider *
dfs_settings_make_provider (const char *name, char **settings, GError **error)
{
  g_autofree char *text = dfs_config_format_pool (name, (const char *const *) settings, error);
  g_autoptr (DfsConfig) config =
      text != NULL ? dfs_config_parse ("the command line", text, strlen (text), error) : NULL;
  if (config == NULL)
    return NULL;
  /* It may name a gateway of the file that it is going into. */
  DfsPoolConfig *pool = dfs_config_find_pool (config, name);
  g_autoptr (DfsConfig) present = dfs_config_load (dfs_common_options.config_file, NULL);
  if (present != NULL)
    {
      g_ptr_array_unref (pool->gateways);
      pool->gateways = g_ptr_array_ref (present->gateways);
    }
  return dfs_settings_try_pool (pool, error);
}

static gboolean
changes_key (char **changes, const char *key)
{
  for (; *changes != NULL; changes++)
    if (strcspn (*changes, "=") == strlen (key)
        && g_ascii_strncasecmp (*changes, key, strlen (key)) == 0)
      return TRUE;
  return FALSE;
}

gboolean
dfs_settings_require_keys (GPtrArray *requirements, char **changes, GError **error)
{
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *need = requirements->pdata[i];
      if (need->met || !g_str_has_prefix (need->what, KEY_PREFIX))
        continue;
      const char *key = need->what + strlen (KEY_PREFIX);
      if (changes != NULL && !changes_key (changes, key))
        continue;
      g_autofree char *remedy =
          changes != NULL ? g_strdup (need->remedy)
                          : g_strdup_printf ("Add --config %s=VALUE. %s", key, need->remedy);
      return dfs_fail (error, DFS_ERROR_CONFIG, remedy, "The pool needs the key %s", key);
    }
  return TRUE;
}

void
dfs_settings_warn_unmet (GPtrArray *requirements)
{
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *need = requirements->pdata[i];
      if (!need->met)
        dfs_say ("The pool still lacks: %s. %s.", need->what, need->remedy);
    }
}
