/* What a word of the command line names: POOL, POOL/NAME, POOL/@SNAPSHOT or POOL/NAME/jobs/JOB. */
#pragma once

#include "cli/command.h"
#include "ctl/verbs.h"

typedef enum
{
  DFS_TARGET_POOL = 1 << 0,
  DFS_TARGET_SANDBOX = 1 << 1,
  DFS_TARGET_SNAPSHOT = 1 << 2,
  DFS_TARGET_JOB = 1 << 3,
} DfsTargetKind;

typedef struct
{
  DfsTargetKind kind;
  char *pool_name;
  char *name;         /* %NULL for a pool */
  const char *job;    /* within the word; %NULL unless it is a job */
  gboolean transfers; /* set it before the pool is opened, if files will be carried */
  DfsPools *pools;    /* these two are set when it is opened */
  DfsPool *pool;
} DfsTarget;

void dfs_target_clear (DfsTarget *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsTarget, dfs_target_clear)

/* Says what is wrong, unless @word is of one of the @allowed kinds. */
gboolean dfs_target_parse (DfsTarget *self, const DfsCommand *command, const char *word,
                           DfsTargetKind allowed);
/* Opens its pool, unless that is open. */
gboolean dfs_target_open (DfsTarget *self, GError **error);
/* Likewise, for a command that needs no list of the pool. */
gboolean dfs_target_open_for_use (DfsTarget *self, GError **error);
/* Opens its pool. Returns: (transfer full): the sandbox that it names */
DfsSandbox *dfs_target_open_sandbox (DfsTarget *self, GCancellable *cancellable, GError **error);
/* Opens its pool, and runs the verb of @call's line on the pool or the sandbox. */
gboolean dfs_target_run (DfsTarget *self, DfsCtlCall *call, GError **error);
/* Deletes the job, snapshot or sandbox, or forgets an attached one. Its pool must be open. */
gboolean dfs_target_remove (const DfsTarget *self, GError **error);

/* Whether @word is POOL/NAME and not a path. As with scp's hosts, ./ makes anything a path. */
gboolean dfs_word_names_a_pool (const char *word);
/* The same for a @word of which only @prefix would be POOL/NAME. */
gboolean dfs_prefix_names_a_pool (const char *prefix, const char *word);
/* For push and pull. Adds an item of @size bytes, which starts with a #DfsTarget, for each of
 * @words; or says what is wrong, unless they name different sandboxes. */
gboolean dfs_targets_parse (GPtrArray *all, gsize size, const DfsCommand *command, char **words);
/* Opens the pools of such items, each once. */
gboolean dfs_targets_open (GPtrArray *all, GError **error);
