/* The one record that the state directory has for each sandbox. Processes share it, and losing it
 * never loses a sandbox's files. doc/formats.md has the format.
 *
 * A record is filed under the sandbox's name, and names the id that it is about. To store something
 * new, add a #DfsMember and its row in record.c, and use dfs_sandbox_load() and _store(). */
#pragma once

#include "provider/provider.h"

/* How far two accounts of one expiry may be apart. */
#define DFS_EXPIRY_SLACK_SECONDS 2

typedef enum
{
  DFS_MEMBER_ID,
  DFS_MEMBER_EARLIER_IDS, /* array: its ids before the last few restores */
  DFS_MEMBER_LAST_CHANGE, /* the result of the last operation, for other processes */
  DFS_MEMBER_TTL_END,     /* Unix seconds: the end of a TTL that a user set */
  DFS_MEMBER_ORIGIN,      /* the name of the snapshot that it came from */
  DFS_MEMBER_IDLE,        /* true while idlePause has it paused */
  DFS_MEMBER_RESTORING,   /* a snapshot's name, until the outcome of its restore is known */
  DFS_MEMBER_ATTACHED,    /* see pool/attachments.h */
  DFS_MEMBER_DETACHED_IDS,
  DFS_MEMBER_STAND_INS,     /* see pool/operations/stand-ins.h */
  DFS_MEMBER_DELETING,      /* true once we have begun to delete it */
  DFS_MEMBER_LOST,          /* an earlier holder of the name; see pool/roster/losses.h */
  DFS_MEMBER_REPORTED_STOP, /* Unix seconds: the last stop that a mount has reported */
  DFS_MEMBER_INHERITED,     /* see pool/operations/inheritance.h */
  DFS_MEMBER_REVERSES,      /* array of {port, local} */
  DFS_MEMBER_PROXY_PORT,    /* in the sandbox, for the proxy and the gateways */
  DFS_MEMBER_PULLED,        /* see cli/project/pulls.h */
  DFS_MEMBER_TRUST_GIT,
  DFS_MEMBER_GIT_SETTINGS,  /* see cache/git/approvals.h */
  DFS_MEMBER_NETWORK,       /* see pool/sandbox/own-network.h */
  DFS_MEMBER_ALLOWED_HOSTS, /* for this and the next three, see pool/sandbox/grants.h */
  DFS_MEMBER_DISALLOWED_HOSTS,
  DFS_MEMBER_GATEWAYS,
  DFS_MEMBER_PROXY_SEED,
  DFS_MEMBER_PROBE, /* see dfs_remote_recall_probe() */
} DfsMember;

/* A copy in memory, for one thread. */
typedef struct DfsSandboxRecord DfsSandboxRecord;

/* A missing, damaged or too new record reads as an empty one. */
DfsSandboxRecord *dfs_sandbox_record_read (DfsProvider *provider, const char *name);
/* Likewise, and keeps others from changing it until the result is freed. Send no request meanwhile.
 */
DfsSandboxRecord *dfs_sandbox_record_edit (DfsProvider *provider, const char *name);
/* Only after dfs_sandbox_record_edit(). An empty record is removed. */
gboolean dfs_sandbox_record_save (DfsSandboxRecord *self, GError **error);
void dfs_sandbox_record_free (DfsSandboxRecord *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSandboxRecord, dfs_sandbox_record_free)

/* Returns: (transfer full) (element-type DfsSandboxRecord): all of the pool's */
GPtrArray *dfs_sandbox_records_read (DfsProvider *provider);

const char *dfs_sandbox_record_get_name (DfsSandboxRecord *self);
/* Returns: (transfer none) (nullable): the member, unless it is missing or of the wrong type */
json_object *dfs_sandbox_record_get (DfsSandboxRecord *self, DfsMember member);
const char *dfs_sandbox_record_get_string (DfsSandboxRecord *self, DfsMember member);
/* Whether @member is an array that has @text. */
gboolean dfs_sandbox_record_lists (DfsSandboxRecord *self, DfsMember member, const char *text);
/* Takes @value. %NULL removes the member. */
void dfs_sandbox_record_set (DfsSandboxRecord *self, DfsMember member, json_object *value);
void dfs_sandbox_record_append (DfsSandboxRecord *self, DfsMember member, const char *text);

gboolean dfs_sandbox_record_is_about (DfsSandboxRecord *self, const char *id);
/* Gives the record to the sandbox @id, or to none. Another sandbox's members are dropped. */
void dfs_sandbox_record_assign (DfsSandboxRecord *self, const char *id);
/* Its sandbox has gone. Gives the record to none, and notes a loss unless we deleted it. */
void dfs_sandbox_record_end (DfsSandboxRecord *self);
/* Follows a restore to the new @id, with the members that a restore keeps. */
void dfs_sandbox_record_restore (DfsSandboxRecord *self, const char *id);
/* Copies the members that a fork keeps. */
void dfs_sandbox_record_fork (DfsSandboxRecord *self, DfsSandboxRecord *source);

/* Tells other processes that an operation has left the sandbox as @info says. */
void dfs_sandbox_record_note_change (DfsSandboxRecord *self, const DfsSandboxInfo *info);
/* Returns when that was, in Unix microseconds, or 0. It differs for each change. */
gint64 dfs_sandbox_record_get_change_time (DfsSandboxRecord *self);
/* Whether @info has the id, state and expiry of that change. */
gboolean dfs_sandbox_record_agrees (DfsSandboxRecord *self, const DfsSandboxInfo *info);

/* Shortcuts for the sandbox @id, which leave the record of another sandbox alone. */

/* Returns: (transfer full) (nullable) */
json_object *dfs_member_load (DfsProvider *provider, const char *name, const char *id,
                              DfsMember member);
/* Takes @value, which is nullable. */
gboolean dfs_member_store (DfsProvider *provider, const char *name, const char *id,
                           DfsMember member, json_object *value, GError **error);
/* Returns 0 if no user set a TTL. One that was set under another pool's name counts too. */
gint64 dfs_member_load_ttl_end (DfsProvider *provider, const char *name, const char *id);
/* Whether the end of @id is part of a restore, and so not the end of the sandbox. */
gboolean dfs_sandbox_record_is_replaced (DfsProvider *provider, const char *name, const char *id);
/* For a sandbox that is gone. It keeps the record if a restore may have made a successor. */
void dfs_sandbox_record_forget (DfsProvider *provider, const char *name, const char *id);
