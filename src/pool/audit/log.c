#include "pool/audit/log.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/report.h"
#include "pool/audit/line.h"
#include "pool/audit/segments.h"

static const char *via = "cli";

void
dfs_audit_set_via (const char *name)
{
  via = name;
}

/* A full disk can leave a part of a line. */
static gboolean
ends_within_line (DfsFd fd)
{
  struct stat attr;
  char last;
  return fstat (fd, &attr) == 0 && attr.st_size > 0 && pread (fd, &last, 1, attr.st_size - 1) == 1
         && last != '\n';
}

/* One write() to a file in append mode, so that lines from several processes never mix. */
static gboolean
append (const char *state_dir, DfsAuditShare share, const char *line, GError **error)
{
  g_auto (DfsFd) fd = dfs_audit_open_segment (state_dir, share, strlen (line), error);
  if (fd < 0)
    return FALSE;
  g_autofree char *text = g_strconcat (ends_within_line (fd) ? "\n" : "", line, NULL);
  gssize written = TEMP_FAILURE_RETRY (write (fd, text, strlen (text)));
  return written == (gssize) strlen (text)
         || dfs_fail_errno (error, written < 0 ? errno : ENOSPC, "Cannot write in %s", state_dir);
}

static void
report_loss (DfsProvider *provider, const char *sandbox, const GError *cause)
{
  g_autoptr (GError) loss = NULL;
  dfs_fail (&loss, DFS_ERROR_CAPACITY, "Make room in the state directory, or make it writable",
            "The audit log is missing events: %s", cause->message);
  static gint warned;
  if (g_str_equal (via, "mount"))
    dfs_report (provider->config->name, sandbox, loss);
  else if (g_atomic_int_compare_and_exchange (&warned, FALSE, TRUE))
    g_warning ("%s. %s.", loss->message, dfs_error_remedy (loss));
}

void
dfs_audit (DfsProvider *provider, const char *sandbox, DfsAuditShare share, const char *event,
           json_object *members, const GError *failure)
{
  g_autoptr (json_object) owned = members ?: json_object_new_object ();
  if (failure != NULL)
    dfs_json_set_string (owned, "error",
                         dfs_error_is_cancelled (failure) ? "Interrupted" : failure->message);
  g_autofree char *line = dfs_audit_line_new (
      &(DfsAuditEvent){ dfs_real_time (), provider->config->name, sandbox, event, via, owned });
  g_autoptr (GError) cause = NULL;
  if (!append (provider->state_dir, share, line, &cause))
    report_loss (provider, sandbox, cause);
}
