/* Execute, ReadFile, EditFile, WriteFile and Job. Calls may run side by side. */
#pragma once

#include "cli/workspace.h"

typedef struct DfsTools DfsTools;

/* @timeout: of a command, in seconds; 0 is the pool's execTimeout, or else 30 */
DfsTools *dfs_tools_new (DfsWorkspace *workspace, guint timeout);
void dfs_tools_free (DfsTools *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTools, dfs_tools_free)

/* Returns: (transfer full): the array for tools/list */
json_object *dfs_tools_describe (DfsTools *self);

gboolean dfs_tools_has (const char *name);

/* Returns: (transfer full): the result, whose "status" is "ok" or "error". Its "image", if
 * there is one, is a block of MCP content. */
json_object *dfs_tools_call (DfsTools *self, const char *name, json_object *arguments,
                             GCancellable *cancellable);
/* Returns: (transfer full): likewise, for a call that is not made */
json_object *dfs_tools_refuse (const char *name, const char *reason);
