/* The keys of one pool. */
#include "base/config/keys.h"

#include "base/config/gateways.h"
#include "base/config/yaml-syntax.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/spelling.h"

#define ENV_PREFIX "env."

enum
{
  MIN_MESSAGE_BYTES = 4096,
};

static const struct
{
  const char *key;
  gsize offset;
  guint least;
  const char *unit; /* NULL for a duration */
} numbers[] = {
  { "maxConcurrency", offsetof (DfsPoolConfig, max_concurrency), 1, "sandboxes" },
  { "ttl", offsetof (DfsPoolConfig, ttl), 1, NULL },
  { "execTimeout", offsetof (DfsPoolConfig, exec_timeout), 1, NULL },
  { "idlePause", offsetof (DfsPoolConfig, idle_pause), 1, NULL },
  { "maxOutputChars", offsetof (DfsPoolConfig, max_output_chars), 1, "characters" },
  { "requestsPerMinute", offsetof (DfsPoolConfig, requests_per_minute), 1, "requests" },
  { "maxCommandBytes", offsetof (DfsPoolConfig, max_command_bytes), MIN_MESSAGE_BYTES, "bytes" },
  { "maxReplyBytes", offsetof (DfsPoolConfig, max_reply_bytes), MIN_MESSAGE_BYTES, "bytes" },
};

static const char *const words[] = {
  "adapter",  "trust",      "trustGit", "root", "credentials.file", "credentials.secret",
  "env.NAME", "allowHosts", "gateways"
};

DfsPoolConfig *
dfs_pool_config_new (const char *installation, const char *name, const char *adapter)
{
  DfsPoolConfig *self = g_atomic_rc_box_new0 (DfsPoolConfig);
  self->installation = g_strdup (installation);
  self->name = g_strdup (name);
  self->adapter = g_strdup (adapter);
  self->trust = g_strcmp0 (adapter, "local") == 0 ? DFS_TRUST_PRIVATE : DFS_TRUST_EXTERNAL;
  self->env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  self->gateways = dfs_gateways_new ();
  self->lines = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self->extra = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

DfsPoolConfig *
dfs_pool_config_ref (DfsPoolConfig *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
pool_config_clear (gpointer data)
{
  DfsPoolConfig *self = data;
  g_free (self->file);
  g_free (self->installation);
  g_free (self->name);
  g_free (self->adapter);
  g_free (self->root);
  g_free (self->credentials_file);
  g_hash_table_unref (self->env);
  g_ptr_array_unref (self->gateways);
  g_hash_table_unref (self->extra);
  g_hash_table_unref (self->lines);
}

void
dfs_pool_config_unref (DfsPoolConfig *self)
{
  g_atomic_rc_box_release_full (self, pool_config_clear);
}

static gboolean
tables_equal (GHashTable *a, GHashTable *b)
{
  GHashTableIter iter;
  gpointer key, value;
  g_hash_table_iter_init (&iter, a);
  while (g_hash_table_iter_next (&iter, &key, &value))
    if (g_strcmp0 (value, g_hash_table_lookup (b, key)) != 0)
      return FALSE;
  return g_hash_table_size (a) == g_hash_table_size (b);
}

gboolean
dfs_pool_config_equal (const DfsPoolConfig *a, const DfsPoolConfig *b)
{
  for (gsize i = 0; i < G_N_ELEMENTS (numbers); i++)
    if (G_STRUCT_MEMBER (guint, a, numbers[i].offset)
        != G_STRUCT_MEMBER (guint, b, numbers[i].offset))
      return FALSE;
  return g_str_equal (a->installation, b->installation) && g_str_equal (a->name, b->name)
         && g_str_equal (a->adapter, b->adapter) && a->trust == b->trust
         && g_strcmp0 (a->root, b->root) == 0
         && g_strcmp0 (a->credentials_file, b->credentials_file) == 0
         && tables_equal (a->env, b->env) && tables_equal (a->extra, b->extra)
         && dfs_gateways_equal (a->gateways, b->gateways);
}

/* Remedies give a setting as INI has it. */
static char *
word_remedy (const DfsPoolConfig *self, const char *remedy)
{
  if (remedy == NULL || self->file == NULL || !dfs_config_is_yaml (self->file))
    return g_strdup (remedy);
  g_autoptr (GRegex) setting =
      g_regex_new ("(?<= )([a-z][A-Za-z.]*)=([\\w:/-]+)", G_REGEX_RAW, 0, NULL);
  return g_regex_replace (setting, remedy, -1, 0, "'\\1: \\2'", 0, NULL);
}

gboolean
dfs_pool_config_fail (const DfsPoolConfig *self, const char *key, GError **error,
                      const char *remedy, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_autofree char *cause = g_strdup_vprintf (format, args);
  va_end (args);
  g_autofree char *folded = dfs_config_fold_key (key ?: "");
  guint number = GPOINTER_TO_UINT (g_hash_table_lookup (self->lines, folded)) ?: self->line;
  g_autofree char *line = number != 0 ? g_strdup_printf (", line %u", number) : g_strdup ("");
  g_autofree char *worded = word_remedy (self, remedy);
  return dfs_fail (error, DFS_ERROR_CONFIG, worded, "%s%s, pool %s%s%s: %s",
                   self->file ?: "Built-in configuration", line, self->name,
                   key != NULL ? ", key " : "", key ?: "", cause);
}

char *
dfs_config_fold_key (const char *key)
{
  if (g_ascii_strncasecmp (key, ENV_PREFIX, strlen (ENV_PREFIX)) == 0)
    return g_strconcat (ENV_PREFIX, key + strlen (ENV_PREFIX), NULL);
  return g_ascii_strdown (key, -1);
}

static gboolean
set_duration (DfsPoolConfig *self, gsize row, const char *value, GError **error)
{
  guint *seconds = G_STRUCT_MEMBER_P (self, numbers[row].offset);
  return (dfs_duration_parse_whole (value, G_MAXINT32, seconds) && *seconds >= numbers[row].least)
         || dfs_pool_config_fail (
             self, numbers[row].key, error,
             "Give a number of seconds, or a duration such as 15m, 1h30m or 7d, or remove the key",
             "'%s' is not a duration of 1 or more whole seconds", value);
}

static gboolean
set_number (DfsPoolConfig *self, gsize row, const char *value, GError **error)
{
  guint64 number;
  if (g_ascii_string_to_unsigned (value, 10, numbers[row].least, G_MAXINT32, &number, NULL))
    {
      G_STRUCT_MEMBER (guint, self, numbers[row].offset) = number;
      return TRUE;
    }
  g_autofree char *remedy =
      g_strdup_printf ("Give a number of %s from %u to %d, in digits only, or remove the key",
                       numbers[row].unit, numbers[row].least, G_MAXINT32);
  return dfs_pool_config_fail (self, numbers[row].key, error, remedy,
                               "'%s' is not a whole number in range", value);
}

static gboolean
set_trust (DfsPoolConfig *self, const char *value, GError **error)
{
  if (g_ascii_strcasecmp (value, "private") == 0)
    self->trust = DFS_TRUST_PRIVATE;
  else if (g_ascii_strcasecmp (value, "external") == 0)
    self->trust = DFS_TRUST_EXTERNAL;
  else
    return dfs_pool_config_fail (self, "trust", error, "Write trust=external or trust=private",
                                 "'%s' is not a level of trust", value);
  return TRUE;
}

static gboolean
set_credentials (DfsPoolConfig *self, const char *key, const char *value, GError **error)
{
  gboolean is_secret = g_str_equal (key, "credentials.secret");
  if (self->credentials_file != NULL)
    return dfs_pool_config_fail (self, key, error, "Keep one of them",
                                 "both credentials.file and credentials.secret are set");
  if (is_secret && !dfs_name_is_valid (value))
    return dfs_pool_config_fail (
        self, key, error, "Store the key with 'differently admin secret put NAME', and give NAME",
        "the value is not the name of a secret");
  self->credentials_file =
      is_secret ? dfs_config_secret_file (value) : dfs_config_resolve_path (self->file, value);
  return TRUE;
}

static gboolean
set_variable (DfsPoolConfig *self, const char *key, const char *value, GError **error)
{
  const char *name = key + strlen (ENV_PREFIX);
  if (!dfs_variable_name_is_valid (name))
    return dfs_pool_config_fail (self, key, error,
                                 "Use letters, digits and '_', with no digit first",
                                 "'%s' is not a variable's name", name);
  g_hash_table_insert (self->env, g_strdup (name), g_strdup (value));
  return TRUE;
}

gboolean
dfs_pool_config_set (DfsPoolConfig *self, const char *key, const char *value, GError **error)
{
  g_autofree char *folded = dfs_config_fold_key (key);
  if (g_str_has_prefix (folded, ENV_PREFIX))
    return set_variable (self, folded, value, error);
  for (gsize i = 0; i < G_N_ELEMENTS (numbers); i++)
    if (g_ascii_strcasecmp (key, numbers[i].key) == 0)
      return (numbers[i].unit != NULL ? set_number : set_duration) (self, i, value, error);
  for (gsize i = 0; i < G_N_ELEMENTS (words); i++)
    if (g_str_equal (folded, words[i]) && *value == '\0')
      return dfs_pool_config_fail (self, folded, error, "Give it a value", "it is empty");

  if (g_str_equal (folded, "env") || g_str_has_prefix (folded, "environment"))
    return dfs_pool_config_fail (
        self, key, error, "Set each variable with a key such as env.NAME=VALUE", "unknown key");
  if (g_str_equal (folded, "trust"))
    return set_trust (self, value, error);
  if (g_str_equal (folded, "credentials.file") || g_str_equal (folded, "credentials.secret"))
    return set_credentials (self, folded, value, error);
  if (g_str_equal (folded, "adapter"))
    self->adapter = g_ascii_strdown (value, -1);
  else if (g_str_equal (folded, "root"))
    self->root = g_strdup (value);
  else
    g_hash_table_insert (self->extra, g_steal_pointer (&folded), g_strdup (value));
  return TRUE;
}

const char *
dfs_pool_config_get (const DfsPoolConfig *self, const char *key)
{
  g_autofree char *folded = dfs_config_fold_key (key);
  const char *value = g_hash_table_lookup (self->extra, folded);
  return value != NULL && *value != '\0' ? value : NULL;
}

char *
dfs_pool_config_dup_path (const DfsPoolConfig *self, const char *key)
{
  const char *value = dfs_pool_config_get (self, key);
  return value != NULL ? dfs_config_resolve_path (self->file, value) : NULL;
}

gboolean
dfs_pool_config_get_bool (const DfsPoolConfig *self, const char *key, gboolean *inout_value,
                          GError **error)
{
  static const char *const yes[] = { "true", "yes", "on", "1", NULL };
  static const char *const no[] = { "false", "no", "off", "0", NULL };
  const char *value = dfs_pool_config_get (self, key);
  if (value == NULL)
    return TRUE;
  g_autofree char *word = g_ascii_strdown (value, -1);
  if (!g_strv_contains (yes, word) && !g_strv_contains (no, word))
    return dfs_pool_config_fail (self, key, error, "Write true or false",
                                 "'%s' is neither true nor false", value);
  *inout_value = g_strv_contains (yes, word);
  return TRUE;
}

gboolean
dfs_pool_config_check_keys (const DfsPoolConfig *self, const char *const *known, GError **error)
{
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_addv (builder, (const char **) known);
  for (gsize i = 0; i < G_N_ELEMENTS (words); i++)
    g_strv_builder_add (builder, words[i]);
  for (gsize i = 0; i < G_N_ELEMENTS (numbers); i++)
    g_strv_builder_add (builder, numbers[i].key);
  g_auto (GStrv) all = g_strv_builder_end (builder);

  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->extra);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    {
      const char *meant = dfs_spelling_guess (key, (const char *const *) all);
      if (meant != NULL && g_ascii_strcasecmp (meant, key) == 0)
        continue;
      g_autofree char *list = g_strjoinv (", ", all);
      g_autofree char *remedy = meant != NULL
                                    ? g_strdup_printf ("Write '%s' if you meant that", meant)
                                    : g_strdup_printf ("Remove it, or use one of: %s", list);
      return dfs_pool_config_fail (self, key, error, remedy, "unknown key for the %s adapter",
                                   self->adapter);
    }
  return TRUE;
}
