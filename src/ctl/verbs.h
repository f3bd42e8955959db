/* The verbs of ctl and .ctl. The daemon and the command both run them from this table. */
#pragma once

#include "ctl/line.h"
#include "ctl/reply.h"
#include "pool/pool.h"

typedef enum
{
  DFS_FIELD_COMMAND = 1 << 0,
  DFS_FIELD_CWD = 1 << 1,
  DFS_FIELD_NAME = 1 << 2,
  DFS_FIELD_ID = 1 << 3,
  DFS_FIELD_FROM = 1 << 4,
  DFS_FIELD_TEMPLATE = 1 << 5,
  DFS_FIELD_ENV = 1 << 6,
  DFS_FIELD_STDIN = 1 << 7,
  DFS_FIELD_STDIN_BASE64 = 1 << 8,
  DFS_FIELD_STREAM = 1 << 9,
  DFS_FIELD_TIMEOUT = 1 << 10,
  DFS_FIELD_TTL = 1 << 11,
  DFS_FIELD_ROOT = 1 << 12,
  DFS_FIELD_PORT = 1 << 13,
  DFS_FIELD_LOCAL = 1 << 14,
  DFS_FIELD_TTY = 1 << 15,
  DFS_FIELD_ROWS = 1 << 16,
  DFS_FIELD_COLS = 1 << 17,
  DFS_FIELD_STATE = 1 << 18,
  DFS_FIELD_HOST = 1 << 19,
  DFS_FIELD_ALLOW_HOSTS = 1 << 20,
  DFS_FIELD_GATEWAYS = 1 << 21,
  DFS_FIELD_REVERSES = 1 << 22,
  DFS_FIELD_SIGNAL = 1 << 23,
  DFS_FIELD_ANNOUNCE = 1 << 24,

  DFS_INPUT_FIELDS = DFS_FIELD_STDIN | DFS_FIELD_STDIN_BASE64,
  DFS_EXEC_FIELDS = DFS_FIELD_CWD | DFS_FIELD_ENV | DFS_INPUT_FIELDS | DFS_FIELD_STREAM
                    | DFS_FIELD_ANNOUNCE | DFS_FIELD_TIMEOUT,
  DFS_SIZE_FIELDS = DFS_FIELD_ROWS | DFS_FIELD_COLS,
} DfsCtlFields;

/* What the command does around a verb, so that it and a mount agree. See cli/mount-link.h. */
typedef enum
{
  DFS_VERB_NEEDS_SYNC = 1 << 0,    /* first wait for the mount's pending changes */
  DFS_VERB_CHANGES_FILES = 1 << 1, /* then have the mount revalidate the sandbox's files and jobs */
  DFS_VERB_CHANGES_LISTS = 1 << 2, /* then have it list sandboxes and snapshots again */
} DfsVerbEffects;

/* One run of a verb. */
typedef struct
{
  const DfsCtlLine *line;
  DfsPool *pool;         /* for a verb of .ctl */
  DfsSandbox *sandbox;   /* for a verb of ctl */
  const char *spill_dir; /* nullable: see dfs_output_new() */
  GCancellable *cancellable;
  json_object *result; /* the verb adds its members */
  DfsJob *job;       /* of exec and must. A caller that streams makes it first, and needs no line */
  DfsSandbox *added; /* what create, fork or attach has added to the pool */
} DfsCtlCall;

/* Releases the last three members. */
void dfs_ctl_call_clear (DfsCtlCall *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsCtlCall, dfs_ctl_call_clear)

struct DfsCtlVerb
{
  const char *name;
  DfsCtlOp op;
  DfsCtlScope scope;
  DfsCtlFields required;
  DfsCtlFields optional;
  const char *arguments; /* these two are for the help text */
  const char *summary;
  gboolean (*run) (DfsCtlCall *call, GError **error); /* blocks */
  DfsVerbEffects effects;
};

/* Ends with a row that has no name. */
extern const DfsCtlVerb dfs_ctl_verbs[];
/* Returns %NULL if there is no such verb. */
const DfsCtlVerb *dfs_ctl_find_verb (DfsCtlScope scope, const char *name);

/* Makes the job of an exec, must or start line. @output is nullable. */
DfsJob *dfs_ctl_new_job (const DfsCtlLine *line, const char *spill_dir, DfsOutputFunc output,
                         gpointer output_data, GError **error);
