/* One event of the audit log, as JSON and as text. Neither holds a character that cannot be
 * printed, so text from a sandbox cannot forge a line or send terminal codes. */
#pragma once

#include "base/json.h"

/* The event that a command's own event replaces, once that has ended. */
#define DFS_AUDIT_BEGIN "begin"

typedef struct
{
  gint64 time; /* Unix microseconds */
  const char *pool;
  const char *sandbox;
  const char *event;
  const char *via;
  json_object *members; /* nullable */
} DfsAuditEvent;

/* Returns: (transfer full): its JSON, with a newline. Lines sort by time with strcmp(). */
char *dfs_audit_line_new (const DfsAuditEvent *event);

/* These find lines without parsing them. */

/* Returns: (transfer full): for the lines of @pool, or of its @sandbox. Both are nullable. */
char *dfs_audit_line_marker (const char *pool, const char *sandbox);
gboolean dfs_audit_line_has_marker (const char *line, const char *marker);
/* Returns: (transfer full): sorts before the lines from @time on, and after the others */
char *dfs_audit_line_sort_key (gint64 time);
/* Returns: (transfer full) (nullable): the job's id, if @line is the first or the second event of a
 * command */
char *dfs_audit_line_dup_job (const char *line, gboolean *out_begins);

/* Returns: (transfer full): JSON, or the columns time, POOL/NAME, via, event and members between
 * tabs. It is %NULL for a line that is damaged. */
char *dfs_audit_line_render (const char *line, gboolean as_json);
