/* The attributes of text. libvterm's own lack faint text, and the colour of an underline. */
#pragma once

#include "job/screen/token.h"

typedef guint32 DfsColor; /* 0 is the default */

/* All zeros is plain text. */
typedef struct
{
  DfsColor foreground;
  DfsColor background;
  DfsColor underline_color;
  guint16 flags;
  guint16 underline; /* its style */
} DfsPen;

/* @sgr: the sequence CSI … m */
void dfs_pen_apply (DfsPen *self, const DfsToken *sgr);
/* Appends the sequence that selects @self, whatever was selected before. */
void dfs_pen_write (const DfsPen *self, GString *out);
