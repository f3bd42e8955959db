#include "job/screen/replay.h"

#include "job/screen/screen.h"
#include "job/screen/token.h"

enum
{
  MAX_HEADER_BYTES = 16 << 10,
  MAX_RESIZES = 200,
  STEP_BYTES = 16 << 10,
  CHECKPOINT_AFTER_BYTES = 256 << 10,
  MAX_CHECKPOINT_BYTES = 2 << 20,
};

typedef struct
{
  DfsScreen *screen;
  const char *bytes; /* what has not been fed yet */
  gsize left;
  GCancellable *cancellable;
} Player;

void
dfs_replay_clear (DfsReplay *self)
{
  g_clear_pointer (&self->drawing, g_bytes_unref);
  g_clear_pointer (&self->checkpoint, g_bytes_unref);
}

static void
feed_all_but (Player *player, guint64 rest)
{
  while (player->left > rest && !g_cancellable_is_cancelled (player->cancellable))
    {
      gsize size = MIN (player->left - rest, STEP_BYTES);
      dfs_screen_feed (player->screen, player->bytes, size);
      player->bytes += size;
      player->left -= size;
    }
}

/* Output that follows a gap starts at an unknown position. If it soon gives one, skips to there. */
static void
skip_to_position (Player *player)
{
  gsize size = MIN (player->left, STEP_BYTES);
  DfsToken token;
  for (gsize at = 0, length;
       at < size && (length = dfs_token_parse (player->bytes + at, size - at, &token)) > 0;
       at += length)
    if (token.kind == DFS_TOKEN_CSI && token.character == 'H')
      {
        player->bytes += at;
        player->left -= at;
        return;
      }
}

/* A full disk may have cut a line short. */
static gboolean
parse_resize (const char *line, guint64 *out_offset, DfsTerminalSize *out_size)
{
  g_auto (GStrv) words = g_strsplit (line, " ", 3);
  guint64 rows;
  guint64 columns;
  if (g_strv_length (words) != 3
      || !g_ascii_string_to_unsigned (words[0], 10, 0, G_MAXINT64, out_offset, NULL)
      || !g_ascii_string_to_unsigned (words[1], 10, 1, G_MAXUINT16, &rows, NULL)
      || !g_ascii_string_to_unsigned (words[2], 10, 1, G_MAXUINT16, &columns, NULL))
    return FALSE;
  *out_size = (DfsTerminalSize){ rows, columns };
  return TRUE;
}

/* Takes the size that the output from @start on begins with. Returns the later resizes. */
static char **
take_first_size (Player *player, char **resizes, guint64 start)
{
  guint64 offset;
  DfsTerminalSize size;
  for (char **first = resizes; *resizes != NULL; resizes++)
    {
      if (!parse_resize (*resizes, &offset, &size))
        continue;
      if (resizes != first && offset >= start)
        break;
      dfs_screen_resize (player->screen, size.rows, size.columns);
    }
  return resizes;
}

/* Feeds the rest, with each resize before @end in its place. */
static void
play (Player *player, char **resizes, guint64 end)
{
  guint64 offset;
  DfsTerminalSize size;
  for (; *resizes != NULL && !g_cancellable_is_cancelled (player->cancellable); resizes++)
    if (parse_resize (*resizes, &offset, &size) && offset < end)
      {
        feed_all_but (player, end - offset);
        dfs_screen_resize (player->screen, size.rows, size.columns);
      }
  feed_all_but (player, 0);
}

gboolean
dfs_replay_render (GBytes *reply, guint64 end, DfsTerminalSize size, DfsReplay *out_replay,
                   GCancellable *cancellable, GError **error)
{
  gsize length;
  const char *text = g_bytes_get_data (reply, &length) ?: "";
  const char *blank = memmem (text, MIN (length, MAX_HEADER_BYTES), "\n\n", 2);
  g_autofree char *header = g_strndup (text, blank != NULL ? blank - text : 0);
  g_auto (GStrv) lines = g_strsplit (header, "\n", 1 + MAX_RESIZES);
  gboolean has_gap = header[0] == '-';
  guint64 start;
  if (lines[0] == NULL
      || !g_ascii_string_to_unsigned (lines[0] + has_gap, 10, 0, end, &start, NULL))
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The output of the named shell is missing");

  g_autoptr (DfsScreen) screen = dfs_screen_new (size.rows, size.columns);
  Player player = { screen, blank + 2, length - (blank + 2 - text), cancellable };
  char **resizes = take_first_size (&player, lines + 1, start);
  feed_all_but (&player, end - start);
  if (has_gap)
    skip_to_position (&player);
  play (&player, resizes, end);
  if (g_cancellable_set_error_if_cancelled (cancellable, error))
    return FALSE;

  g_autoptr (GBytes) checkpoint =
      end - start >= CHECKPOINT_AFTER_BYTES ? dfs_screen_draw (screen) : NULL;
  if (checkpoint != NULL && g_bytes_get_size (checkpoint) <= MAX_CHECKPOINT_BYTES)
    out_replay->checkpoint = g_steal_pointer (&checkpoint);
  dfs_screen_resize (screen, size.rows, size.columns);
  out_replay->drawing = dfs_screen_draw (screen);
  return TRUE;
}
