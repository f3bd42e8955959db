/* Sandboxes or snapshots kept on this machine: a folder for each, named by its id, with a
 * record.json. Any number of threads and processes may share a store. */
#pragma once

#include "base/config/files.h"
#include "provider/provider.h"

typedef struct
{
  const char *noun; /* "sandbox" or "snapshot" */
  char *folder;
  char *limbo; /* entries that are being made or removed */
} DfsStore;

typedef struct
{
  DfsSandboxInfo info;
  char *folder;
  char *source;      /* nullable: the sandbox that a snapshot was taken of */
  char *working_dir; /* nullable: a folder of the user's, in place of the sandbox's own */
  gboolean is_newer; /* a later release wrote it, so leave it alone */
  DfsFd draft;       /* locks a folder in limbo; -1 once it is published */
} DfsRecord;

/* Also removes the folder of a draft. */
void dfs_record_free (DfsRecord *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRecord, dfs_record_free)

/* Returns: (transfer full): the path of @name in the record's folder */
char *dfs_record_path (const DfsRecord *self, const char *name);
/* The random part of its id. */
const char *dfs_record_serial (const DfsRecord *self);
gboolean dfs_record_save (const DfsRecord *self, GError **error);
/* Whether it has not been removed since it was read. */
gboolean dfs_record_is_in_place (const DfsRecord *self);
/* Fails as a command would, unless it is running. */
gboolean dfs_record_check_running (const DfsRecord *self, GError **error);

/* Returns: (transfer full): a running entry with an empty folder, which no one else sees yet */
DfsRecord *dfs_store_draft (DfsStore *self, const char *name, guint ttl, GCancellable *cancellable,
                            GError **error);
/* Claims the draft's name and moves its folder into place. */
gboolean dfs_store_publish (DfsStore *self, DfsRecord *draft, GCancellable *cancellable,
                            GError **error);

/* Returns: (transfer full) (element-type DfsRecord): one that cannot be read is in error */
GPtrArray *dfs_store_list (DfsStore *self, GError **error);
/* Fails for one that is gone or newer. */
DfsRecord *dfs_store_get (DfsStore *self, const char *id, GError **error);
/* Likewise, and holds its lock in @out_lock, for a change. */
DfsRecord *dfs_store_lock (DfsStore *self, const char *id, DfsFd *out_lock,
                           GCancellable *cancellable, GError **error);

/* Ends what runs in an entry that has just left the list, before its folder goes. */
typedef void (*DfsEndFunc) (const DfsRecord *record, gpointer data);

/* One that is already gone is a success. @end is nullable. */
gboolean dfs_store_remove (DfsStore *self, const char *id, DfsEndFunc end, gpointer data,
                           GCancellable *cancellable, GError **error);
