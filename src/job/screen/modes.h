/* The modes of a terminal that a program may rely on. */
#pragma once

#include "job/screen/token.h"

enum
{
  DFS_MODE_ORIGIN = 6,
  DFS_MODE_AUTOWRAP = 7,
};

/* All zeros is a new terminal's. */
typedef struct
{
  guint toggled; /* a bit for each private mode that differs from its default */
  guint mouse;   /* the private mode that reports it */
  gboolean insert;
  gboolean application_keypad;
  guint cursor_shape;
  guint modify_other_keys; /* xterm's way to report more keys */
  guint32 keyboard_flags;  /* kitty's way: a stack, whose top is the low byte */
} DfsModes;

/* Ignores a token that sets no mode. */
void dfs_modes_apply (DfsModes *self, const DfsToken *token);
gboolean dfs_modes_is_set (const DfsModes *self, guint private_mode);
/* Appends what gives a new terminal these modes. It may move the cursor. */
void dfs_modes_write (const DfsModes *self, GString *out);
