#include "cache/git/settings.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum
{
  MAX_SECTION_BYTES = 1024, /* each of its keys has a copy */
};

typedef struct
{
  const char *start;
  const char *next;
  const char *end;
  gboolean ended;
} Cursor;

static void
setting_clear (gpointer data)
{
  DfsSetting *self = data;
  g_free (self->key);
  g_free (self->value);
}

static GArray *
settings_new (void)
{
  GArray *settings = g_array_new (FALSE, FALSE, sizeof (DfsSetting));
  g_array_set_clear_func (settings, setting_clear);
  return settings;
}

/* Returns %FALSE at a NUL, with the cursor there. */
static gboolean
cursor_init (Cursor *self, const char *text, gsize size)
{
  *self = (Cursor){ text, text, text + size, FALSE };
  const char *nul = size > 0 ? memchr (text, '\0', size) : NULL;
  if (nul != NULL)
    self->next = nul + 1;
  else if (size >= strlen (BYTE_ORDER_MARK)
           && memcmp (text, BYTE_ORDER_MARK, strlen (BYTE_ORDER_MARK)) == 0)
    self->next += strlen (BYTE_ORDER_MARK);
  return nul == NULL;
}

static gpointer
fail_at (const Cursor *self, guint *out_line)
{
  *out_line = 1;
  for (const char *c = self->start; c + 1 < self->next; c++)
    *out_line += *c == '\n';
  return NULL;
}

/* The end of the text reads as a line feed, and so does CR LF. */
static char
take (Cursor *self)
{
  self->ended = self->next == self->end;
  if (self->ended)
    return '\n';
  if (*self->next == '\r' && self->next + 1 < self->end && self->next[1] == '\n')
    self->next++;
  return *self->next++;
}

static gboolean
is_blank (char c)
{
  return c == ' ' || c == '\t' || c == '\r';
}

static gboolean
is_name_byte (char c)
{
  return g_ascii_isalnum (c) || c == '-';
}

static void
skip_line (Cursor *self)
{
  while (take (self) != '\n')
    continue;
}

/* @parse_next: takes one item, and returns %FALSE if it is not understood */
static GArray *
parse_all (gboolean (*parse_next) (Cursor *cursor, GString *section, GArray *settings),
           const char *text, gsize size, guint *out_line)
{
  g_autoptr (GArray) settings = settings_new ();
  g_autoptr (GString) section = g_string_new (NULL);
  Cursor cursor;
  gboolean ok = cursor_init (&cursor, text, size);
  while (ok && !cursor.ended)
    ok = parse_next (&cursor, section, settings);
  return ok ? g_steal_pointer (&settings) : fail_at (&cursor, out_line);
}

/* git */

static gboolean
parse_subsection (Cursor *cursor, GString *section)
{
  char c = take (cursor);
  while (is_blank (c))
    c = take (cursor);
  if (c != '"')
    return FALSE;
  g_string_append_c (section, '.');
  while ((c = take (cursor)) != '"')
    {
      if (c == '\\')
        c = take (cursor);
      if (c == '\n')
        return FALSE;
      g_string_append_c (section, c);
    }
  return take (cursor) == ']';
}

static gboolean
parse_section (Cursor *cursor, GString *section)
{
  g_string_truncate (section, 0);
  char c;
  while (is_name_byte (c = take (cursor)) || c == '.')
    g_string_append_c (section, g_ascii_tolower (c));
  if (!(is_blank (c) ? parse_subsection (cursor, section) : c == ']') || section->len == 0)
    return FALSE;
  g_string_append_c (section, '.');
  return section->len <= MAX_SECTION_BYTES;
}

static gboolean
append_escape (GString *value, char c)
{
  static const char written[] = "tbn\\\"";
  static const char meant[] = "\t\b\n\\\"";
  const char *found = strchr (written, c);
  if (found != NULL)
    g_string_append_c (value, meant[found - written]);
  return found != NULL || c == '\n';
}

/* As before git 2.45, each blank between words becomes a space. */
static char *
parse_value (Cursor *cursor)
{
  g_autoptr (GString) value = g_string_new (NULL);
  gboolean quoted = FALSE;
  gsize blanks = 0;
  for (char c; (c = take (cursor)) != '\n';)
    {
      if (!quoted && (c == '#' || c == ';'))
        {
          skip_line (cursor);
          break;
        }
      if (!quoted && is_blank (c))
        {
          blanks += value->len > 0;
          continue;
        }
      for (; blanks > 0; blanks--)
        g_string_append_c (value, ' ');
      if (c == '"')
        quoted = !quoted;
      else if (c != '\\')
        g_string_append_c (value, c);
      else if (!append_escape (value, take (cursor)))
        return NULL;
    }
  return quoted ? NULL : g_strdup (value->str);
}

static gboolean
parse_setting (Cursor *cursor, const char *section, char c, GArray *settings)
{
  g_autoptr (GString) key = g_string_new (section);
  for (; is_name_byte (c); c = take (cursor))
    g_string_append_c (key, g_ascii_tolower (c));
  while (c == ' ' || c == '\t')
    c = take (cursor);
  char *value = c == '=' ? parse_value (cursor) : NULL;
  if (value == NULL && c != '\n')
    return FALSE;
  DfsSetting setting = { g_strdup (key->str), value };
  g_array_append_val (settings, setting);
  return TRUE;
}

static gboolean
parse_git_item (Cursor *cursor, GString *section, GArray *settings)
{
  char c = take (cursor);
  if (c == '[')
    return parse_section (cursor, section);
  if (g_ascii_isalpha (c))
    return parse_setting (cursor, section->str, c, settings);
  if (c != '#' && c != ';')
    return is_blank (c) || c == '\n';
  skip_line (cursor);
  return TRUE;
}

GArray *
dfs_settings_parse_git (const char *text, gsize size, guint *out_line)
{
  return parse_all (parse_git_item, text, size, out_line);
}

/* Mercurial */

/* A CR alone ends a line too. */
static char *
take_hg_line (Cursor *cursor)
{
  GString *line = g_string_new (NULL);
  for (char c; (c = take (cursor)) != '\n' && c != '\r';)
    g_string_append_c (line, c);
  return g_strchomp (g_string_free (line, FALSE));
}

/* A line that continues a value is given as another value of the same key. */
static gboolean
parse_hg_line (Cursor *cursor, GString *section, GArray *settings)
{
  g_autofree char *line = take_hg_line (cursor);
  if (*line == '\0' || *line == '#' || *line == ';')
    return TRUE;
  if (*line == '[')
    {
      gsize length = strcspn (line + 1, "[]");
      g_string_printf (section, "%.*s.", (int) length, line + 1);
      return g_str_equal (line + 1 + length, "]") && length < MAX_SECTION_BYTES;
    }
  char *equals = strchr (line, '=');
  DfsSetting setting;
  if (g_ascii_isspace (*line) || *line == '\v')
    {
      if (settings->len == 0)
        return FALSE;
      const char *key = g_array_index (settings, DfsSetting, settings->len - 1).key;
      setting = (DfsSetting){ g_strndup (key, MAX_SECTION_BYTES), g_strdup (g_strchug (line)) };
    }
  else if (equals == NULL || equals == line || *line == '%')
    return FALSE;
  else
    {
      *equals = '\0';
      setting = (DfsSetting){ g_strconcat (section->str, g_strchomp (line), NULL),
                              g_strdup (g_strchug (equals + 1)) };
    }
  g_array_append_val (settings, setting);
  return TRUE;
}

GArray *
dfs_settings_parse_hg (const char *text, gsize size, guint *out_line)
{
  return parse_all (parse_hg_line, text, size, out_line);
}
