#include "provider/adapters/gcp/keys.h"

#include "provider/adapters/gcp/api.h"
#include "provider/lib/http/url.h"

#define ENGINE_FORM "projects/*/locations/*/reasoningEngines/*"
#define TEMPLATE_FORM ENGINE_FORM "/sandboxEnvironmentTemplates/*"
#define RUN_SETUP "Run 'differently admin gcp setup', which prints "

static const struct
{
  const char *key;
  const char *remedy;
} required[] = {
  { "project", "Set project to the ID of your Google Cloud project" },
  { "location", "Set location (or region) to a region such as us-central1" },
  { "reasoningEngine", RUN_SETUP "the value for reasoningEngine" },
  { "template", RUN_SETUP "the value for template" },
};
#define LOCATION_KEYS 2

static const char *
get_key (const DfsPoolConfig *config, const char *key)
{
  const char *value = dfs_pool_config_get (config, key);
  return value == NULL && g_str_equal (key, "location") ? dfs_pool_config_get (config, "region")
                                                        : value;
}

static gboolean
require_first (DfsGcp *self, gsize count, GError **error)
{
  g_autoptr (GString) keys = g_string_new (NULL);
  g_autoptr (GString) remedy = g_string_new (NULL);
  for (gsize i = 0; i < count; i++)
    if (get_key (self->parent.config, required[i].key) == NULL)
      {
        g_string_append_printf (remedy, "%s%s", keys->len != 0 ? ". " : "", required[i].remedy);
        g_string_append_printf (keys, "%s%s", keys->len != 0 ? ", " : "", required[i].key);
      }
  return keys->len == 0
         || dfs_pool_config_fail (self->parent.config, keys->str, error, remedy->str, "not set");
}

gboolean
dfs_gcp_require_keys (DfsGcp *self, GError **error)
{
  return self->template_name != NULL || require_first (self, G_N_ELEMENTS (required), error);
}

gboolean
dfs_gcp_require_location (DfsGcp *self, GError **error)
{
  return require_first (self, LOCATION_KEYS, error);
}

void
dfs_gcp_check_keys (DfsGcp *self, GPtrArray *requirements)
{
  for (gsize i = 0; i < G_N_ELEMENTS (required); i++)
    {
      g_autofree char *what = g_strconcat ("key ", required[i].key, NULL);
      const char *value = get_key (self->parent.config, required[i].key);
      dfs_requirements_add (requirements, what, value != NULL, value != NULL ? value : "not set",
                            value != NULL ? NULL : required[i].remedy);
    }
}

/* Whether @value is a bare ID, or a name of @form, in which each * stands for an ID. */
static gboolean
has_form (const char *value, const char *form)
{
  if (!dfs_gcp_name_is_safe (value))
    return FALSE;
  g_auto (GStrv) parts = g_strsplit (value, "/", -1);
  g_auto (GStrv) wanted = g_strsplit (form, "/", -1);
  return parts[1] == NULL
         || (g_strv_length (parts) == g_strv_length (wanted)
             && g_pattern_match_simple (form, value));
}

static char *
resolve (const char *parent, const char *collection, const char *value)
{
  if (parent == NULL || value == NULL)
    return NULL;
  return strchr (value, '/') != NULL ? g_strdup (value)
                                     : g_strjoin ("/", parent, collection, value, NULL);
}

char *
dfs_gcp_resolve_template (DfsGcp *self, const char *template)
{
  if (template == NULL || !has_form (template, TEMPLATE_FORM))
    return NULL;
  return resolve (self->engine_name, "sandboxEnvironmentTemplates", template);
}

static gboolean
check_name (const DfsPoolConfig *config, const char *key, const char *form, GError **error)
{
  const char *value = get_key (config, key);
  if (value == NULL)
    return TRUE;
  g_autofree char *remedy = g_strconcat ("Give its ID, or its full name: ", form, NULL);
  if (!has_form (value, form))
    return dfs_pool_config_fail (config, key, error, remedy, "neither an ID nor a full name");

  const char *location = get_key (config, "location");
  if (location == NULL || strstr (value, "/locations/") == NULL)
    return TRUE;
  g_autofree char *part = g_strconcat ("/locations/", location, "/", NULL);
  return strstr (value, part) != NULL
         || dfs_pool_config_fail (config, key, error, "Set location to the one in the name",
                                  "%s is not in the pool's location, %s", value, location);
}

static gboolean
check_values (const DfsPoolConfig *config, GError **error)
{
  /* It becomes part of a host name. */
  const char *location = get_key (config, "location");
  if (location != NULL
      && (!g_regex_match_simple ("^[a-z][a-z0-9-]*\\z", location, 0, 0)
          || g_str_equal (location, "global")))
    return dfs_pool_config_fail (
        config, dfs_pool_config_get (config, "location") != NULL ? "location" : "region", error,
        "Name a region, such as us-central1", "'%s' is not a region", location);
  return check_name (config, "project", "projects/*", error)
         && check_name (config, "reasoningEngine", ENGINE_FORM, error)
         && check_name (config, "template", TEMPLATE_FORM, error);
}

static char *
dup_api_url (const DfsPoolConfig *config, const char *location, GError **error)
{
  const char *url = dfs_pool_config_get (config, "apiURL");
  if (url == NULL)
    return g_strconcat ("https://", location, "-aiplatform.googleapis.com/v1", NULL);
  g_autofree char *base = dfs_url_dup_base (config, "apiURL", url, error);
  if (base == NULL)
    return NULL;
  return g_strconcat (base, g_str_has_suffix (base, "/v1") ? "" : "/v1", NULL);
}

gboolean
dfs_gcp_read_keys (DfsGcp *self, GError **error)
{
  const DfsPoolConfig *config = self->parent.config;
  if (!check_values (config, error))
    return FALSE;
  const char *project = get_key (config, "project");
  const char *location = get_key (config, "location");
  self->api_url = dup_api_url (config, location != NULL ? location : "unset", error);
  if (self->api_url == NULL)
    return FALSE;
  if (project != NULL && location != NULL)
    {
      self->location_name =
          g_strconcat ("projects/", dfs_gcp_name_get_id (project), "/locations/", location, NULL);
      self->parent.quota_key = g_strjoin ("/", self->api_url, self->location_name, NULL);
    }
  self->engine_name =
      resolve (self->location_name, "reasoningEngines", get_key (config, "reasoningEngine"));
  self->template_name = dfs_gcp_resolve_template (self, get_key (config, "template"));
  self->prefix = g_strconcat ("dly:", config->installation, ":", NULL);
  return TRUE;
}
