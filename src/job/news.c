#include "job/news.h"

enum
{
  MAX_HEADER_BYTES = 200,
  MAX_EXIT_CODE = 255,
};

enum
{
  WORD_STATE,
  WORD_CODE,
  WORD_FLAGS,
  WORD_TOTALS,
  WORD_SIZES = WORD_TOTALS + DFS_N_STREAMS,
  N_WORDS = WORD_SIZES + DFS_N_STREAMS,
};

gboolean
dfs_news_is_refusal (const DfsNews *self)
{
  return !self->ended && !g_str_equal (self->word, "running");
}

static gboolean
parse_number (const char *word, guint64 most, guint64 *out_number)
{
  return g_ascii_string_to_unsigned (word, 10, 0, most, out_number, NULL);
}

static gboolean
parse_report (char **words, const char *bytes, gsize left, DfsNews *news)
{
  guint64 number;
  if (g_strv_length (words) != N_WORDS || !parse_number (words[WORD_CODE], MAX_EXIT_CODE, &number))
    return FALSE;
  news->exit_code = (int) number;
  news->timed_out = strchr (words[WORD_FLAGS], 't') != NULL;
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    {
      if (!parse_number (words[WORD_TOTALS + stream], G_MAXINT64, &news->streams[stream].total)
          || !parse_number (words[WORD_SIZES + stream], left, &number))
        return FALSE;
      news->streams[stream].cut = strchr (words[WORD_FLAGS], "oe"[stream]) != NULL;
      news->streams[stream].bytes = bytes;
      news->streams[stream].size = number;
      bytes += number;
      left -= number;
    }
  return left == 0;
}

gboolean
dfs_news_parse (GBytes *reply, DfsNews *out_news, GError **error)
{
  *out_news = (DfsNews){ 0 };
  gsize size;
  const char *text = g_bytes_get_data (reply, &size);
  const char *end = size > 0 ? memchr (text, '\n', MIN (size, MAX_HEADER_BYTES)) : NULL;
  if (end == NULL || end == text || *text == '\0')
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's script gave no answer");

  g_autofree char *header = g_strndup (text, end - text);
  g_auto (GStrv) words = g_strsplit (header, " ", -1);
  g_strlcpy (out_news->word, words[WORD_STATE], sizeof out_news->word);
  out_news->ended = g_str_equal (out_news->word, "ended");
  if (dfs_news_is_refusal (out_news)
      || parse_report (words, end + 1, size - (end + 1 - text), out_news))
    return TRUE;
  return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's report is malformed: %s", header);
}
