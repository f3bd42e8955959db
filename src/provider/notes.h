/* What we know of a sandbox and its provider does not tell: a small JSON file for each, in a folder
 * of STATE_DIR/notes/ for each subject. Threads and processes may share one. Losing a note never
 * loses data. Keys must be safe as file names. */
#pragma once

#include "base/json.h"

typedef struct DfsNotes DfsNotes;

/* @subject: the folder, such as "ttl" or "ADAPTER/POOL". Touches no file. */
DfsNotes *dfs_notes_new (const char *state_dir, const char *subject);
void dfs_notes_free (DfsNotes *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsNotes, dfs_notes_free)

/* Adds the format's version to @note. */
gboolean dfs_notes_write (DfsNotes *self, const char *key, json_object *note, GError **error);

/* Returns: (transfer full) (nullable): the note, unless it is missing, damaged or too new */
json_object *dfs_notes_read (DfsNotes *self, const char *key);

void dfs_notes_remove (DfsNotes *self, const char *key);

/* Returns: (transfer full): the keys that have a note */
GStrv dfs_notes_list (DfsNotes *self);
