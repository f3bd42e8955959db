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

/* Returns: (transfer full): what the lines of @pool contain and no others do, or those of its
 * @sandbox. Both are nullable. */
char *dfs_audit_line_marker (const char *pool, const char *sandbox);
/* Returns: (transfer full): a text that sorts before the lines from @time on, and after the others
 */
char *dfs_audit_line_sort_key (gint64 time);

/* Returns: (transfer full): the columns time, POOL/NAME, via, event and members, between tabs */
char *dfs_audit_line_describe (json_object *line);
/* Returns: (transfer full): @value on one line */
char *dfs_audit_line_to_json (json_object *value);
