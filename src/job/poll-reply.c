#include "job/poll-reply.h"

enum
{
  MAX_HEADER_BYTES = 200,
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

static gboolean
parse_report (char **words, const char *bytes, gsize left, DfsPollReply *parsed)
{
  guint64 number;
  if (g_strv_length (words) != N_WORDS
      || !g_ascii_string_to_unsigned (words[WORD_CODE], 10, 0, DFS_MAX_EXIT_CODE, &number, NULL))
    return FALSE;
  parsed->exit_code = (int) number;
  parsed->timed_out = strchr (words[WORD_FLAGS], 't') != NULL;
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    {
      if (!g_ascii_string_to_unsigned (words[WORD_TOTALS + stream], 10, 0, G_MAXINT64,
                                       &parsed->streams[stream].total, NULL)
          || !g_ascii_string_to_unsigned (words[WORD_SIZES + stream], 10, 0, left, &number, NULL))
        return FALSE;
      parsed->streams[stream].cut = strchr (words[WORD_FLAGS], "oe"[stream]) != NULL;
      parsed->streams[stream].bytes = bytes;
      parsed->streams[stream].size = number;
      bytes += number;
      left -= number;
    }
  return left == 0;
}

gboolean
dfs_poll_reply_parse (GBytes *reply, DfsPollReply *out_parsed, GError **error)
{
  *out_parsed = (DfsPollReply){ 0 };
  gsize size;
  const char *text = g_bytes_get_data (reply, &size);
  const char *end = size > 0 ? memchr (text, '\n', MIN (size, MAX_HEADER_BYTES)) : NULL;
  if (end == NULL || end == text || *text == '\0')
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's script gave no answer");

  g_autofree char *header = g_strndup (text, end - text);
  g_auto (GStrv) words = g_strsplit (header, " ", -1);
  g_strlcpy (out_parsed->word, words[WORD_STATE], sizeof out_parsed->word);
  out_parsed->ended = g_str_equal (out_parsed->word, "ended");
  out_parsed->refused = !out_parsed->ended && !g_str_equal (out_parsed->word, "running");
  if (out_parsed->refused || parse_report (words, end + 1, size - (end + 1 - text), out_parsed))
    return TRUE;
  return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A job's report is malformed: %s", header);
}
