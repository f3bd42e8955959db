/* Failures: their classes, errno values and remedies. */
#pragma once

#include <gio/gio.h>

#define DFS_ERROR (dfs_error_quark ())
/* A file operation failed, and the code is its errno. */
#define DFS_ERRNO (dfs_errno_quark ())

typedef enum
{
  DFS_ERROR_CAPACITY,        /* a quota or maxConcurrency is used up */
  DFS_ERROR_INVALID_STATE,   /* not possible in the sandbox's present state */
  DFS_ERROR_PAUSED,          /* files or exec of a paused sandbox */
  DFS_ERROR_INVALID_REQUEST, /* a bad command or argument */
  DFS_ERROR_DENIED,          /* the provider refuses the credentials */
  DFS_ERROR_UNAVAILABLE,     /* no answer within retry_timeout */
  DFS_ERROR_SANDBOX_FAILED,  /* any other failed operation */
  DFS_ERROR_NOT_FOUND,       /* deleted or expired */
  DFS_ERROR_UNSUPPORTED,     /* the adapter lacks the capability */
  DFS_ERROR_EXISTS,          /* the name is taken */
  DFS_ERROR_CONFIG,          /* the configuration is wrong or incomplete */
  DFS_ERROR_PROTOCOL,        /* a reply is malformed or past a limit */
  DFS_ERROR_UNTRUSTED,       /* a sandbox's file could make a program on the host do harm */
  DFS_ERROR_COMMAND_FAILED,  /* a command that had to exit with 0 did not */

  /* How a single attempt ended; whoever retries turns these into the codes above. */
  DFS_ERROR_THROTTLED,       /* 429: had no effect; back off and resend */
  DFS_ERROR_NOT_RUN,         /* had no effect; resend */
  DFS_ERROR_OUTCOME_UNKNOWN, /* may have had its effect */
  DFS_ERROR_REPLY_TOO_BIG,   /* ran, but the output did not fit */
  DFS_ERROR_TIMED_OUT,       /* ran, and was killed at its timeout */

  DFS_ERROR_WOULD_BLOCK, /* needs to wait, and the caller forbade that; nothing was done */
} DfsError;

GQuark dfs_error_quark (void);
GQuark dfs_errno_quark (void);

/**
 * dfs_fail:
 * @remedy: (nullable): what the user can do, with the placeholders of base/remedy.h; %NULL takes
 *   the usual one for @code
 * @format: the cause, with no final full stop
 *
 * Returns: %FALSE
 */
gboolean dfs_fail (GError **error, DfsError code, const char *remedy, const char *format, ...)
    G_GNUC_PRINTF (4, 5);

/* Sets "WHAT: strerror (@number)" in %DFS_ERRNO and returns %FALSE. */
gboolean dfs_fail_errno (GError **error, int number, const char *format, ...) G_GNUC_PRINTF (3, 4);

/* These take any domain. A cancelled wait is EINTR. */
int dfs_error_to_errno (const GError *error);
const char *dfs_error_class (const GError *error);
const char *dfs_error_remedy (const GError *error);

/* Returns: (transfer full): "Cause. Remedy." in valid UTF-8, for people */
char *dfs_error_describe (const GError *error);

/* The least wait that the provider asked for, in microseconds, or 0. */
gint64 dfs_error_get_retry_after (const GError *error);
void dfs_error_set_retry_after (GError *error, gint64 microseconds);

static inline gboolean
dfs_error_is (const GError *error, DfsError code)
{
  return g_error_matches (error, DFS_ERROR, (int) code);
}

static inline gboolean
dfs_error_is_cancelled (const GError *error)
{
  return g_error_matches (error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
}

/* Hands @source to @error and returns %FALSE. */
static inline gboolean
dfs_propagate (GError **error, GError **source)
{
  g_propagate_error (error, g_steal_pointer (source));
  return FALSE;
}
