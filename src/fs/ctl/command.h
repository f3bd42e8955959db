/* One line of a ctl or .ctl file, plain or JSON. Parsing has no side effect. */
#pragma once

#include <glib.h>

enum
{
  DFS_CTL_MAX_LINE_BYTES = 16 << 20
};

typedef enum
{
  DFS_CTL_OF_SANDBOX = 1 << 0,
  DFS_CTL_OF_POOL = 1 << 1,
} DfsCtlScope;

typedef enum
{
  DFS_OP_BLANK,
  DFS_OP_INPUT, /* {"stdin": …} for a streaming job */
  DFS_OP_EXEC,
  DFS_OP_MUST,
  DFS_OP_KILL,
  DFS_OP_PAUSE,
  DFS_OP_RESUME,
  DFS_OP_SNAPSHOT,
  DFS_OP_FORK,
  DFS_OP_SYNC,
  DFS_OP_REFRESH,
  DFS_OP_DISCARD,
  DFS_OP_TTL,
  DFS_OP_CREATE,
} DfsOp;

/* What a line leaves out is %NULL or 0. */
typedef struct
{
  DfsOp op;
  const char *verb;
  gboolean json;
  char *command;
  char *cwd;
  char *name;
  char *id;
  char *from;
  char *template;
  GHashTable *env;
  GBytes *input; /* for DFS_OP_INPUT, NULL ends the input */
  gboolean open_input;
  gboolean stream;
  double timeout;
  guint ttl;
} DfsCommand;

/* @line has no newline. Messages quote no value, which may be a secret. */
DfsCommand *dfs_command_parse (DfsCtlScope scope, const char *line, gsize length, GError **error);
void dfs_command_free (DfsCommand *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCommand, dfs_command_free)

gboolean dfs_command_is_json (const char *line, gsize length);
gboolean dfs_command_check_length (gsize length, GError **error);
/* Returns: (transfer full): what a descriptor that wrote nothing reads */
char *dfs_command_usage (DfsCtlScope scope);
