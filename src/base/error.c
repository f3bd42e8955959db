#include "base/error.h"

#include "base/remedy.h"

#include <errno.h>

typedef struct
{
  char *remedy;
  gint64 retry_after;
} DfsErrorPrivate;

static void
dfs_error_private_init (DfsErrorPrivate *self)
{
  *self = (DfsErrorPrivate){ 0 };
}

static void
dfs_error_private_copy (const DfsErrorPrivate *source, DfsErrorPrivate *copy)
{
  *copy = (DfsErrorPrivate){ g_strdup (source->remedy), source->retry_after };
}

static void
dfs_error_private_clear (DfsErrorPrivate *self)
{
  g_free (self->remedy);
}

G_DEFINE_EXTENDED_ERROR (DfsError, dfs_error)
G_DEFINE_QUARK (DfsErrno, dfs_errno)

#define WAIT_FOR_QUOTA "Wait, delete sandboxes that you do not need, or raise the quota"
#define CHECK_NETWORK "Check the network and the provider's status, then try again"

static const struct
{
  const char *class;
  int number;
  const char *remedy;
} codes[] = {
  [DFS_ERROR_CAPACITY] = { "insufficient_capacity", EDQUOT, WAIT_FOR_QUOTA },
  [DFS_ERROR_INVALID_STATE] = { "invalid_state", EBUSY,
                                "See the sandbox's state in {info}, and try again" },
  [DFS_ERROR_PAUSED] = { "invalid_state", EHOSTDOWN, "{ctl resume}" },
  [DFS_ERROR_INVALID_REQUEST] = { "invalid_request", EINVAL, "Correct the request" },
  [DFS_ERROR_DENIED] = { "provider_unavailable", EACCES, "Check the pool's credentials" },
  [DFS_ERROR_UNAVAILABLE] = { "provider_unavailable", EIO, CHECK_NETWORK },
  [DFS_ERROR_SANDBOX_FAILED] = { "sandbox_failed", EIO, "Try again, or make a new sandbox" },
  [DFS_ERROR_NOT_FOUND] = { "not_found", ENOENT, "Check the name, or make it again" },
  [DFS_ERROR_UNSUPPORTED] = { "unsupported", ENOTSUP, "See the capabilities in {pool-info}" },
  [DFS_ERROR_EXISTS] = { "invalid_request", EEXIST, "Choose another name" },
  [DFS_ERROR_CONFIG] = { "invalid_request", EINVAL, "Correct the configuration" },
  [DFS_ERROR_PROTOCOL] = { "sandbox_failed", EIO, "Check the sandbox's shell and its tools" },
  [DFS_ERROR_UNTRUSTED] = { "invalid_request", EACCES,
                            "If you trust this sandbox, {ctl trust-git}" },
  [DFS_ERROR_COMMAND_FAILED] = { "sandbox_failed", EREMOTEIO, "See its stderr" },
  [DFS_ERROR_THROTTLED] = { "insufficient_capacity", EDQUOT, WAIT_FOR_QUOTA },
  [DFS_ERROR_NOT_RUN] = { "provider_unavailable", EIO, CHECK_NETWORK },
  [DFS_ERROR_OUTCOME_UNKNOWN] = { "provider_unavailable", EIO,
                                  "Check in the sandbox whether it took effect" },
  [DFS_ERROR_REPLY_TOO_BIG] = { "sandbox_failed", EIO, "Lower the pool's maxReplyBytes" },
  [DFS_ERROR_TIMED_OUT] = { "sandbox_failed", EIO, "Check the sandbox's load, then try again" },
  [DFS_ERROR_WOULD_BLOCK] = { "invalid_state", EAGAIN, "Try again" },
};

gboolean
dfs_fail (GError **error, DfsError code, const char *remedy, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  GError *failure = g_error_new_valist (DFS_ERROR, (int) code, format, args);
  va_end (args);
  dfs_error_get_private (failure)->remedy = dfs_remedy_expand (remedy ?: codes[code].remedy);
  return dfs_propagate (error, &failure);
}

gboolean
dfs_fail_errno (GError **error, int number, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_autofree char *what = g_strdup_vprintf (format, args);
  va_end (args);
  g_set_error (error, DFS_ERRNO, number, "%s: %s", what, g_strerror (number));
  return FALSE;
}

int
dfs_error_to_errno (const GError *error)
{
  if (error->domain == DFS_ERROR)
    return codes[error->code].number;
  if (error->domain == DFS_ERRNO)
    return error->code;
  if (g_error_matches (error, G_FILE_ERROR, G_FILE_ERROR_NOSPC)
      || g_error_matches (error, G_IO_ERROR, G_IO_ERROR_NO_SPACE))
    return ENOSPC;
  return dfs_error_is_cancelled (error) ? EINTR : EIO;
}

const char *
dfs_error_class (const GError *error)
{
  return error->domain == DFS_ERROR ? codes[error->code].class : "sandbox_failed";
}

const char *
dfs_error_remedy (const GError *error)
{
  if (error->domain != DFS_ERROR)
    return "Remove the cause and try again";
  const char *remedy = dfs_error_get_private (error)->remedy;
  return remedy != NULL ? remedy : codes[error->code].remedy;
}

char *
dfs_error_describe (const GError *error)
{
  g_autofree char *text =
      g_strdup_printf ("%s%s %s.", error->message,
                       g_str_has_suffix (error->message, ".") ? "" : ".", dfs_error_remedy (error));
  return g_utf8_make_valid (text, -1);
}

gint64
dfs_error_get_retry_after (const GError *error)
{
  return error->domain == DFS_ERROR ? dfs_error_get_private (error)->retry_after : 0;
}

void
dfs_error_set_retry_after (GError *error, gint64 microseconds)
{
  if (error != NULL && error->domain == DFS_ERROR)
    dfs_error_get_private (error)->retry_after = microseconds;
}
