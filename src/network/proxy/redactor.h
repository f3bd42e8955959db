/* Takes a key out of a stream of bytes, wherever the stream is cut into pieces. It knows the key as
 * it is, and as a URL or JSON would escape it. */
#pragma once

#include <glib.h>

typedef struct DfsRedactor DfsRedactor;

DfsRedactor *dfs_redactor_new (const char *key);
void dfs_redactor_free (DfsRedactor *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRedactor, dfs_redactor_free)

/* Rewrites the next @piece. Unless it @is_last, a word that may go on is held back. */
void dfs_redactor_filter (DfsRedactor *self, GString *piece, gboolean is_last);
