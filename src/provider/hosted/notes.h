/* What we know of a sandbox and the provider does not tell: a small JSON file for each, in
 * STATE_DIR/notes/ADAPTER/POOL/. Losing a note never loses data. Ids must be safe as file names. */
#pragma once

#include "base/json.h"
#include "provider/provider.h"

/* Adds the format's version to @note. */
gboolean dfs_notes_write (DfsProvider *provider, const char *id, json_object *note, GError **error);

/* Returns: (transfer full) (nullable): the note, unless it is missing, damaged or too new */
json_object *dfs_notes_read (DfsProvider *provider, const char *id);

void dfs_notes_remove (DfsProvider *provider, const char *id);

/* Returns: (transfer full): the ids that have a note */
GStrv dfs_notes_list (DfsProvider *provider);
