/* The command that `exec`, `shell` or `run` was asked to run, and the forwarding of our stdin to
 * it. */
#pragma once

#include "cli/command.h"

typedef struct
{
  char *command; /* the words, quoted */
  char *cwd;     /* nullable */
  GHashTable *env;
  double timeout;
  gboolean terminal;
  gboolean as_json;
  char *name;          /* nullable: of a shell that outlives us */
  GBytes *input;       /* what stdin had ready */
  gboolean open_input; /* more may follow */
} DfsInvocation;

void dfs_invocation_clear (DfsInvocation *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsInvocation, dfs_invocation_clear)

/* As dfs_command_parse(), with --cwd, --env, --json, --timeout and --tty beside @entries. */
gboolean dfs_invocation_parse (DfsInvocation *self, const DfsCommand *command, char **args,
                               const GOptionEntry *entries);
/* Likewise, for a login shell: with no command, and with --name in place of the last three. */
gboolean dfs_invocation_parse_shell (DfsInvocation *self, const DfsCommand *command, char **args,
                                     const GOptionEntry *entries);

/* Never waits. Input that has ended already can go with the command, which saves requests. */
gboolean dfs_invocation_take_input (DfsInvocation *self, GError **error);

/* Passes on @bytes, or the end of the input if it is %NULL. Returns %FALSE if no more is wanted. */
typedef gboolean (*DfsFeedFunc) (GBytes *bytes, GCancellable *stop, gpointer data);

typedef struct DfsInputPump DfsInputPump;

/* Calls @feed with the rest of stdin, on a new thread. */
DfsInputPump *dfs_input_pump_new (const DfsInvocation *invocation, DfsFeedFunc feed, gpointer data,
                                  GError **error);
/* Stops it and waits for it. */
void dfs_input_pump_free (DfsInputPump *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsInputPump, dfs_input_pump_free)
