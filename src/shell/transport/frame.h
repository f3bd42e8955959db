/* Reads what frame.sh prints. */
#pragma once

#include "base/error.h"
#include "shell/compression.h"

typedef enum
{
  DFS_FRAME_TEXT,  /* the base64 is here */
  DFS_FRAME_PAGES, /* it is in a scratch file */
  DFS_FRAME_FILE,  /* the bytes themselves are in a scratch file */
  DFS_FRAME_FULL,  /* it fits in neither the reply nor the scratch space */
  DFS_FRAME_TWICE, /* like TEXT, with a second copy in place of the checksum */
} DfsFrameKind;

typedef struct
{
  DfsFrameKind kind;
  gsize length;
  char md5[33];
  guint pid;
  const char *text; /* within the output */
} DfsFrame;

/* Returns what follows the first line start that holds @mark and a space, or %NULL. */
const char *dfs_frame_find (GBytes *output, const char *mark, gsize *out_size);

/* Returns %FALSE if the frame is missing or cut. */
gboolean dfs_frame_parse (GBytes *output, const char *mark, DfsFrame *out_frame);

/**
 * dfs_frame_decode:
 * @content: the frame's @length bytes, from wherever its kind says
 *
 * Returns: (transfer full): the script's output; or %NULL with %DFS_ERROR_OUTCOME_UNKNOWN if it
 *   is damaged, so that the caller can retry
 */
GBytes *dfs_frame_decode (const DfsFrame *frame, const char *content, const char *mark,
                          DfsCompression compression, gsize max_size, GError **error);
/* Whether the content follows the header. */
gboolean dfs_frame_holds_text (const DfsFrame *frame);
