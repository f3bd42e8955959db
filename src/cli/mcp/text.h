/* The text handling of the agent tools: cutting output, numbering lines and editing. */
#pragma once

#include "base/json.h"

/* Keeps the first characters of a stream of any length. Bytes that are not UTF-8 become U+FFFD. */
typedef struct DfsClip DfsClip;

DfsClip *dfs_clip_new (gsize max_chars);
/* Half of what this one keeps is the last characters. */
DfsClip *dfs_clip_new_with_end (gsize max_chars);
void dfs_clip_free (DfsClip *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsClip, dfs_clip_free)

/* A character may be split between two calls. */
void dfs_clip_append (DfsClip *self, const char *data, gsize size);
/* Counts characters in the middle, which nobody will see. */
void dfs_clip_skip (DfsClip *self, guint64 count);
/* Call it once. Returns: (transfer full): a JSON string, which ends with a note if it was cut */
json_object *dfs_clip_finish (DfsClip *self);

/**
 * dfs_text_number_lines:
 *
 * Appends lines @first to @last, counted from 1, each after its number and with its own ending:
 * LF, CRLF or CR.
 *
 * Returns: how many lines @text has
 */
gint64 dfs_text_number_lines (GBytes *text, gint64 first, gint64 last, DfsClip *out);

/**
 * dfs_text_replace:
 * @old_text: not empty; each LF or CRLF in it matches either
 * @new_text: its LFs and CRLFs become the ending that @text has at the match
 * @room: 0 for exactly one match; otherwise all are replaced, if the result has at most this size
 *
 * Returns: (transfer full) (nullable): the edited text
 */
GBytes *dfs_text_replace (GBytes *text, GBytes *old_text, GBytes *new_text, gsize room,
                          gsize *out_matches);
