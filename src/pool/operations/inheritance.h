/* A snapshot holds its source's variables and job output, which a sandbox from it must not keep.
 * The record says so from before the provider is asked until they are gone, so that any process can
 * finish the work after a crash. Callers hold the operation lock, unless noted. */
#pragma once

#include "pool/parts.h"

/* Before a create from a snapshot. @out_added says whether it changed a record that had no mark. */
gboolean dfs_inheritance_expect (DfsSandbox *sandbox, gboolean *out_added, GError **error);
/* Before a restore that makes a new sandbox. It saves the variables that @sandbox has now. */
gboolean dfs_inheritance_expect_restore (DfsSandbox *sandbox, const char *snapshot,
                                         GCancellable *cancellable, GError **error);
/* Returns: (transfer full): the record's member for a new sandbox from a snapshot */
json_object *dfs_inheritance_new_mark (void);
void dfs_inheritance_forget (DfsSandbox *sandbox);

/* These two need no lock. A mark may be about another sandbox of that name. */
gboolean dfs_inheritance_is_marked (DfsSandbox *sandbox);
gboolean dfs_inheritance_is_pending (DfsSandbox *sandbox);

/* Does nothing unless it is pending. */
gboolean dfs_inheritance_drop (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);
