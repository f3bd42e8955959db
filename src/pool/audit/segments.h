/* The audit log's files. A share is a series of numbered segments, and only the newest are kept.
 * Nothing is renamed and no lock is taken, so a stopped process holds up no other. */
#pragma once

#include "base/config/files.h"
#include "pool/audit/log.h"

enum
{
  DFS_AUDIT_SEGMENT_BYTES = 4 << 20,
};

/* Returns: (transfer full) (element-type filename): the paths that exist, oldest first */
GPtrArray *dfs_audit_list_segments (const char *state_dir, DfsAuditShare share, GError **error);

/* Opens the newest segment for appending. If it has no room for @size more bytes, this begins
 * another and removes the oldest. Returns -1 on failure. */
DfsFd dfs_audit_open_segment (const char *state_dir, DfsAuditShare share, gsize size,
                              GError **error);
