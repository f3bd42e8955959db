#include "base/json.h"

/* What json-c allocates for each, apart from the text. */
enum
{
  CONTAINER_BYTES = 900,
  VALUE_BYTES = 150,
  MAX_PARSED_BYTES = 128 << 20,
};

typedef struct
{
  guint64 containers;
  guint64 commas;
} Census;

static Census
take_census (const char *text, gsize length)
{
  Census census = { 0 };
  char quote = '\0';
  for (gsize i = 0; i < length; i++)
    if (quote != '\0' && text[i] == '\\')
      i++;
    else if (quote != '\0' && text[i] == quote)
      quote = '\0';
    /* Even when strict, json-c takes a key in single quotes. */
    else if (quote == '\0' && (text[i] == '"' || text[i] == '\''))
      quote = text[i];
    else if (quote == '\0')
      {
        census.containers += text[i] == '{' || text[i] == '[';
        census.commas += text[i] == ',';
      }
  return census;
}

gsize
dfs_json_count_values (const char *text, gsize length)
{
  Census census = take_census (text, length);
  return census.containers + census.commas;
}

static json_object *
parse_container (const char *text, gsize length, int flags)
{
  json_tokener *tokener = json_tokener_new ();
  json_tokener_set_flags (tokener, flags);
  g_autoptr (json_object) value = json_tokener_parse_ex (tokener, text, (int) length);
  gboolean whole = json_tokener_get_parse_end (tokener) == length;
  json_tokener_free (tokener);
  if (!whole
      || !(json_object_is_type (value, json_type_object)
           || json_object_is_type (value, json_type_array)))
    return NULL;
  return g_steal_pointer (&value);
}

/* Like those bytes, an underscore is valid only in a string, and not after a backslash. */
static gboolean
is_strict_but_for_high_bytes (const char *text, gsize length)
{
  g_autofree guchar *ascii = g_memdup2 (text, length);
  for (gsize i = 0; i < length; i++)
    if (ascii[i] > 127)
      ascii[i] = '_';
  g_autoptr (json_object) value = parse_container ((char *) ascii, length, JSON_TOKENER_STRICT);
  return value != NULL;
}

json_object *
dfs_json_parse (const char *text, gsize length)
{
  if (length == 0 || length >= G_MAXINT)
    return NULL;
  Census census = take_census (text, length);
  if (census.containers * CONTAINER_BYTES + census.commas * VALUE_BYTES > MAX_PARSED_BYTES)
    return NULL;
  json_object *value = parse_container (text, length, JSON_TOKENER_STRICT);
  /* When strict, json-c 0.18 takes every byte above 127 in a string for a control character. */
  if (value == NULL && is_strict_but_for_high_bytes (text, length))
    value = parse_container (text, length, 0);
  return value;
}

json_object *
dfs_json_parse_bytes (GBytes *bytes)
{
  return dfs_json_parse (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
}

const char *
dfs_json_text (json_object *value)
{
  return json_object_to_json_string_ext (value,
                                         JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

json_object *
dfs_json_get (json_object *object, const char *key, json_type type)
{
  json_object *member = json_object_object_get (object, key);
  return json_object_is_type (member, type) ? member : NULL;
}

const char *
dfs_json_get_string (json_object *object, const char *key)
{
  return json_object_get_string (dfs_json_get (object, key, json_type_string));
}

gboolean
dfs_json_get_bool (json_object *object, const char *key)
{
  return json_object_get_boolean (dfs_json_get (object, key, json_type_boolean));
}

gint64
dfs_json_get_int (json_object *object, const char *key, gint64 fallback)
{
  json_object *member = json_object_object_get (object, key);
  if (json_object_is_type (member, json_type_int) || json_object_is_type (member, json_type_double))
    return json_object_get_int64 (member);

  const char *text = dfs_json_get_string (object, key);
  gint64 value;
  if (text != NULL && g_ascii_string_to_signed (text, 10, G_MININT64, G_MAXINT64, &value, NULL))
    return value;
  return fallback;
}

gint64
dfs_json_get_time (json_object *object, const char *key)
{
  const char *text = dfs_json_get_string (object, key);
  g_autoptr (GDateTime) time = text != NULL ? g_date_time_new_from_iso8601 (text, NULL) : NULL;
  return time != NULL ? g_date_time_to_unix (time) : 0;
}

gsize
dfs_json_length (json_object *array)
{
  return json_object_is_type (array, json_type_array) ? json_object_array_length (array) : 0;
}

void
dfs_json_set_string (json_object *object, const char *key, const char *value)
{
  g_autofree char *valid = value != NULL ? g_utf8_make_valid (value, -1) : NULL;
  json_object_object_add (object, key, valid != NULL ? json_object_new_string (valid) : NULL);
}

void
dfs_json_set_int (json_object *object, const char *key, gint64 value)
{
  json_object_object_add (object, key, json_object_new_int64 (value));
}

void
dfs_json_set_bool (json_object *object, const char *key, gboolean value)
{
  json_object_object_add (object, key, json_object_new_boolean (value));
}

void
dfs_json_set_time (json_object *object, const char *key, gint64 seconds)
{
  g_autoptr (GDateTime) time = seconds != 0 ? g_date_time_new_from_unix_utc (seconds) : NULL;
  g_autofree char *text = time != NULL ? g_date_time_format_iso8601 (time) : NULL;
  dfs_json_set_string (object, key, text);
}

json_object *
dfs_json_add_object (json_object *object, const char *key)
{
  json_object *member = json_object_new_object ();
  json_object_object_add (object, key, member);
  return member;
}

json_object *
dfs_json_add_array (json_object *object, const char *key)
{
  json_object *member = json_object_new_array ();
  json_object_object_add (object, key, member);
  return member;
}
