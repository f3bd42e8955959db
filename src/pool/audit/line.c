#include "pool/audit/line.h"

#include "base/report.h"

enum
{
  MAX_STRING_BYTES = 4096,
};

/* Every line starts with these members, in this order. */
static const char *const columns[] = { "time", "pool", "sandbox", "event", "via", NULL };

static char *
format_time (gint64 time)
{
  g_autoptr (GDateTime) whole = g_date_time_new_from_unix_utc (time / G_USEC_PER_SEC);
  g_autofree char *seconds = g_date_time_format (whole, "%FT%T");
  return g_strdup_printf ("%s.%06dZ", seconds, (int) (time % G_USEC_PER_SEC));
}

/* JSON itself escapes only the controls below the space. */
static char *
to_json (json_object *value)
{
  g_autofree char *text = g_utf8_make_valid (dfs_json_text (value), -1);
  GString *out = g_string_new (NULL);
  for (const char *at = text; *at != '\0'; at = g_utf8_next_char (at))
    {
      gunichar c = g_utf8_get_char (at);
      GUnicodeType type = g_unichar_type (c);
      if (g_unichar_isprint (c) && type != G_UNICODE_LINE_SEPARATOR
          && type != G_UNICODE_PARAGRAPH_SEPARATOR)
        g_string_append_unichar (out, c);
      else
        {
          g_autofree gunichar2 *units = g_ucs4_to_utf16 (&c, 1, NULL, NULL, NULL);
          for (const gunichar2 *unit = units; *unit != 0; unit++)
            g_string_append_printf (out, "\\u%04x", *unit);
        }
    }
  return g_string_free (out, FALSE);
}

static void
add_member (json_object *line, const char *key, json_object *value)
{
  if (json_object_is_type (value, json_type_string)
      && json_object_get_string_len (value) > MAX_STRING_BYTES)
    {
      g_autofree char *start = g_strndup (json_object_get_string (value), MAX_STRING_BYTES);
      dfs_json_set_string (line, key, start);
      dfs_json_set_bool (line, "truncated", TRUE);
    }
  else
    json_object_object_add (line, key, json_object_get (value));
}

char *
dfs_audit_line_new (const DfsAuditEvent *event)
{
  g_autoptr (json_object) line = json_object_new_object ();
  g_autofree char *time = format_time (event->time);
  const char *values[] = { time, event->pool, event->sandbox, event->event, event->via };
  for (gsize i = 0; i < G_N_ELEMENTS (values); i++)
    dfs_json_set_string (line, columns[i], values[i]);
  json_object_iter member;
  if (event->members != NULL)
    json_object_object_foreachC (event->members, member)
    {
      if (!g_strv_contains (columns, member.key))
        add_member (line, member.key, member.val);
    }
  g_autofree char *text = to_json (line);
  return g_strconcat (text, "\n", NULL);
}

char *
dfs_audit_line_marker (const char *pool, const char *sandbox)
{
  if (pool == NULL)
    return g_strdup (",\"pool\":");
  if (sandbox == NULL)
    return g_strdup_printf (",\"pool\":\"%s\",", pool);
  return g_strdup_printf (",\"pool\":\"%s\",\"sandbox\":\"%s\",", pool, sandbox);
}

gboolean
dfs_audit_line_has_marker (const char *line, const char *marker)
{
  return g_str_has_prefix (strchrnul (line, ','), marker);
}

/* Within a string a quote is escaped, so no member's text can match. */
char *
dfs_audit_line_dup_job (const char *line, gboolean *out_begins)
{
  static const char key[] = ",\"id\":\"";
  const char *id = strstr (line, key);
  if (id == NULL || strstr (id, ",\"command\":\"") == NULL)
    return NULL;
  *out_begins = strstr (line, ",\"event\":\"" DFS_AUDIT_BEGIN "\",") != NULL;
  id += strlen (key);
  return g_strndup (id, strcspn (id, "\""));
}

char *
dfs_audit_line_sort_key (gint64 time)
{
  g_autofree char *text = format_time (MAX (time, 0));
  return g_strconcat ("{\"time\":\"", text, NULL);
}

static char *
to_text (json_object *line)
{
  const char *time = dfs_json_get_string (line, "time") ?: "";
  g_autofree char *seconds = g_strndup (time, strcspn (time, ".Z"));
  g_autofree char *subject = g_strjoin ("/", dfs_json_get_string (line, "pool") ?: "-",
                                        dfs_json_get_string (line, "sandbox") ?: "-", NULL);
  g_autofree char *when = g_strconcat (seconds, "Z", NULL);
  const char *cells[] = { when, subject, dfs_json_get_string (line, "via") ?: "-",
                          dfs_json_get_string (line, "event") ?: "-" };
  GString *out = g_string_new (NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (cells); i++)
    {
      g_autofree char *cell = dfs_printable (cells[i]);
      g_string_append_printf (out, "%s%s", i > 0 ? "\t" : "", cell);
    }

  char separator = '\t';
  json_object_iter member;
  json_object_object_foreachC (line, member)
  {
    if (g_strv_contains (columns, member.key))
      continue;
    g_autofree char *key = dfs_printable (member.key);
    g_autofree char *value = to_json (member.val);
    g_string_append_printf (out, "%c%s=%s", separator, key, value);
    separator = ' ';
  }
  return g_string_free (out, FALSE);
}

char *
dfs_audit_line_render (const char *line, gboolean as_json)
{
  g_autoptr (json_object) object = dfs_json_parse (line, strlen (line));
  if (!json_object_is_type (object, json_type_object))
    return NULL;
  return as_json ? to_json (object) : to_text (object);
}
