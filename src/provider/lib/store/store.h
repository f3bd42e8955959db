/* Sandboxes or snapshots kept on this machine: a folder NAME-SERIAL for each, with a record.json.
 * The id is the folder's name, followed by .GENERATION once a restore has replaced its contents.
 * Any number of threads and processes may share a store. */
#pragma once

#include "base/config/files.h"
#include "provider/provider.h"

typedef struct DfsStore DfsStore;

typedef struct
{
  DfsSandboxInfo info;
  DfsStore *store;
  char *folder;
  char *source;          /* nullable: the sandbox that a snapshot was taken of */
  char *working_dir;     /* nullable: a folder of the user's, in place of the sandbox's own */
  gboolean is_newer;     /* a later release wrote it, so leave it alone */
  gboolean is_restoring; /* a restore is committed, but its files are not all in place */
  DfsFd staging_lock;    /* held while its folder is in staging; otherwise -1 */
} DfsRecord;

/* Ends the processes of an entry whose files are about to be removed or replaced. */
typedef void (*DfsStopFunc) (const DfsRecord *record, gpointer data);

struct DfsStore
{
  const char *noun; /* "sandbox" or "snapshot" */
  char *folder;
  char *staging;    /* holds the entries that are being made or removed */
  DfsStopFunc stop; /* nullable; set it after init */
  gpointer stop_data;
};

/* These touch no file. */
void dfs_store_init_sandboxes (DfsStore *self, const DfsProvider *provider);
void dfs_store_init_snapshots (DfsStore *self, const DfsProvider *provider);
void dfs_store_clear (DfsStore *self);

/* Also removes the folder of a draft. */
void dfs_record_free (DfsRecord *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRecord, dfs_record_free)

/* Returns: (transfer full): the path of @name in the record's folder */
char *dfs_record_path (const DfsRecord *self, const char *name);
/* The random part of its folder's name. */
const char *dfs_record_serial (const DfsRecord *self);
gboolean dfs_record_save (const DfsRecord *self, GError **error);
/* Fails as a command would, unless it is running. */
gboolean dfs_record_check_running (const DfsRecord *self, GError **error);

/* Returns: (transfer full): a running entry with an empty folder, which no one else sees yet */
DfsRecord *dfs_store_draft (DfsStore *self, const char *name, guint ttl, GCancellable *cancellable,
                            GError **error);
/* Claims the draft's name and moves its folder into place. */
gboolean dfs_store_publish (DfsStore *self, DfsRecord *draft, GCancellable *cancellable,
                            GError **error);

/* Like dfs_store_draft(), for the entry that is to replace @old. */
DfsRecord *dfs_store_draft_replacement (const DfsRecord *old, guint ttl, GCancellable *cancellable,
                                        GError **error);
/* Gives @old the draft's id and record, ends its processes, and moves each file of the draft over
 * the one of the same name, so that their paths stay the same. One rename commits all of that:
 * after a crash, whoever next reads the entry does the rest. */
gboolean dfs_store_replace (const DfsRecord *old, DfsRecord *draft, GCancellable *cancellable,
                            GError **error);

/* Returns: (transfer full) (element-type DfsRecord): one that cannot be read is in error */
GPtrArray *dfs_store_list (DfsStore *self, GError **error);
/* Fails for one that is gone, replaced or newer. */
DfsRecord *dfs_store_get (DfsStore *self, const char *id, GError **error);
/* Likewise, and holds its lock in @out_lock, for a change. */
DfsRecord *dfs_store_lock (DfsStore *self, const char *id, DfsFd *out_lock,
                           GCancellable *cancellable, GError **error);

/* One that is already gone is a success. */
gboolean dfs_store_remove (DfsStore *self, const char *id, GCancellable *cancellable,
                           GError **error);
