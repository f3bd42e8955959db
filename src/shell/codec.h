/* Bytes as shell text and back. */
#pragma once

#include "base/error.h"

/* Appends a space and @word, quoted. */
void dfs_shell_append (GString *text, const char *word);
/* Appends a line that calls @function with the strings that follow, quoted. */
void dfs_append_call (GString *text, const char *function, ...) G_GNUC_NULL_TERMINATED;

/* Whether @text survives every provider's transport as it is. */
gboolean dfs_text_is_plain (const char *text);

/* Appends a pipeline that prints @data. */
void dfs_text_append_printer (GString *text, const void *data, gsize size);

/* Likewise, as lines with a here-document, which bash reads twice as fast but puts in $TMPDIR.
 * @z85: five characters for four bytes, where base64 has four for three */
void dfs_text_append_long_printer (GString *text, const void *data, gsize size, gboolean z85);

/* Likewise, with printf alone: it starts no process, and takes up to four times the room. */
void dfs_text_append_escaped (GString *text, const void *data, gsize size);

/* Appends plain text that runs @code, which may hold any bytes but NUL. */
void dfs_text_append_packed (GString *text, const char *code, gboolean gzip);

/* The errno that a tool's complaint names, or @fallback. */
int dfs_errno_from_text (const char *text, int fallback);
