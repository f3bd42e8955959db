/* GKeyFile would merge repeated sections, and keep quotes and trailing comments in values. */
#include "base/config/syntax.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>

#define UTF8_BOM "\xef\xbb\xbf"

G_DEFINE_AUTOPTR_CLEANUP_FUNC (FILE, fclose)

GBytes *
dfs_config_read (const char *file, GError **error)
{
  g_autoptr (FILE) stream = fopen (file, "re");
  g_autofree char *text = g_malloc0 (DFS_CONFIG_MAX_BYTES + 2);
  gsize length = stream != NULL ? fread (text, 1, DFS_CONFIG_MAX_BYTES + 1, stream) : 0;
  if (stream == NULL || ferror (stream))
    dfs_fail (error, DFS_ERROR_CONFIG, "Check the configuration file's path and permissions",
              "Cannot read %s: %s", file, g_strerror (errno));
  else if (length > DFS_CONFIG_MAX_BYTES)
    dfs_fail (error, DFS_ERROR_CONFIG, "Check that it is the configuration file",
              "%s is larger than 1 MiB", file);
  else
    return g_bytes_new_take (g_steal_pointer (&text), length);
  return NULL;
}

char *
dfs_config_decode (const char *file, const char *text, gsize length, GError **error)
{
  g_autofree char *converted = NULL;
  if (length >= 2 && (memcmp (text, "\xff\xfe", 2) == 0 || memcmp (text, "\xfe\xff", 2) == 0))
    text = converted = g_convert (text, (gssize) length, "UTF-8", "UTF-16", NULL, &length, NULL);
  else if (length == 0)
    text = "";
  if (text == NULL || memchr (text, '\0', length) != NULL)
    {
      dfs_fail (error, DFS_ERROR_CONFIG, "Save it as UTF-8 text", "%s is not a text file", file);
      return NULL;
    }
  gsize mark = length >= 3 && memcmp (text, UTF8_BOM, 3) == 0 ? 3 : 0;
  return g_strndup (text + mark, length - mark);
}

/* Text pasted from a web page brings spaces that are not ASCII. */
static gboolean
is_space (const char *text)
{
  gunichar c = g_utf8_get_char_validated (text, -1);
  return g_unichar_validate (c) && (g_unichar_isspace (c) || c == 0x200b || c == 0xfeff);
}

static const char *
skip_spaces (const char *text)
{
  while (is_space (text))
    text = g_utf8_next_char (text);
  return text;
}

static char *
dup_trimmed (const char *start, const char *end)
{
  start = skip_spaces (start);
  const char *last = start;
  for (const char *at = start; at < end;)
    if (is_space (at))
      at = g_utf8_next_char (at);
    else
      last = ++at;
  return g_strndup (start, last - start);
}

static gboolean
is_blank (const char *text)
{
  text = skip_spaces (text);
  return *text == '\0' || *text == '#' || *text == ';';
}

static char *
read_bare (const char *text, const char **out_end)
{
  const char *end = text;
  while (*end != '\0' && !(is_space (end) && *g_utf8_next_char (end) == '#'))
    end++;
  char *value = dup_trimmed (text, end);
  *out_end = *value != '\0' ? skip_spaces (text) + strlen (value) : text;
  return value;
}

/* Returns: (transfer none) (nullable): what closes the quote that @text starts with */
static const char *
closing_quote (const char *text)
{
  static const char *const pairs[][2] = {
    { "\"", "\"" }, { "'", "'" }, { "“", "”" }, { "‘", "’" }
  };
  for (gsize i = 0; i < G_N_ELEMENTS (pairs); i++)
    if (g_str_has_prefix (text, pairs[i][0]))
      return pairs[i][1];
  return NULL;
}

/* Returns %NULL if a quote is left open or more text follows it. */
static char *
read_value_to (const char *text, const char **out_end)
{
  const char *start = skip_spaces (text);
  const char *quote = closing_quote (start);
  if (quote == NULL)
    return read_bare (text, out_end);

  g_autoptr (GString) value = g_string_new (NULL);
  for (const char *at = g_utf8_next_char (start); *at != '\0'; at++)
    {
      if (g_str_has_prefix (at, quote))
        {
          *out_end = at += strlen (quote);
          if (!g_str_has_prefix (at, quote))
            return is_blank (at) ? g_strdup (value->str) : NULL;
        }
      g_string_append_c (value, *at);
    }
  return NULL;
}

static char *
read_value (const char *text)
{
  const char *end;
  return read_value_to (text, &end);
}

char *
dfs_config_replace_value (const char *line, const char *quoted)
{
  const char *start = line + strcspn (line, "=");
  start += *start == '=';
  const char *end = start;
  g_free (read_value_to (start, &end));
  return g_strdup_printf ("%.*s%s%s", (int) (MIN (skip_spaces (start), end) - line), line, quoted,
                          end);
}

char *
dfs_config_unwrap (const char *text)
{
  g_autofree char *trimmed = dup_trimmed (text, text + strlen (text));
  char *inner =
      closing_quote (trimmed) != NULL && (guchar) *trimmed >= 0x80 ? read_value (trimmed) : NULL;
  return inner != NULL ? inner : g_steal_pointer (&trimmed);
}

gboolean
dfs_config_has_odd_space (const char *text)
{
  for (; *text != '\0'; text++)
    if (*text != ' ' && is_space (text))
      return TRUE;
  return FALSE;
}

gsize
dfs_config_line_size (const char *text)
{
  gsize size = strcspn (text, "\r\n");
  size += text[size] == '\r';
  return size + (text[size] == '\n');
}

const char *
dfs_config_newline_of (const char *text)
{
  return strstr (text, "\r\n") != NULL ? "\r\n" : "\n";
}

char *
dfs_config_quote (const char *value)
{
  g_autofree char *padded = g_strconcat (" ", value, NULL);
  g_autofree char *read_back = read_value (padded);
  if (g_strcmp0 (read_back, value) == 0)
    return g_strdup (value);
  g_autoptr (GString) inner = g_string_new (value);
  g_string_replace (inner, "\"", "\"\"", 0);
  return g_strconcat ("\"", inner->str, "\"", NULL);
}

/* Messages never repeat the line, which may hold a key. */
static gboolean
read_line (const char *where, const char *text, DfsConfigLine *line, GError **error)
{
  const char *end = text + strcspn (text, *text == '[' ? "]" : "=:");
  if (g_str_has_prefix (text, "```") || g_str_has_prefix (text, "~~~"))
    return dfs_fail (error, DFS_ERROR_CONFIG, DFS_CONFIG_FENCE_REMEDY,
                     "%s: " DFS_CONFIG_FENCE_CAUSE, where);
  if (*text == '{' || *end == ':' || g_str_has_prefix (text, "---") || g_str_has_prefix (text, "- ")
      || g_str_has_prefix (text, "%YAML"))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Name the file pools.yaml. "
                     "Or write [pool NAME], and under it one KEY=VALUE to a line",
                     "%s: this looks like %s, but the file's format is INI", where,
                     *text == '{' ? "JSON" : "YAML");
  if (*end == '\0' || end == text || (*end == ']' && !is_blank (end + 1)))
    return dfs_fail (error, DFS_ERROR_CONFIG, DFS_CONFIG_EXAMPLE,
                     "%s: this is neither a [section] nor KEY=VALUE", where);

  if (*text == '[')
    line->section = dup_trimmed (text + 1, end);
  else
    {
      g_autofree char *key = dup_trimmed (text, end);
      line->key = read_value (key);
      line->value = read_value (end + 1);
      if (line->key == NULL || line->value == NULL)
        return dfs_fail (error, DFS_ERROR_CONFIG,
                         "Put quotes around the whole value, and double any such quote inside it",
                         "%s: a quote is not closed, or more text follows it", where);
    }
  g_autofree char *all = g_strconcat (line->section ?: line->key, "=", line->value, NULL);
  if (!g_utf8_validate (all, -1, NULL))
    return dfs_fail (error, DFS_ERROR_CONFIG, "Save the file as UTF-8", "%s: this is not UTF-8",
                     where);
  return TRUE;
}

void
dfs_config_line_free (gpointer data)
{
  DfsConfigLine *line = data;
  g_free (line->section);
  g_free (line->key);
  g_free (line->value);
  g_free (line);
}

GPtrArray *
dfs_config_split (const char *file, const char *text, gsize length, GError **error)
{
  g_autofree char *decoded = dfs_config_decode (file, text, length, error);
  if (decoded == NULL)
    return NULL;

  g_autoptr (GPtrArray) lines = g_ptr_array_new_with_free_func (dfs_config_line_free);
  const char *at = decoded;
  for (guint number = 1; *at != '\0'; number++)
    {
      g_autofree char *raw = g_strndup (at, strcspn (at, "\r\n"));
      at += dfs_config_line_size (at);
      if (is_blank (raw))
        continue;
      DfsConfigLine *line = g_new0 (DfsConfigLine, 1);
      line->number = number;
      g_ptr_array_add (lines, line);
      g_autofree char *where = g_strdup_printf ("%s, line %u", file, number);
      if (!read_line (where, skip_spaces (raw), line, error))
        return NULL;
    }
  return g_steal_pointer (&lines);
}
