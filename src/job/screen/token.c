#include "job/screen/token.h"

#define ESC '\033'
#define CANCEL '\030'
#define SUBSTITUTE '\032'

static gboolean
is_intermediate (char byte)
{
  return byte >= ' ' && byte <= '/';
}

/* The terminator ESC \ is left as a token of its own. */
static gsize
skip_string (const char *bytes, gsize size)
{
  for (gsize at = 2; at < size; at++)
    if (bytes[at] == ESC || bytes[at] == CANCEL || bytes[at] == SUBSTITUTE
        || (bytes[at] == '\a' && bytes[1] == ']'))
      return at;
  return 0;
}

/* Returns %FALSE if @byte makes the sequence malformed. */
static gboolean
add_parameter_byte (DfsToken *token, char byte)
{
  if (g_ascii_isdigit (byte))
    {
      guint *number = &token->args[token->n_args - 1];
      *number = MIN (*number * 10 + g_ascii_digit_value (byte), DFS_TOKEN_MAX_NUMBER);
      return TRUE;
    }
  if ((byte != ';' && byte != ':') || token->n_args == DFS_TOKEN_MAX_ARGS)
    return FALSE;
  token->is_subparameter[token->n_args++] = byte == ':';
  return TRUE;
}

/* Reads the intermediate bytes and the final one, from @at on. */
static gsize
parse_end (const char *bytes, gsize size, gsize at, DfsTokenKind kind, DfsToken *token)
{
  for (; at < size && is_intermediate (bytes[at]); at++)
    {
      if (token->intermediate != 0)
        kind = DFS_TOKEN_IGNORED;
      token->intermediate = bytes[at];
    }
  if (at == size)
    return 0;
  if (!g_ascii_isprint (bytes[at]))
    return at;
  token->kind = kind;
  token->character = (guchar) bytes[at];
  return at + 1;
}

static gsize
parse_csi (const char *bytes, gsize size, DfsToken *token)
{
  DfsTokenKind kind = DFS_TOKEN_CSI;
  gsize at = 2;
  token->n_args = 1;
  if (at < size && bytes[at] >= '<' && bytes[at] <= '?')
    token->leader = bytes[at++];
  for (; at < size && bytes[at] >= '0' && bytes[at] <= '?'; at++)
    if (!add_parameter_byte (token, bytes[at]))
      kind = DFS_TOKEN_IGNORED;
  return parse_end (bytes, size, at, kind, token);
}

static gsize
parse_escape (const char *bytes, gsize size, DfsToken *token)
{
  if (size == 1)
    return 0;
  if (bytes[1] == '[')
    return parse_csi (bytes, size, token);
  if (bytes[1] != '\0' && strchr ("]PX^_k", bytes[1]) != NULL)
    return skip_string (bytes, size);
  return parse_end (bytes, size, 1, DFS_TOKEN_ESCAPE, token);
}

static gsize
parse_utf8 (const char *bytes, gsize size, DfsToken *token)
{
  gsize length = (gsize) (g_utf8_next_char (bytes) - bytes);
  for (gsize at = 1; at < length; at++)
    {
      if (at == size)
        return 0;
      if ((bytes[at] & 0xc0) != 0x80)
        return at;
    }
  token->character = g_utf8_get_char_validated (bytes, (gssize) length);
  if (g_unichar_validate (token->character) && !g_unichar_iscntrl (token->character))
    token->kind = DFS_TOKEN_CHARACTER;
  return length;
}

gsize
dfs_token_parse (const char *bytes, gsize size, DfsToken *out_token)
{
  *out_token = (DfsToken){ DFS_TOKEN_IGNORED };
  if (bytes[0] == ESC)
    return parse_escape (bytes, size, out_token);
  if ((guchar) bytes[0] >= 0x80)
    return parse_utf8 (bytes, size, out_token);
  gsize length = 0;
  while (length < size && g_ascii_isprint (bytes[length]))
    length++;
  out_token->kind = length > 0 ? DFS_TOKEN_ASCII : DFS_TOKEN_CONTROL;
  out_token->character = (guchar) bytes[0];
  return MAX (length, 1);
}
