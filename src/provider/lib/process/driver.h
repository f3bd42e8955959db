/* The base of adapters that drive one of the user's programs, such as docker or ssh. The program
 * gets the environment that we were started with, and no terminal, so it cannot prompt on one. */
#pragma once

#include "provider/lib/process/script.h"

typedef struct DfsDriver DfsDriver;

typedef struct
{
  const char *const *names; /* NULL-ended: the first that is in PATH, without the key binary */
  const char *remedy;       /* for when there is none */
  /* Sets @error for a run that failed and wrote @stderr_text to stderr. A server that is out of
   * reach is %DFS_ERROR_NOT_RUN, or %DFS_ERROR_OUTCOME_UNKNOWN if it may have got the request. */
  void (*classify_failure) (DfsDriver *self, const char *stderr_text, GError **error);
} DfsProgram;

/* The start of such an adapter's struct. */
struct DfsDriver
{
  DfsProvider parent;
  const DfsProgram *program;
  char *binary;       /* as it was asked for, or as it was found */
  GPtrArray *options; /* of strings, which start every command line */
  char **envp;        /* the adapter's init may change it */
};

/* Reads the key binary, and sets %DFS_CAN_STREAM and the limits. Add other capabilities to it. */
void dfs_driver_init (DfsDriver *self, const DfsProgram *program);
void dfs_driver_finalize (DfsDriver *self);

/* For init: adds one word to the options. */
void dfs_driver_add_option (DfsDriver *self, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Adds whether the program is there, and returns that. */
gboolean dfs_driver_check (DfsDriver *self, GPtrArray *requirements);

typedef struct
{
  const char *const *words; /* NULL-ended: the arguments after the options */
  const char *input;        /* nullable: its stdin */
  guint timeout;            /* seconds; 0 suits a call that only asks */
  gboolean repeatable;      /* harmless even if an attempt of unknown outcome took effect */
} DfsDriverCall;

/* One attempt. Returns: (transfer full): its stdout, if it exits with 0 */
char *dfs_driver_try (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                      GError **error);
/* Likewise, but tries again for up to retry_timeout, and gives a final error. */
char *dfs_driver_run (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                      GError **error);

/* One attempt, with no input, whose stdout and stderr are our stderr, for a person to watch. */
gboolean dfs_driver_show (DfsDriver *self, const DfsDriverCall *call, GCancellable *cancellable,
                          GError **error);

/* For an adapter's open. @words: as in a #DfsDriverCall */
DfsPipes *dfs_driver_open (DfsDriver *self, const char *const *words, gboolean terminal,
                           GError **error);
