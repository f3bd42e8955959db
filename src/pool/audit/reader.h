/* Reads the audit log, and follows it as it grows. For one thread. */
#pragma once

#include <glib.h>

typedef struct
{
  const char *pool;    /* nullable: all */
  const char *sandbox; /* likewise */
  gint64 since;        /* Unix microseconds */
  guint newest;        /* how many lines of each share one read takes at most; 0 is all */
} DfsAuditQuery;

typedef struct DfsAuditReader DfsAuditReader;

DfsAuditReader *dfs_audit_reader_new (const char *state_dir, const DfsAuditQuery *query);
void dfs_audit_reader_free (DfsAuditReader *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsAuditReader, dfs_audit_reader_free)

/**
 * dfs_audit_reader_next:
 *
 * A command's first event is left out if its second is in the same result.
 *
 * Returns: (transfer full) (element-type utf8): the lines since the last call, oldest first, for
 *   dfs_audit_line_render()
 */
GPtrArray *dfs_audit_reader_next (DfsAuditReader *self, GError **error);
