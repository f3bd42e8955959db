/* One line of a ctl or .ctl file, plain or JSON. Parsing has no side effect. */
#pragma once

#include "pool/network-options.h"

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
  DFS_CTL_BLANK,
  DFS_CTL_INPUT,  /* {"stdin": …} for a streaming job */
  DFS_CTL_RESIZE, /* {"rows": …, "cols": …} for its terminal */
  DFS_CTL_EXEC,
  DFS_CTL_MUST,
  DFS_CTL_START,
  DFS_CTL_WAIT,
  DFS_CTL_FORWARD,
  DFS_CTL_UNFORWARD,
  DFS_CTL_REVERSE,
  DFS_CTL_UNREVERSE,
  DFS_CTL_KILL,
  DFS_CTL_PAUSE,
  DFS_CTL_RESUME,
  DFS_CTL_SNAPSHOT,
  DFS_CTL_FORK,
  DFS_CTL_RESTORE,
  DFS_CTL_SYNC,
  DFS_CTL_REFRESH,
  DFS_CTL_DISCARD,
  DFS_CTL_TRUST_GIT,
  DFS_CTL_ALLOW,
  DFS_CTL_DISALLOW,
  DFS_CTL_TTL,
  DFS_CTL_CREATE,
  DFS_CTL_ATTACH,
} DfsCtlOp;

typedef struct DfsCtlVerb DfsCtlVerb;

/* A field that the line omits is %NULL or 0. */
typedef struct
{
  DfsCtlOp op;
  const DfsCtlVerb *verb; /* %NULL for a blank line */
  gboolean json;
  char *command;
  char *cwd;
  char *name;
  char *id;
  char *from;
  char *template;
  char *root;
  char *host;
  GHashTable *env;
  DfsNetworkOptions network;
  GBytes *input; /* for DFS_CTL_INPUT, NULL ends the input */
  gboolean open_input;
  gboolean stream;
  gboolean announce;
  int signal;
  double timeout;
  guint ttl;
  gboolean terminal;
  gboolean off;
  guint rows;
  guint columns;
  guint port;
  int local; /* -1 if it is left out */
} DfsCtlLine;

/* @line has no newline. Messages quote no value, which may be a secret. */
DfsCtlLine *dfs_ctl_line_parse (DfsCtlScope scope, const char *line, gsize length, GError **error);
void dfs_ctl_line_free (DfsCtlLine *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCtlLine, dfs_ctl_line_free)

/* Returns: (transfer full): @words as one line, each quoted unless it is part of a COMMAND */
char *dfs_ctl_line_join (DfsCtlScope scope, char **words);

gboolean dfs_ctl_line_is_json (const char *line, gsize length);
gboolean dfs_ctl_line_check_length (gsize length, GError **error);
/* Returns: (transfer full): the help text, which a read before any write gets */
char *dfs_ctl_usage (DfsCtlScope scope);
