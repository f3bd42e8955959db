#include "cli/mcp/text.h"

#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

enum
{
  MAX_CHAR_BYTES = 4
};

struct DfsClip
{
  GString *text;
  gsize max_chars; /* of the text */
  GString *end;    /* is trimmed to end_chars now and then */
  gsize end_chars;
  guint64 total_chars;
  char partial[MAX_CHAR_BYTES]; /* the start of a character */
  gsize partial_size;
};

DfsClip *
dfs_clip_new (gsize max_chars)
{
  DfsClip *self = g_new (DfsClip, 1);
  *self =
      (DfsClip){ .text = g_string_new (NULL), .max_chars = max_chars, .end = g_string_new (NULL) };
  return self;
}

DfsClip *
dfs_clip_new_with_end (gsize max_chars)
{
  DfsClip *self = dfs_clip_new (max_chars - max_chars / 2);
  self->end_chars = max_chars / 2;
  return self;
}

void
dfs_clip_free (DfsClip *self)
{
  g_string_free (self->text, TRUE);
  g_string_free (self->end, TRUE);
  g_free (self);
}

static void
trim_end (DfsClip *self)
{
  gsize start = self->end->len;
  for (gsize chars = 0; start > 0 && chars < self->end_chars;)
    chars += (self->end->str[--start] & 0xc0) != 0x80;
  g_string_erase (self->end, 0, (gssize) start);
}

static void
add_char (DfsClip *self, const char *bytes, gsize size)
{
  if (self->total_chars++ < self->max_chars)
    g_string_append_len (self->text, bytes, (gssize) size);
  else if (self->end_chars > 0
           && g_string_append_len (self->end, bytes, (gssize) size)->len
                  > self->end_chars * 2 * MAX_CHAR_BYTES)
    trim_end (self);
}

static void
flush_partial (DfsClip *self)
{
  if (self->partial_size == 0)
    return;
  if (g_utf8_validate_len (self->partial, self->partial_size, NULL))
    add_char (self, self->partial, self->partial_size);
  else
    add_char (self, REPLACEMENT, strlen (REPLACEMENT));
  self->partial_size = 0;
}

void
dfs_clip_append (DfsClip *self, const char *data, gsize size)
{
  for (gsize i = 0; i < size; i++)
    {
      guchar byte = data[i];
      gboolean continues = (byte & 0xc0) == 0x80;
      if (!continues)
        flush_partial (self);
      if (byte < 0x80)
        {
          add_char (self, data + i, 1);
          continue;
        }
      self->partial[self->partial_size++] = data[i];
      gsize wanted = (guchar) g_utf8_skip[(guchar) self->partial[0]];
      if (self->partial_size == MIN (wanted, MAX_CHAR_BYTES))
        flush_partial (self);
    }
}

void
dfs_clip_skip (DfsClip *self, guint64 count)
{
  flush_partial (self);
  self->total_chars += count;
}

json_object *
dfs_clip_finish (DfsClip *self)
{
  flush_partial (self);
  trim_end (self);
  gboolean is_cut = self->total_chars > self->max_chars + self->end_chars;
  if (is_cut && self->end->len > 0)
    g_string_append (self->text, "\n...\n");
  g_string_append_len (self->text, self->end->str, (gssize) self->end->len);
  if (is_cut)
    g_string_append_printf (self->text, "\n... (truncated, %" G_GUINT64_FORMAT " total chars)",
                            self->total_chars);
  return json_object_new_string_len (self->text->str, (int) self->text->len);
}

static gboolean
is_crlf (const char *data, gsize size, gsize at)
{
  return data[at] == '\r' && at + 1 < size && data[at + 1] == '\n';
}

static gsize
next_line (const char *data, gsize size, gsize at)
{
  while (at < size && data[at] != '\n' && data[at] != '\r')
    at++;
  if (at == size)
    return size;
  return at + (is_crlf (data, size, at) ? 2 : 1);
}

gint64
dfs_text_number_lines (GBytes *text, gint64 first, gint64 last, DfsClip *out)
{
  gsize size;
  const char *data = g_bytes_get_data (text, &size);
  gint64 count = 0;
  for (gsize start = 0, end; start < size; start = end)
    {
      end = next_line (data, size, start);
      count++;
      if (count < first || count > last)
        continue;
      char number[32];
      dfs_clip_append (out, number,
                       g_snprintf (number, sizeof number, "%6" G_GINT64_FORMAT "\t", count));
      dfs_clip_append (out, data + start, end - start);
    }
  return count;
}

/* Appends @text with each LF or CRLF as @ending. */
static GString *
append_with_ending (GString *out, GBytes *text, const char *ending)
{
  gsize size;
  const char *data = g_bytes_get_data (text, &size);
  for (gsize i = 0; i < size; i++)
    if (data[i] == '\n')
      g_string_append (out, ending);
    else if (!is_crlf (data, size, i))
      g_string_append_c (out, data[i]);
  return out;
}

/* Where @data is after @count bytes from @at, if CRLF counts as one. */
static gsize
advance (const char *data, gsize size, gsize at, gsize count)
{
  while (count-- > 0)
    at += is_crlf (data, size, at) ? 2 : 1;
  return at;
}

/* The ending of the line that holds @at, or else of the one before; %NULL in a one-line text.
 * @inout_lf: the last answer's LF, or %NULL at first; @at never goes back */
static const char *
ending_near (const char *data, gsize size, gsize at, const char *last_lf, const char **inout_lf)
{
  if (last_lf == NULL)
    return NULL;
  if (*inout_lf == NULL || *inout_lf < data + at)
    *inout_lf = last_lf < data + at ? last_lf : memchr (data + at, '\n', size - at);
  return *inout_lf > data && (*inout_lf)[-1] == '\r' ? "\r\n" : "\n";
}

static const char *
find_from (const GString *haystack, gsize offset, const GString *needle)
{
  return memmem (haystack->str + offset, haystack->len - offset, needle->str, needle->len);
}

GBytes *
dfs_text_replace (GBytes *text, GBytes *old_text, GBytes *new_text, gsize room, gsize *out_matches)
{
  g_autoptr (GString) haystack = append_with_ending (g_string_new (NULL), text, "\n");
  g_autoptr (GString) needle = append_with_ending (g_string_new (NULL), old_text, "\n");
  *out_matches = 0;
  for (const char *at = haystack->str;
       (at = find_from (haystack, at - haystack->str, needle)) != NULL; at += needle->len)
    ++*out_matches;
  if (*out_matches == 0 || (*out_matches > 1 && room == 0))
    return NULL;

  gsize size;
  const char *data = g_bytes_get_data (text, &size);
  const char *last_lf = memrchr (data, '\n', size);
  const char *lf = NULL;
  g_autoptr (GString) out = g_string_new (NULL);
  gsize done = 0; /* of data; searched is the same place in the haystack */
  for (gsize searched = 0, left = *out_matches; left > 0; left--)
    {
      gsize match = find_from (haystack, searched, needle) - haystack->str;
      gsize start = advance (data, size, done, match - searched);
      const char *ending = ending_near (data, size, start, last_lf, &lf);
      g_string_append_len (out, data + done, (gssize) (start - done));
      if (ending != NULL)
        append_with_ending (out, new_text, ending);
      else
        g_string_append_len (out, g_bytes_get_data (new_text, NULL),
                             (gssize) g_bytes_get_size (new_text));
      done = advance (data, size, start, needle->len);
      searched = match + needle->len;
      if (room != 0 && out->len > room)
        return NULL;
    }
  g_string_append_len (out, data + done, (gssize) (size - done));
  return g_string_free_to_bytes (g_steal_pointer (&out));
}
