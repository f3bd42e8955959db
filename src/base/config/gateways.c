#include "base/config/gateways.h"

#include "base/config/config.h"
#include "base/error.h"

#define HEADER_PATTERN "^([A-Za-z0-9_-]+)(?:\\s*:\\s*([A-Za-z0-9_-]*))?$"

static const struct
{
  const char *name;
  const char *url;
  const char *header;
  const char *url_variable; /* NULL for the usual one */
} built_in[] = {
  { "anthropic", "https://api.anthropic.com", "x-api-key", NULL },
  { "openai", "https://api.openai.com/v1", NULL, NULL },
  { "gemini", "https://generativelanguage.googleapis.com", "x-goog-api-key",
    "GOOGLE_GEMINI_BASE_URL" },
};

static void
gateway_free (gpointer data)
{
  DfsGateway *self = data;
  g_free (self->where);
  g_free (self->name);
  g_free (self->url);
  g_free (self->header);
  g_free (self->scheme);
  g_free (self->secret);
  g_free (self->credentials_file);
  g_free (self->url_variable);
  g_free (self->key_variable);
  g_free (self);
}

static void
take (char **member, char *value)
{
  g_free (*member);
  *member = value;
}

static char *
name_variable (const char *gateway, const char *suffix)
{
  g_autofree char *upper = g_strdelimit (g_ascii_strup (gateway, -1), ".-", '_');
  return g_strconcat (g_ascii_isdigit (*upper) ? "_" : "", upper, suffix, NULL);
}

static DfsGateway *
add_gateway (GPtrArray *all, const char *name)
{
  DfsGateway *self = g_new (DfsGateway, 1);
  *self = (DfsGateway){ .where = g_strconcat ("Built-in gateway ", name, NULL),
                        .name = g_strdup (name),
                        .header = g_strdup ("Authorization"),
                        .scheme = g_strdup ("Bearer"),
                        .secret = g_strdup (name),
                        .credentials_file = dfs_config_secret_file (name),
                        .url_variable = name_variable (name, "_BASE_URL"),
                        .key_variable = name_variable (name, "_API_KEY") };
  g_ptr_array_add (all, self);
  return self;
}

/* Each setter returns %NULL, or the remedy for a bad value. */

static const char *
set_url (DfsGateway *self, const char *file G_GNUC_UNUSED, const char *value)
{
  gsize length = strlen (value);
  while (length > 0 && value[length - 1] == '/')
    length--;
  take (&self->url, g_strndup (value, length));
  return NULL;
}

static const char *
set_header (DfsGateway *self, const char *file G_GNUC_UNUSED, const char *value)
{
  g_auto (GStrv) parts = g_regex_split_simple (HEADER_PATTERN, value, G_REGEX_DOLLAR_ENDONLY, 0);
  if (g_strv_length (parts) < 3)
    return "Write the header without the key, as in 'x-api-key' or 'Authorization: Bearer'";
  take (&self->header, g_strdup (parts[1]));
  take (&self->scheme, g_strdup (parts[2]));
  return NULL;
}

static const char *
set_secret (DfsGateway *self, const char *file G_GNUC_UNUSED, const char *value)
{
  if (!dfs_name_is_valid (value))
    return "Store the key with 'differently admin secret put NAME', and give NAME";
  take (&self->secret, g_strdup (value));
  take (&self->credentials_file, dfs_config_secret_file (value));
  return NULL;
}

static const char *
set_file (DfsGateway *self, const char *file, const char *value)
{
  take (&self->secret, NULL);
  take (&self->credentials_file, dfs_config_resolve_path (file, value));
  return NULL;
}

static const char *
set_variable (char **member, const char *value)
{
  take (member, g_strdup (value));
  return dfs_variable_name_is_valid (value) ? NULL
                                            : "Use letters, digits and '_', with no digit first";
}

static const char *
set_url_variable (DfsGateway *self, const char *file G_GNUC_UNUSED, const char *value)
{
  return set_variable (&self->url_variable, value);
}

static const char *
set_key_variable (DfsGateway *self, const char *file G_GNUC_UNUSED, const char *value)
{
  return set_variable (&self->key_variable, value);
}

static const struct
{
  const char *key;
  guint bit; /* keys that share one exclude each other */
  const char *(*set) (DfsGateway *self, const char *file, const char *value);
} keys[] = {
  { "url", 1 << 0, set_url },
  { "header", 1 << 1, set_header },
  { "credentials.secret", 1 << 2, set_secret },
  { "credentials.file", 1 << 2, set_file },
  { "urlVariable", 1 << 3, set_url_variable },
  { "keyVariable", 1 << 4, set_key_variable },
};

GPtrArray *
dfs_gateways_new (void)
{
  GPtrArray *all = g_ptr_array_new_with_free_func (gateway_free);
  for (gsize i = 0; i < G_N_ELEMENTS (built_in); i++)
    {
      DfsGateway *gateway = add_gateway (all, built_in[i].name);
      /* Anthropic's SDKs differ in how they send the key. */
      gateway->takes_bearer = g_str_equal (gateway->name, "anthropic");
      set_url (gateway, NULL, built_in[i].url);
      if (built_in[i].header != NULL)
        set_header (gateway, NULL, built_in[i].header);
      if (built_in[i].url_variable != NULL)
        set_url_variable (gateway, NULL, built_in[i].url_variable);
    }
  return all;
}

/* Messages never repeat the value, which may hold a key. */
static gboolean
read_setting (DfsGateway *self, const char *file, const DfsConfigLine *line, guint *inout_seen,
              GError **error)
{
  g_autofree char *where = g_strdup_printf ("%s, line %u, gateway %s, key %s", file, line->number,
                                            self->name, line->key);
  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    {
      if (g_ascii_strcasecmp (line->key, keys[i].key) != 0)
        continue;
      if ((*inout_seen & keys[i].bit) != 0)
        return dfs_fail (error, DFS_ERROR_CONFIG, "Keep one of them", "%s: it is set twice", where);
      *inout_seen |= keys[i].bit;
      const char *remedy =
          *line->value != '\0' ? keys[i].set (self, file, line->value) : "Give it a value";
      return remedy == NULL
             || dfs_fail (error, DFS_ERROR_CONFIG, remedy, "%s: the value is not valid", where);
    }
  return dfs_fail (error, DFS_ERROR_CONFIG,
                   "A gateway takes url, header, credentials.secret, credentials.file, urlVariable "
                   "and keyVariable",
                   "%s: unknown key", where);
}

gboolean
dfs_gateways_define (GPtrArray *all, const char *file, const char *name,
                     const DfsConfigLine *heading, DfsConfigLine *const *settings, guint count,
                     GError **error)
{
  DfsGateway *self = (DfsGateway *) dfs_gateways_find (all, name, NULL) ?: add_gateway (all, name);
  take (&self->where, g_strdup_printf ("%s, line %u, gateway %s", file, heading->number, name));
  guint seen = 0;
  for (guint i = 0; i < count; i++)
    if (!read_setting (self, file, settings[i], &seen, error))
      return FALSE;
  if (g_str_equal (self->url_variable, self->key_variable))
    return dfs_fail (error, DFS_ERROR_CONFIG, "Give each its own name",
                     "%s: urlVariable and keyVariable are the same", self->where);
  return self->url != NULL
         || dfs_fail (error, DFS_ERROR_CONFIG, "Give the API's URL, such as https://example.com/v1",
                      "%s, key url: it is missing", self->where);
}

const DfsGateway *
dfs_gateways_find (GPtrArray *all, const char *name, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);
  for (guint i = 0; i < all->len; i++)
    {
      const DfsGateway *gateway = all->pdata[i];
      if (g_str_equal (gateway->name, name))
        return gateway;
      if (error != NULL)
        g_string_append_printf (names, "%s%s", i > 0 ? ", " : "", gateway->name);
    }
  g_autofree char *remedy =
      g_strdup_printf ("Define it in the configuration, or use one of: %s", names->str);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, remedy, "There is no gateway '%.40s'", name);
  return NULL;
}

static gboolean
gateway_equal (const DfsGateway *a, const DfsGateway *b)
{
  return g_str_equal (a->name, b->name) && g_str_equal (a->url, b->url)
         && g_str_equal (a->header, b->header) && g_str_equal (a->scheme, b->scheme)
         && g_str_equal (a->credentials_file, b->credentials_file)
         && g_str_equal (a->url_variable, b->url_variable)
         && g_str_equal (a->key_variable, b->key_variable);
}

gboolean
dfs_gateways_equal (GPtrArray *a, GPtrArray *b)
{
  for (guint i = 0; i < MIN (a->len, b->len); i++)
    if (!gateway_equal (a->pdata[i], b->pdata[i]))
      return FALSE;
  return a->len == b->len;
}
