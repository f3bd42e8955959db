#include "cli/mcp/call.h"

#include <errno.h>

#include "base/error.h"
#include "base/spelling.h"

/* Up to here a double holds every integer. */
#define MAX_EXACT_INTEGER 0x1p53

gboolean
dfs_tool_refuse (GError **error, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_propagate_error (error, g_error_new_valist (DFS_ERRNO, EINVAL, format, args));
  va_end (args);
  return FALSE;
}

static gboolean
check_names (const DfsToolField *fields, json_object *given, GError **error)
{
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  for (; fields->name != NULL; fields++)
    g_strv_builder_add (builder, fields->name);
  g_auto (GStrv) names = g_strv_builder_end (builder);

  json_object_object_foreach (given, key, value)
  {
    if (value == NULL || g_strv_contains ((const char *const *) names, key))
      continue;
    const char *guess = dfs_spelling_guess (key, (const char *const *) names);
    g_autofree char *all = g_strjoinv ("`, `", names);
    g_autofree char *hint =
        guess != NULL ? g_strdup_printf (" Did you mean `%s`?", guess) : g_strdup ("");
    return dfs_tool_refuse (error, "There is no argument `%.100s`.%s This tool takes `%s`.", key,
                            hint, all);
  }
  return TRUE;
}

static json_object *
parse_integer (const char *text)
{
  char *end;
  double number = g_ascii_strtod (text, &end);
  if (end == text || *end != '\0' || number != number)
    return NULL;
  number = CLAMP (number, -MAX_EXACT_INTEGER, MAX_EXACT_INTEGER);
  return (double) (gint64) number == number ? json_object_new_int64 ((gint64) number) : NULL;
}

static json_object *
parse_boolean (const char *text)
{
  if (g_ascii_strcasecmp (text, "true") == 0 || g_str_equal (text, "1"))
    return json_object_new_boolean (TRUE);
  if (g_ascii_strcasecmp (text, "false") == 0 || g_str_equal (text, "0"))
    return json_object_new_boolean (FALSE);
  return NULL;
}

/* Text is never converted: a client may already have changed 1.10 to 1.1. */
static json_object *
parse_value (const DfsToolField *field, json_object *value, GError **error)
{
  const char *wanted = "a string";
  json_object *parsed = NULL;
  if (g_str_equal (field->type, "string"))
    parsed = json_object_is_type (value, json_type_string) ? json_object_get (value) : NULL;
  else
    {
      g_autofree char *text = g_strstrip (g_strdup (json_object_get_string (value)));
      if (g_str_equal (field->type, "number"))
        return json_object_new_string (text);
      gboolean is_integer = g_str_equal (field->type, "integer");
      wanted = is_integer ? "an integer" : "true or false";
      parsed = is_integer ? parse_integer (text) : parse_boolean (text);
    }
  if (parsed == NULL)
    dfs_tool_refuse (error, "`%s` must be %s.", field->name, wanted);
  return parsed;
}

static gboolean
is_empty_string (json_object *value)
{
  return json_object_is_type (value, json_type_string) && json_object_get_string_len (value) == 0;
}

static gboolean
add_argument (json_object *arguments, const DfsToolField *field, json_object *given, GError **error)
{
  json_object *value = json_object_object_get (given, field->name);
  if (!field->required && (value == NULL || is_empty_string (value)))
    return TRUE;
  if (value == NULL)
    return dfs_tool_refuse (error, "`%s` is required.", field->name);
  json_object *parsed = parse_value (field, value, error);
  if (parsed != NULL)
    json_object_object_add (arguments, field->name, parsed);
  return parsed != NULL;
}

json_object *
dfs_tool_parse_arguments (const DfsToolField *fields, json_object *given, GError **error)
{
  if (given != NULL && !json_object_is_type (given, json_type_object))
    {
      dfs_tool_refuse (error, "The arguments must be a JSON object, with a member for each.");
      return NULL;
    }
  if (given != NULL && !check_names (fields, given, error))
    return NULL;
  g_autoptr (json_object) arguments = json_object_new_object ();
  for (; fields->name != NULL; fields++)
    if (!add_argument (arguments, fields, given, error))
      return NULL;
  return g_steal_pointer (&arguments);
}

GBytes *
dfs_tool_get_text (const DfsToolCall *call, const char *key)
{
  json_object *value = json_object_object_get (call->arguments, key);
  return g_bytes_new (json_object_get_string (value), json_object_get_string_len (value));
}

gboolean
dfs_tool_get_string (const DfsToolCall *call, const char *key, const char **out_text,
                     GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  *out_text = json_object_get_string (value);
  if (is_empty_string (value))
    return dfs_tool_refuse (error, "`%s` must not be empty.", key);
  if (value != NULL && strlen (*out_text) != (gsize) json_object_get_string_len (value))
    return dfs_tool_refuse (error, "`%s` must not contain a NUL character.", key);
  return TRUE;
}
