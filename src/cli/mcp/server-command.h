/* How an MCP client must start this program, to get the server that our options describe. */
#pragma once

#include "provider/provider.h"

typedef struct
{
  char *program;
  GPtrArray *args;      /* UTF-8 strings, none of them a secret */
  GPtrArray *variables; /* the names of those that the client must pass on */
  gboolean is_named;    /* the sandbox outlives the server */
  gboolean expires;     /* the options or the pool give it a TTL */
} DfsServerCommand;

/* @entries: the options of `mcp`, after parsing. The common options are added to them.
 * Fails for an option whose value looks like a secret. */
gboolean dfs_server_command_init (DfsServerCommand *self, const GOptionEntry *entries,
                                  const DfsProvider *provider, GError **error);
void dfs_server_command_clear (DfsServerCommand *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsServerCommand, dfs_server_command_clear)
