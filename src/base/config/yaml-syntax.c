#include "base/config/yaml-syntax.h"

#include <yaml.h>

#include "base/config/yaml-mistakes.h"
#include "base/error.h"
#include "base/json.h"
#include "base/spelling.h"

#define SHAPE                                                                                      \
  "Write 'pools:', and under it for each pool '- name: NAME' and its keys, such as 'adapter: "     \
  "local'"

enum
{
  MAX_DEPTH = 10,
  MAX_ALIASES = 1000, /* and as many anchors */
  MAX_KEYS = 20000,   /* with each alias followed */
};

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_event_t, yaml_event_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_document_t, yaml_document_delete)

typedef struct
{
  const char *file;
  yaml_document_t *document;
  GPtrArray *lines;
  gsize keys;
  gsize bytes;
} Reader;

gboolean
dfs_config_is_yaml (const char *file)
{
  g_autofree char *name = g_ascii_strdown (file, -1);
  return g_str_has_suffix (name, ".yaml") || g_str_has_suffix (name, ".yml");
}

static gboolean
fail_at (const char *file, yaml_mark_t mark, const char *key, const char *remedy, const char *cause,
         GError **error)
{
  return dfs_fail (error, DFS_ERROR_CONFIG, remedy, "%s, line %zu%s%.100s: %s", file, mark.line + 1,
                   key != NULL ? ", key " : "", key ?: "", cause);
}

static void
start_parser (yaml_parser_t *parser, const char *text)
{
  if (!yaml_parser_initialize (parser))
    g_error ("Out of memory");
  yaml_parser_set_input_string (parser, (const guchar *) text, strlen (text));
}

static gboolean
has_anchor (const yaml_event_t *event)
{
  return (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor != NULL)
         || (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor != NULL)
         || (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor != NULL);
}

/* libyaml takes quadratic time for nesting and for aliases. */
static gboolean
check_bounds (const char *file, const char *text, GError **error)
{
  g_auto (yaml_parser_t) parser = { 0 };
  start_parser (&parser, text);
  for (int depth = 0, aliases = 0, anchors = 0, documents = 0;;)
    {
      g_auto (yaml_event_t) event = { 0 };
      if (!yaml_parser_parse (&parser, &event))
        return dfs_yaml_fail_to_parse (file, text, &parser, error);
      if (event.type == YAML_STREAM_END_EVENT)
        return TRUE;
      gboolean opens =
          event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
      depth +=
          opens - (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT);
      aliases += event.type == YAML_ALIAS_EVENT;
      anchors += has_anchor (&event);
      documents += event.type == YAML_DOCUMENT_START_EVENT;
      if (depth > MAX_DEPTH)
        return fail_at (file, event.start_mark, NULL, SHAPE, "this is nested more than 10 deep",
                        error);
      if (MAX (aliases, anchors) > MAX_ALIASES)
        return fail_at (file, event.start_mark, NULL, "Write the values out",
                        "there are more than 1,000 aliases or anchors", error);
      if (documents > 1 && opens)
        return fail_at (file, event.start_mark, NULL, "Put all pools in one list",
                        "this is a second document", error);
    }
}

static yaml_node_t *
node_at (Reader *self, int index)
{
  return yaml_document_get_node (self->document, index);
}

/* Returns %NULL unless it is text, and "" for a null. */
static const char *
text_of (const yaml_node_t *node)
{
  static const char *const nulls[] = { "~", "null", "Null", "NULL", NULL };
  if (node->type != YAML_SCALAR_NODE)
    return NULL;
  const char *text = (const char *) node->data.scalar.value;
  if (strlen (text) != node->data.scalar.length)
    return NULL;
  return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && g_strv_contains (nulls, text) ? ""
                                                                                             : text;
}

static gboolean
is_empty (const yaml_node_t *node)
{
  return g_strcmp0 (text_of (node), "") == 0;
}

static gboolean
is_word (const yaml_node_t *key, const char *word)
{
  return g_ascii_strcasecmp (text_of (key), word) == 0;
}

typedef struct
{
  const yaml_node_t *key;
  const yaml_node_t *value;
} Pair;

static gboolean
count_size (Reader *self, const yaml_node_t *node, const char *key, gsize bytes, GError **error)
{
  self->bytes += bytes;
  return (++self->keys <= MAX_KEYS && self->bytes <= DFS_CONFIG_MAX_BYTES)
         || fail_at (self->file, node->start_mark, key, "Use fewer aliases",
                     "with its aliases followed, the file has more than 20,000 keys or 1 MiB",
                     error);
}

static gboolean
count_key (Reader *self, const Pair *pair, GError **error)
{
  if (text_of (pair->key) == NULL)
    return fail_at (self->file, pair->key->start_mark, NULL, SHAPE, "a key must be a word", error);
  if (dfs_config_has_odd_space (text_of (pair->key)))
    return fail_at (self->file, pair->key->start_mark, NULL,
                    "Type the line again with plain spaces",
                    "a key has a tab or a no-break space in it", error);
  return count_size (self, pair->key, text_of (pair->key),
                     strlen (text_of (pair->key)) + strlen (text_of (pair->value) ?: ""), error);
}

/* Returns: (transfer full) (element-type Pair): @node's own, and then what '<<' adds to them */
static GArray *
pairs_of (Reader *self, const yaml_node_t *node, const char *key, GError **error)
{
  g_autoptr (GArray) pairs = g_array_new (FALSE, FALSE, sizeof (Pair));
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GPtrArray) maps = g_ptr_array_new ();
  g_ptr_array_add (maps, (gpointer) node);
  for (guint i = 0; i < maps->len; i++)
    {
      const yaml_node_t *map = maps->pdata[i];
      if (is_empty (map))
        continue;
      if (map->type != YAML_MAPPING_NODE || maps->len > MAX_ALIASES)
        {
          fail_at (self->file, map->start_mark, key,
                   key == NULL || g_str_equal (key, "pools") ? SHAPE : "Indent them under that key",
                   maps->len > MAX_ALIASES ? "this merges without end"
                                           : "this must hold lines of the form 'KEY: VALUE'",
                   error);
          return NULL;
        }
      for (const yaml_node_pair_t *at = map->data.mapping.pairs.start;
           at < map->data.mapping.pairs.top; at++)
        {
          Pair pair = { node_at (self, at->key), node_at (self, at->value) };
          if (!count_key (self, &pair, error))
            return NULL;
          if (!is_word (pair.key, "<<"))
            {
              if (g_hash_table_add (seen, (char *) text_of (pair.key)) || i == 0)
                g_array_append_val (pairs, pair);
            }
          else if (pair.value->type != YAML_SEQUENCE_NODE)
            g_ptr_array_add (maps, (gpointer) pair.value);
          else
            for (const int *item = pair.value->data.sequence.items.start;
                 item < pair.value->data.sequence.items.top && maps->len <= MAX_ALIASES; item++)
              g_ptr_array_add (maps, node_at (self, *item));
        }
    }
  return g_steal_pointer (&pairs);
}

static DfsConfigLine *
add_line (Reader *self, const yaml_node_t *node)
{
  DfsConfigLine *line = g_new0 (DfsConfigLine, 1);
  line->number = node->start_mark.line + 1;
  g_ptr_array_add (self->lines, line);
  return line;
}

static char *
dup_value (const yaml_node_t *node)
{
  return text_of (node) != NULL && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE
             ? dfs_config_unwrap (text_of (node))
             : g_strdup (text_of (node));
}

/* For a key that holds a list or keys, where it was probably meant to be one that takes them. */
static gboolean
fail_not_text (Reader *self, const Pair *pair, const char *key, GError **error)
{
  static const char *const groups[] = { "env", "config", "credentials", NULL };
  gboolean is_env =
      strchr (key, '.') == NULL && g_regex_match_simple ("^(env|var)", key, G_REGEX_CASELESS, 0);
  const char *meant = is_env ? "env" : dfs_spelling_guess (key, groups);
  g_autofree char *remedy =
      meant != NULL ? g_strdup_printf ("Write '%s' if you meant that", meant) : NULL;
  return fail_at (self->file, pair->key->start_mark, key,
                  remedy ?: "Give one value, in quotes if it has brackets",
                  meant != NULL ? "unknown key" : "this takes text, not a list or keys", error);
}

static gboolean
add_setting (Reader *self, const char *prefix, const Pair *pair, GError **error)
{
  DfsConfigLine *line = add_line (self, pair->key);
  line->key = g_strjoin (prefix != NULL ? "." : "", prefix ?: "", text_of (pair->key), NULL);
  line->value = dup_value (pair->value);
  return line->value != NULL || fail_not_text (self, pair, line->key, error);
}

/* An item of env is NAME=VALUE as in Compose, {name: NAME, value: VALUE} as in Kubernetes, or
 * {NAME: VALUE}. */
static gboolean
add_variable_item (Reader *self, const yaml_node_t *item, GError **error)
{
  if (item->type == YAML_MAPPING_NODE)
    {
      g_autoptr (GArray) array = pairs_of (self, item, "env", error);
      if (array == NULL)
        return FALSE;
      const Pair *pairs = (const Pair *) (void *) array->data;
      if (array->len == 1 && !is_word (pairs[0].key, "name"))
        return add_setting (self, "env", pairs, error);
      if (array->len == 2 && is_word (pairs[0].key, "name") && is_word (pairs[1].key, "value")
          && text_of (pairs[0].value) != NULL)
        return add_setting (self, "env", &(Pair){ pairs[0].value, pairs[1].value }, error);
    }
  g_autofree char *text = dup_value (item);
  const char *equals = text != NULL ? strchr (text, '=') : NULL;
  if (equals == NULL)
    return fail_at (self->file, item->start_mark, "env",
                    "Write '- NAME=VALUE'; no variable of this machine is passed on",
                    "this item is not NAME=VALUE", error);
  DfsConfigLine *line = add_line (self, item);
  line->key = g_strdup_printf ("env.%.*s", (int) (equals - text), text);
  line->value = g_strdup (equals + 1);
  return count_size (self, item, "env", strlen (text), error);
}

static gboolean
add_variable_list (Reader *self, const yaml_node_t *list, GError **error)
{
  for (const int *item = list->data.sequence.items.start; item < list->data.sequence.items.top;
       item++)
    if (!add_variable_item (self, node_at (self, *item), error))
      return FALSE;
  return TRUE;
}

/* A list of words is the one value that has them between commas. */
static gboolean
add_word_list (Reader *self, const Pair *pair, GError **error)
{
  const char *key = text_of (pair->key);
  g_autoptr (GString) words = g_string_new (NULL);
  for (const int *item = pair->value->data.sequence.items.start;
       item < pair->value->data.sequence.items.top; item++)
    {
      const yaml_node_t *node = node_at (self, *item);
      g_autofree char *word = dup_value (node);
      if (word == NULL)
        return fail_at (self->file, node->start_mark, key,
                        "Give one name in each item, in quotes if it has brackets",
                        "this item is not text", error);
      if (!count_size (self, node, key, strlen (word), error))
        return FALSE;
      g_string_append_printf (words, "%s%s", words->len > 0 ? "," : "", word);
    }
  DfsConfigLine *line = add_line (self, pair->key);
  line->key = g_strdup (key);
  line->value = g_strdup (words->str);
  return TRUE;
}

/* credentials: {secret: S} is credentials.secret, and likewise for env. */
static gboolean
add_settings (Reader *self, const Pair *pair, GError **error)
{
  if ((is_word (pair->key, "allowHosts") || is_word (pair->key, "gateways"))
      && pair->value->type == YAML_SEQUENCE_NODE)
    return add_word_list (self, pair, error);
  if (!is_word (pair->key, "credentials") && !is_word (pair->key, "env"))
    return add_setting (self, NULL, pair, error);
  if (is_word (pair->key, "env") && pair->value->type == YAML_SEQUENCE_NODE)
    return add_variable_list (self, pair->value, error);
  g_autoptr (GArray) inner = pairs_of (self, pair->value, text_of (pair->key), error);
  for (guint i = 0; inner != NULL && i < inner->len; i++)
    if (!add_setting (self, text_of (pair->key), &g_array_index (inner, Pair, i), error))
      return FALSE;
  return inner != NULL;
}

static gboolean
add_adapters_keys (Reader *self, const yaml_node_t *config, GError **error)
{
  g_autoptr (GArray) pairs = pairs_of (self, config, "config", error);
  for (guint i = 0; pairs != NULL && i < pairs->len; i++)
    if (!add_settings (self, &g_array_index (pairs, Pair, i), error))
      return FALSE;
  return pairs != NULL;
}

/* @kind: "pool" or "gateway". @title: (nullable): its name, unless it has the key "name" */
static gboolean
add_section (Reader *self, const char *kind, const yaml_node_t *title, const yaml_node_t *node,
             GError **error)
{
  gboolean is_pool = g_str_equal (kind, "pool");
  g_autoptr (GArray) pairs = pairs_of (self, node, is_pool ? "pools" : "gateways", error);
  if (pairs == NULL)
    return FALSE;
  DfsConfigLine *heading = add_line (self, title ?: node);
  for (guint i = 0; i < pairs->len; i++)
    {
      const Pair *pair = &g_array_index (pairs, Pair, i);
      if (!is_word (pair->key, "name"))
        {
          if (!(is_word (pair->key, "config") ? add_adapters_keys (self, pair->value, error)
                                              : add_settings (self, pair, error)))
            return FALSE;
        }
      else if (title != NULL)
        return fail_at (self->file, pair->key->start_mark, "name",
                        is_pool ? "Start each pool with '- '" : "Give each gateway one name",
                        "it is set twice", error);
      else
        title = pair->value;
    }
  if (title == NULL)
    return fail_at (self->file, node->start_mark, "name",
                    is_pool ? SHAPE : "Start each gateway with '- name: NAME'", "it is missing",
                    error);
  g_autofree char *name = dup_value (title);
  heading->section = g_strconcat (kind, " \"", name ?: "", "\"", NULL);
  return TRUE;
}

static gboolean
add_sections (Reader *self, const char *kind, const yaml_node_t *list, GError **error)
{
  for (const int *item = list->data.sequence.items.start; item < list->data.sequence.items.top;
       item++)
    if (!add_section (self, kind, NULL, node_at (self, *item), error))
      return FALSE;
  return TRUE;
}

/* They are a list like the pools, or a map from their names. */
static gboolean
add_gateways (Reader *self, const yaml_node_t *node, GError **error)
{
  if (node->type == YAML_SEQUENCE_NODE)
    return add_sections (self, "gateway", node, error);
  g_autoptr (GArray) pairs = pairs_of (self, node, "gateways", error);
  for (guint i = 0; pairs != NULL && i < pairs->len; i++)
    {
      const Pair *pair = &g_array_index (pairs, Pair, i);
      if (!add_section (self, "gateway", pair->key, pair->value, error))
        return FALSE;
    }
  return pairs != NULL;
}

static gboolean
add_top (Reader *self, const Pair *pair, GError **error)
{
  const char *key = text_of (pair->key);
  if (is_word (pair->key, "installation") || is_word (pair->key, "version"))
    {
      add_line (self, pair->key)->section = g_strdup ("differently");
      return add_setting (self, NULL, pair, error);
    }
  if (is_word (pair->key, "gateways"))
    return add_gateways (self, pair->value, error);
  if (!is_word (pair->key, "pools"))
    return g_str_has_prefix (key, "x-")
           || fail_at (
               self->file, pair->key->start_mark, key,
               "The top takes pools, gateways, installation, version and keys that start with x-",
               "unknown key", error);
  if (pair->value->type != YAML_SEQUENCE_NODE)
    return is_empty (pair->value)
           || fail_at (self->file, pair->key->start_mark, key, SHAPE, "this must be a list", error);
  return add_sections (self, "pool", pair->value, error);
}

GPtrArray *
dfs_config_split_yaml (const char *file, const char *text, gsize length, GError **error)
{
  g_autofree char *decoded = dfs_config_decode (file, text, length, error);
  if (decoded == NULL || !check_bounds (file, decoded, error))
    return NULL;
  g_auto (yaml_parser_t) parser = { 0 };
  g_auto (yaml_document_t) document = { 0 };
  start_parser (&parser, decoded);
  if (!yaml_parser_load (&parser, &document))
    {
      dfs_yaml_fail_to_parse (file, decoded, &parser, error);
      return NULL;
    }
  g_autoptr (GPtrArray) lines = g_ptr_array_new_with_free_func (dfs_config_line_free);
  Reader self = { file, &document, lines, 0, 0 };
  const yaml_node_t *root = yaml_document_get_root_node (&document);
  g_autoptr (GArray) pairs = root != NULL ? pairs_of (&self, root, NULL, error)
                                          : g_array_new (FALSE, FALSE, sizeof (Pair));
  for (guint i = 0; pairs != NULL && i < pairs->len; i++)
    if (!add_top (&self, &g_array_index (pairs, Pair, i), error))
      return NULL;
  return pairs != NULL ? g_steal_pointer (&lines) : NULL;
}

/* A JSON string is one in YAML too. */
static void
append_pair (GString *text, const char *indent, const char *key, const char *value)
{
  g_autoptr (json_object) string = json_object_new_string (value);
  g_string_append_printf (text, "%s%s: %s\n", indent, key, dfs_json_text (string));
}

char *
dfs_config_format_yaml (const char *name, const char *const *settings)
{
  static const char *const outer[] = { "adapter", "trust", "maxConcurrency", "credentials.secret",
                                       NULL };
  GString *text = g_string_new (NULL);
  g_autoptr (GString) config = g_string_new (NULL);
  append_pair (text, "  - ", "name", name);
  for (; *settings != NULL; settings++)
    {
      g_auto (GStrv) parts = g_strsplit (*settings, "=", 2);
      gboolean is_outer = g_strv_contains (outer, parts[0]);
      append_pair (is_outer ? text : config, is_outer ? "    " : "      ", parts[0], parts[1]);
    }
  if (config->len > 0)
    g_string_append_printf (text, "    config:\n%s", config->str);
  return g_string_free (text, FALSE);
}
