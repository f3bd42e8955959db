/* A folder of small, versioned JSON files under STATE_DIR/notes/. It stores the sandboxes' records
 * (gate/record.h), and what an adapter needs for itself. Threads and processes may share one. Keys
 * must be safe as file names. */
#pragma once

#include "base/json.h"

typedef struct DfsNotes DfsNotes;

/* @subject: the folder, such as "ADAPTER/POOL". Touches no file. */
DfsNotes *dfs_notes_new (const char *state_dir, const char *subject);
void dfs_notes_free (DfsNotes *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsNotes, dfs_notes_free)

const char *dfs_notes_get_path (DfsNotes *self);

/* Fails if a later release wrote the note, which must then be left as it is. */
gboolean dfs_notes_check_version (DfsNotes *self, const char *key, GError **error);

/* Adds the format's version to @note. */
gboolean dfs_notes_write (DfsNotes *self, const char *key, json_object *note, GError **error);

/* Returns: (transfer full) (nullable): the note, unless it is missing, damaged or too new */
json_object *dfs_notes_read (DfsNotes *self, const char *key);

void dfs_notes_remove (DfsNotes *self, const char *key);

/* Returns: (transfer full): the keys that have a note */
GStrv dfs_notes_list (DfsNotes *self);
