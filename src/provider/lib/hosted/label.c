#include "provider/lib/hosted/label.h"

#define FORMAT "dly1"

/* After an underscore, a letter is its capital and a digit is an index into this. */
static const char punctuation[] = "-._";

static void
append_field (GString *label, const char *field)
{
  g_string_append_c (label, '-');
  for (const char *c = field; *c != '\0'; c++)
    {
      const char *mark = strchr (punctuation, *c);
      if (mark != NULL)
        g_string_append_printf (label, "_%d", (int) (mark - punctuation));
      else if (g_ascii_isupper (*c))
        g_string_append_printf (label, "_%c", g_ascii_tolower (*c));
      else if (g_ascii_isalnum (*c))
        g_string_append_c (label, *c);
    }
}

char *
dfs_label_new (const char *installation, ...)
{
  GString *label = g_string_new (FORMAT);
  va_list args;
  va_start (args, installation);
  for (const char *field = installation; field != NULL; field = va_arg (args, const char *))
    append_field (label, field);
  va_end (args);
  return g_string_free (label, FALSE);
}

/* Works in place. */
static gboolean
unescape (char *field)
{
  char *out = field;
  for (const char *c = field; *c != '\0'; c++)
    {
      if (g_ascii_islower (*c) || g_ascii_isdigit (*c))
        *out++ = *c;
      else if (*c == '_' && g_ascii_islower (c[1]))
        *out++ = g_ascii_toupper (*++c);
      else if (*c == '_' && c[1] >= '0' && c[1] < '0' + (int) strlen (punctuation))
        *out++ = punctuation[*++c - '0'];
      else
        return FALSE;
    }
  *out = '\0';
  return TRUE;
}

GStrv
dfs_label_parse (const char *label, const char *installation, guint n_fields)
{
  g_autofree char *prefix = dfs_label_new (installation, "", NULL);
  if (label == NULL || !g_str_has_prefix (label, prefix))
    return NULL;

  g_auto (GStrv) fields = g_strsplit (label + strlen (prefix), "-", (int) n_fields);
  if (g_strv_length (fields) != n_fields)
    return NULL;
  for (guint i = 0; i < n_fields; i++)
    if (!unescape (fields[i]))
      return NULL;
  return g_steal_pointer (&fields);
}
