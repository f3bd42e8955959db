#include "base/config/yaml-edit.h"

#include <yaml.h>

#include "base/config/keys.h"
#include "base/config/syntax.h"
#include "base/json.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_document_t, yaml_document_delete)

typedef struct
{
  yaml_document_t *document;
  GString *text;
  const char *newline;
  const char *key;
  const char *value; /* nullable */
} Edit;

/* A mark counts characters, not bytes. */
static gsize
offset_of (const Edit *self, yaml_mark_t mark)
{
  const char *at = self->text->str;
  for (gsize i = 0; i < mark.line; i++)
    at += dfs_config_line_size (at);
  for (gsize i = 0; i < mark.column && *at != '\0'; i++)
    at = g_utf8_next_char (at);
  return at - self->text->str;
}

static const yaml_node_t *
node_at (const Edit *self, int index)
{
  return yaml_document_get_node (self->document, index);
}

static const char *
text_of (const yaml_node_t *node)
{
  return node != NULL && node->type == YAML_SCALAR_NODE ? (const char *) node->data.scalar.value
                                                        : "";
}

static gboolean
is_map (const yaml_node_t *node)
{
  return node != NULL && node->type == YAML_MAPPING_NODE;
}

static gboolean
is_list (const yaml_node_t *node)
{
  return node != NULL && node->type == YAML_SEQUENCE_NODE;
}

/* Looks among @map's own keys, each of which stands for @prefix and itself. */
static const yaml_node_pair_t *
find_pair (const Edit *self, const yaml_node_t *map, const char *prefix, const char *key)
{
  if (!is_map (map))
    return NULL;
  g_autofree char *wanted = dfs_config_fold_key (key);
  for (const yaml_node_pair_t *at = map->data.mapping.pairs.start; at < map->data.mapping.pairs.top;
       at++)
    {
      g_autofree char *whole = g_strconcat (prefix, text_of (node_at (self, at->key)), NULL);
      g_autofree char *folded = dfs_config_fold_key (whole);
      if (g_str_equal (folded, wanted))
        return at;
    }
  return NULL;
}

static const yaml_node_t *
find_value (const Edit *self, const yaml_node_t *map, const char *key)
{
  const yaml_node_pair_t *pair = find_pair (self, map, "", key);
  return pair != NULL ? node_at (self, pair->value) : NULL;
}

/* A JSON string is one in YAML too. */
static char *
quote (const char *value)
{
  if (g_regex_match_simple ("^(?!null$)[\\w/]([\\w./@=+-]|:(?=\\w))*$", value, G_REGEX_CASELESS, 0))
    return g_strdup (value);
  g_autoptr (json_object) string = json_object_new_string (value);
  return g_strdup (dfs_json_text (string));
}

static void
splice (Edit *self, gsize start, gsize end, const char *text)
{
  g_string_erase (self->text, (gssize) start, (gssize) (end - start));
  g_string_insert (self->text, (gssize) start, text);
}

/* Also removes a comma after it, and its line if no more than an item's dash stays there. */
static void
remove_span (Edit *self, gsize start, gsize end, gboolean is_item)
{
  const char *text = self->text->str;
  gsize after = end + strspn (text + end, " ");
  if (text[after] == ',')
    end = after = after + 1 + strspn (text + after + 1, " ");
  gsize line = start;
  while (line > 0 && (text[line - 1] == ' ' || (is_item && text[line - 1] == '-')))
    line--;
  gboolean starts_line = line == 0 || strchr ("\r\n", text[line - 1]) != NULL;
  if (starts_line && strchr ("\r\n", text[after]) != NULL)
    splice (self, line, after + dfs_config_line_size (text + after), "");
  else
    splice (self, starts_line ? line + strspn (text + line, " ") : start, end, "");
}

/* Returns the offset after the value of the pair whose key ends at @key_end. */
static gsize
find_value_end (const Edit *self, const yaml_node_t *value, gsize key_end)
{
  const char *text = self->text->str;
  gsize start = key_end + strspn (text + key_end, " :");
  if (text[start] == '*') /* the node is where its anchor is */
    return start + strcspn (text + start, " ,]}\r\n");
  /* A list with dashes ends where the next key starts, after any comments. */
  if (is_list (value) && value->data.sequence.style == YAML_BLOCK_SEQUENCE_STYLE)
    value = node_at (self, value->data.sequence.items.top[-1]);
  gsize end = offset_of (self, value->end_mark);
  while (end > key_end && g_ascii_isspace (text[end - 1]))
    end--;
  return MAX (end, key_end);
}

static void
change_pair (Edit *self, const yaml_node_pair_t *pair)
{
  const yaml_node_t *key = node_at (self, pair->key);
  gsize key_end = offset_of (self, key->end_mark);
  gsize end = find_value_end (self, node_at (self, pair->value), key_end);
  if (self->value == NULL)
    {
      remove_span (self, offset_of (self, key->start_mark), end, FALSE);
      return;
    }
  g_autofree char *quoted = quote (self->value);
  g_autofree char *text = g_strconcat (": ", quoted, NULL);
  splice (self, key_end, end, text);
}

/* Returns %FALSE unless @env is a list that has the variable. */
static gboolean
change_item (Edit *self, const yaml_node_t *env, const char *name)
{
  if (!is_list (env))
    return FALSE;
  g_autofree char *prefix = g_strconcat (name, "=", NULL);
  for (const int *at = env->data.sequence.items.start; at < env->data.sequence.items.top; at++)
    {
      const yaml_node_t *item = node_at (self, *at);
      const yaml_node_pair_t *pair = g_str_equal (text_of (find_value (self, item, "name")), name)
                                         ? find_pair (self, item, "", "value")
                                         : find_pair (self, item, "env.", self->key);
      if (pair != NULL)
        {
          change_pair (self, pair);
          return TRUE;
        }
      if (!g_str_has_prefix (text_of (item), prefix))
        continue;
      g_autofree char *setting = g_strconcat (prefix, self->value, NULL);
      g_autofree char *quoted = quote (setting);
      gsize start = offset_of (self, item->start_mark);
      gsize end = offset_of (self, item->end_mark);
      if (self->value != NULL)
        splice (self, start, end, quoted);
      else
        remove_span (self, start, end, TRUE);
      return TRUE;
    }
  return FALSE;
}

/* Changes the key if @map has it, whole or, as with env.NAME, in two levels. */
static gboolean
change_in (Edit *self, const yaml_node_t *map)
{
  gsize length = strcspn (self->key, ".");
  g_autofree char *group = g_strndup (self->key, length);
  g_autofree char *prefix = g_strconcat (group, ".", NULL);
  const yaml_node_t *inner = self->key[length] == '.' ? find_value (self, map, group) : NULL;
  const yaml_node_pair_t *pair =
      find_pair (self, map, "", self->key) ?: find_pair (self, inner, prefix, self->key);
  if (pair != NULL)
    change_pair (self, pair);
  return pair != NULL || (inner != NULL && change_item (self, inner, self->key + length + 1));
}

/* The pool's name is the one pair that is sure to be there, and to end on its line. */
static void
add_after_name (Edit *self, const yaml_node_t *pool)
{
  const yaml_node_pair_t *pair = find_pair (self, pool, "", "name");
  const yaml_node_t *key = node_at (self, pair->key);
  gsize at = find_value_end (self, node_at (self, pair->value), offset_of (self, key->end_mark));
  g_autoptr (GString) text = g_string_new (", ");
  if (pool->data.mapping.style != YAML_FLOW_MAPPING_STYLE)
    {
      at += strcspn (self->text->str + at, "\r\n");
      g_string_printf (text, "%s%*s", self->newline, (int) key->start_mark.column, "");
    }
  g_autofree char *quoted = quote (self->value);
  g_string_append_printf (text, "%s: %s", self->key, quoted);
  splice (self, at, at, text->str);
}

static const yaml_node_t *
find_pool (const Edit *self, const char *name)
{
  const yaml_node_t *pools =
      find_value (self, yaml_document_get_root_node (self->document), "pools");
  if (!is_list (pools))
    return NULL;
  for (const int *at = pools->data.sequence.items.start; at < pools->data.sequence.items.top; at++)
    if (g_str_equal (text_of (find_value (self, node_at (self, *at), "name")), name))
      return node_at (self, *at);
  return NULL;
}

char *
dfs_yaml_set_key (const char *text, const char *pool_name, const char *key, const char *value)
{
  g_auto (yaml_parser_t) parser = { 0 };
  g_auto (yaml_document_t) document = { 0 };
  if (!yaml_parser_initialize (&parser))
    g_error ("Out of memory");
  yaml_parser_set_input_string (&parser, (const guchar *) text, strlen (text));
  Edit self = { &document, g_string_new (text), dfs_config_newline_of (text), key, value };
  const yaml_node_t *pool =
      yaml_parser_load (&parser, &document) ? find_pool (&self, pool_name) : NULL;
  if (pool != NULL && !change_in (&self, pool)
      && !change_in (&self, find_value (&self, pool, "config")) && value != NULL)
    add_after_name (&self, pool);
  return g_string_free (self.text, FALSE);
}
