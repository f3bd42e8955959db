/* A user's command. Its state and output are kept in a directory in the sandbox, the spool, so that
 * it runs at most once and can outlast a request. Everything is thread-safe. */
#pragma once

#include "base/output.h"
#include "shell/remote.h"

enum
{
  DFS_JOB_KEPT_BYTES = 64 << 20, /* of stdout, and of stderr; a DfsOutputFunc gets all */
  DFS_JOB_LOG_BYTES = 1 << 30,   /* the tail of a started job's stdout or stderr that is kept */
  DFS_EXIT_TIMED_OUT = 124,
  DFS_MAX_EXIT_CODE = 255,
  DFS_KILL_GRACE_SECONDS = 10, /* from SIGTERM to SIGKILL, as in processes.sh */
};

/* Each has a row in kinds.c. */
typedef enum
{
  DFS_JOB_EXEC,
  DFS_JOB_STARTED,    /* a named background job, which is not polled */
  DFS_JOB_SHELL,      /* a named shell: a started job on a pty, made by a named DFS_JOB_TERMINAL */
  DFS_JOB_TERMINAL,   /* runs its command on a pty or, if it has a name, enters that shell */
  DFS_JOB_CONNECTION, /* has a port in place of a command */
} DfsJobKind;

/* The parameters of the pump, which log.sh explains. */
typedef struct
{
  guint window;
  guint part_bytes;
  guint keep;
  guint most_reads;
} DfsPump;

typedef struct
{
  enum
  {
    DFS_DRIVER_SPOOL,
    DFS_DRIVER_TERMINAL,
    DFS_DRIVER_PORT,
  } driver;               /* what dispatch.c passes it to */
  const char *event;      /* nullable: its name in the audit log */
  char prefix;            /* of its spool's name */
  const char *supervisor; /* an embedded script that includes supervise.sh */
  const char *fifo;       /* nullable: one more in its spool */
  DfsPump pump;
  gsize input_room;         /* the most input for one request, or 0 for any */
  gboolean is_exec;         /* info lists it, and files follow its output */
  gboolean is_command;      /* pending changes land before it, and the cache expires after it */
  gboolean detached;        /* it has a name, and is not polled */
  gboolean tied;            /* it ends when its client disconnects, and leaves no spool */
  gboolean on_pty;          /* its input ends with Ctrl-D, and the pool's timeout does not apply */
  gboolean bars_pause;      /* while it runs */
  gboolean carries_traffic; /* it has half of the quota, and fails if output is lost */
} DfsJobTraits;

const DfsJobTraits *dfs_job_kind_get_traits (DfsJobKind kind);

typedef struct
{
  guint rows;
  guint columns;
} DfsTerminalSize;

typedef enum
{
  DFS_STDOUT,
  DFS_STDERR,
  DFS_N_STREAMS,
} DfsStream;

/* Called on the thread that runs the job, with no lock held. Blocking applies backpressure.
 * @bytes is %NULL if a connection's server has closed its side. */
typedef void (*DfsOutputFunc) (DfsStream stream, const void *bytes, gsize size, gpointer data);

typedef struct
{
  DfsJobKind kind;
  const char *name;     /* nullable */
  DfsTerminalSize size; /* zeros are the usual 24 by 80 */
  guint port;
  const char *command;   /* for bash, or else sh */
  const char *cwd;       /* nullable: absolute, or relative to the root */
  GHashTable *env;       /* nullable: name to value, over the sandbox's own variables */
  GBytes *input;         /* nullable */
  gboolean open_input;   /* dfs_job_feed() will add to @input, and end it */
  double timeout;        /* seconds; 0 is the pool's execTimeout, or none */
  gsize kept_bytes;      /* of each stream; 0 is DFS_JOB_KEPT_BYTES */
  const char *spill_dir; /* nullable: see dfs_output_new() */
  DfsOutputFunc output;  /* nullable */
  gpointer output_data;
  gboolean internal; /* a script of ours: the audit log gets its caller's event, not its text */
} DfsJobSpec;

typedef struct
{
  int exit_code; /* 128 + N after signal N */
  gboolean timed_out;
  guint64 total[DFS_N_STREAMS]; /* bytes written, which may be more than were kept */
} DfsJobResult;

typedef struct DfsJob DfsJob;

/* Copies @spec and sends nothing; see dfs_sandbox_run(). Refuses a bad env, timeout or cwd. */
DfsJob *dfs_job_new (const DfsJobSpec *spec, GError **error);
DfsJob *dfs_job_ref (DfsJob *self);
void dfs_job_unref (DfsJob *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsJob, dfs_job_unref)

const char *dfs_job_get_id (DfsJob *self);
const DfsJobSpec *dfs_job_get_spec (DfsJob *self);
const DfsJobTraits *dfs_job_get_traits (DfsJob *self);
/* Before it runs: adds the variables of @env that it does not set itself. */
void dfs_job_add_default_variables (DfsJob *self, GHashTable *env);
/* The caller that runs a tied job enforces its timeout, and then calls this. */
void dfs_job_end (DfsJob *self, const DfsJobResult *result);

/**
 * dfs_job_feed:
 * @bytes: (nullable): %NULL ends the input, which on a terminal is Ctrl-D
 * @cancellable: with %DFS_NO_WAIT, a full queue gives %DFS_ERROR_WOULD_BLOCK
 *
 * Queues input for a job with open_input, also before it runs. Gives EPIPE once the job is over.
 */
gboolean dfs_job_feed (DfsJob *self, GBytes *bytes, GCancellable *cancellable, GError **error);
/* Whether some input has not been sent yet. */
gboolean dfs_job_has_queued_input (DfsJob *self);

/* The output that has arrived and is kept. Without a spill_dir, reading it cannot fail. */
DfsOutput *dfs_job_get_output (DfsJob *self, DfsStream stream);
/* The real time, in microseconds, at which the job was made or its output or result changed. */
gint64 dfs_job_get_mtime (DfsJob *self);
/* Returns %FALSE unless the command has ended. */
gboolean dfs_job_get_result (DfsJob *self, DfsJobResult *out_result);
