/* Splits a terminal's output into characters and escape sequences, with a bound on each number. */
#pragma once

#include <glib.h>

enum
{
  DFS_TOKEN_MAX_ARGS = 32,
  DFS_TOKEN_MAX_NUMBER = 9999,
};

typedef enum
{
  DFS_TOKEN_IGNORED,   /* a string such as a title, or something malformed */
  DFS_TOKEN_ASCII,     /* a run of printable ASCII */
  DFS_TOKEN_CHARACTER, /* any other printable character */
  DFS_TOKEN_CONTROL,
  DFS_TOKEN_ESCAPE,
  DFS_TOKEN_CSI,
} DfsTokenKind;

typedef struct
{
  DfsTokenKind kind;
  gunichar character;                         /* also a control, or the final byte of a sequence */
  char leader;                                /* such as the ? of a private mode, or 0 */
  char intermediate;                          /* or 0 */
  guint n_args;                               /* of a CSI: at least 1 */
  guint args[DFS_TOKEN_MAX_ARGS];             /* 0 where one is left out */
  guint8 is_subparameter[DFS_TOKEN_MAX_ARGS]; /* it follows a colon */
} DfsToken;

/* Returns the length of the first token in @bytes, or 0 if that is unfinished. @size is not 0. */
gsize dfs_token_parse (const char *bytes, gsize size, DfsToken *out_token);
