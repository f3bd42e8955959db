#include "shell/codec.h"

#include <errno.h>

#include "shell/compression.h"

void
dfs_shell_append (GString *text, const char *word)
{
  g_autofree char *quoted = g_shell_quote (word);
  g_string_append_c (text, ' ');
  g_string_append (text, quoted);
}

gboolean
dfs_text_is_plain (const char *text)
{
  for (; *text != '\0'; text++)
    if (!g_ascii_isprint (*text) && *text != '\n' && *text != '\t')
      return FALSE;
  return TRUE;
}

void
dfs_text_append_printer (GString *text, const void *data, gsize size)
{
  g_autofree char *encoded = g_base64_encode (data, size);
  g_string_append (text, "printf %s '");
  g_string_append (text, encoded);
  g_string_append (text, "'|base64 -d");
}

void
dfs_text_append_escaped (GString *text, const void *data, gsize size)
{
  g_string_append (text, "printf '");
  for (gsize i = 0; i < size; i++)
    {
      guint8 byte = ((const guint8 *) data)[i];
      const char escape[] = { '\\', (char) ('0' + (byte >> 6)), (char) ('0' + (byte >> 3 & 7)),
                              (char) ('0' + (byte & 7)) };
      if (g_ascii_isprint (byte) && strchr ("%\\'-", byte) == NULL)
        g_string_append_c (text, (char) byte);
      else
        g_string_append_len (text, escape, sizeof escape);
    }
  g_string_append_c (text, '\'');
}

void
dfs_text_append_packed (GString *text, const char *code, gboolean gzip)
{
  g_string_append (text, "eval \"$(");
  if (gzip)
    {
      g_autoptr (GByteArray) packed = dfs_gzip (code, strlen (code));
      dfs_text_append_printer (text, packed->data, packed->len);
      g_string_append (text, "|gzip -d");
    }
  else
    dfs_text_append_printer (text, code, strlen (code));
  g_string_append (text, ")\"");
}

int
dfs_errno_from_text (const char *text, int fallback)
{
  /* In the words of glibc, musl and the tools themselves. */
  static const struct
  {
    const char *words;
    int number;
  } complaints[] = {
    { "No space left on device", ENOSPC },
    { "uota exceeded", EDQUOT },
    { "Permission denied", EACCES },
    { "Operation not permitted", EPERM },
    { "Read-only file system", EROFS },
    { "No such file or directory", ENOENT },
    { "nonexistent", ENOENT },
    { "nonexistent directory", ENOENT },
    { "Directory not empty", ENOTEMPTY },
    { "File exists", EEXIST },
    { "Not a directory", ENOTDIR },
    { "s a directory", EISDIR },
    { "with non-directory", EISDIR },
    { "name too long", ENAMETOOLONG },
    { "File too large", EFBIG },
    { "Too many links", EMLINK },
    { "symbolic links", ELOOP },
    { "Text file busy", ETXTBSY },
    { "esource busy", EBUSY },
    { "ross-device link", EXDEV },
    { "changed by someone else", ESTALE },
    { "short write", ENOSPC },
  };

  /* A file's name may hold any of these, but only the cause ends its line. */
  g_auto (GStrv) lines = g_strsplit (text, "\n", 64);
  for (char **line = lines; *line != NULL; line++)
    for (gsize i = 0; i < G_N_ELEMENTS (complaints); i++)
      if (g_str_has_suffix (*line, complaints[i].words))
        return complaints[i].number;
  return fallback;
}

void
dfs_append_call (GString *text, const char *function, ...)
{
  g_string_append (text, function);
  va_list arguments;
  va_start (arguments, function);
  for (const char *word; (word = va_arg (arguments, const char *)) != NULL;)
    dfs_shell_append (text, word);
  va_end (arguments);
  g_string_append_c (text, '\n');
}

static void
append_z85 (GString *text, const guint8 *data, gsize size)
{
  static const char digits[] =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
  gsize start = text->len;
  char *out = g_string_set_size (text, start + size / 4 * 5)->str + start;
  for (gsize at = 0; at + 4 <= size; at += 4, out += 5)
    {
      guint32 value;
      memcpy (&value, data + at, sizeof value);
      value = GUINT32_FROM_BE (value);
      for (int place = 4; place >= 0; place--, value /= 85)
        out[place] = digits[value % 85];
    }
}

void
dfs_text_append_long_printer (GString *text, const void *data, gsize size, gboolean z85)
{
  if (z85)
    {
      gsize rest = size % 4;
      g_string_append (text, "basenc --z85 -d <<'_'");
      if (rest > 0)
        dfs_text_append_escaped (g_string_append (text, "&&"), (const char *) data + size - rest,
                                 rest);
      append_z85 (g_string_append_c (text, '\n'), data, size);
    }
  else
    {
      g_autofree char *encoded = g_base64_encode (data, size);
      g_string_append (g_string_append (text, "base64 -d <<'_'\n"), encoded);
    }
  g_string_append (text, "\n_\n");
}
