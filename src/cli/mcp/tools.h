/* Execute, ReadFile, EditFile, WriteFile and Job. Calls may run side by side. */
#pragma once

#include "cli/workspace.h"

typedef struct DfsTools DfsTools;

/* @timeout: of a command, in seconds; 0 is the pool's execTimeout, or else 30
 * @env: the variables of each command, name to value */
DfsTools *dfs_tools_new (DfsWorkspace *workspace, guint timeout, GHashTable *env);
void dfs_tools_free (DfsTools *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTools, dfs_tools_free)

/* Returns: (transfer full): the array for tools/list */
json_object *dfs_tools_describe (DfsTools *self);

/* The error lists the tools. */
gboolean dfs_tools_check_name (const char *name, GError **error);

/* Returns: (transfer full): the result, whose "status" is "ok" or "error". Its "image", if
 * there is one, is a block of MCP content. */
json_object *dfs_tools_call (DfsTools *self, const char *name, json_object *given,
                             GCancellable *cancellable);
/* Returns: (transfer full): likewise, for a call that is not made */
json_object *dfs_tools_refuse (const char *name, const char *reason);
