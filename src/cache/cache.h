/* One sandbox's files as a tree of nodes: cached, written back in order, and journaled.
 *
 * Everything is thread-safe. A function that takes @cancellable may need the network. Given
 * %DFS_NO_WAIT it fails instead, having changed nothing. */
#pragma once

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cache/journal/leftover.h"
#include "cache/tree/ref.h"
#include "shell/remote.h"

typedef struct DfsCache DfsCache;
typedef struct DfsFile DfsFile;

typedef struct
{
  const char *state_dir;
  gint64 timeout; /* cache_timeout, in microseconds */
  gboolean sync;
  gboolean raw_symlinks;
  const char *mountpoint; /* nullable */
  /* Nullable. If @target is the host's path for a file of that sandbox, it returns the part after
   * files/. */
  const char *(*find_own_path) (const char *target, const char *pool, const char *sandbox);
  const DfsKernelHooks *kernel;
  gpointer data;
} DfsCacheOptions;

/* The memory for file data, which all caches share. */
void dfs_cache_set_size (gsize bytes);
/* Turns the pages that were changed through shared mappings into pending changes, in all caches.
 * It blocks, and the kernel's writes must be served meanwhile. */
void dfs_cache_collect_mapped_pages (void);

/* Never waits. Starts sending what an earlier mount left in the journal for the gate's id. */
DfsCache *dfs_cache_new (DfsRemote *remote, const DfsCacheOptions *options);
DfsCache *dfs_cache_ref (DfsCache *self);
void dfs_cache_unref (DfsCache *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCache, dfs_cache_unref)

typedef enum
{
  DFS_CLOSE_KEEP,    /* unmount: what is pending stays in the journal */
  DFS_CLOSE_DISCARD, /* the user deleted the sandbox, with its pending changes */
  DFS_CLOSE_RESCUE,  /* the sandbox vanished: what is pending is kept as files, and reported */
} DfsCloseMode;

/* Required before the last unref; a second call does nothing. Cancels requests and waits for the
 * cache's own thread, so do not call it from a gate's callback. Nodes then give ESTALE.
 * Returns whether %DFS_CLOSE_KEEP left pending changes in the journal. */
gboolean dfs_cache_close (DfsCache *self, DfsCloseMode mode);

/* The barrier: waits for all earlier changes. Fails if they cannot land, or while any is refused.
 */
gboolean dfs_cache_sync (DfsCache *self, GCancellable *cancellable, GError **error);
/* Makes the next use ask what changed. Call it after an exec or a resume. Sends no request. */
void dfs_cache_expire (DfsCache *self);
/* Returns once the kernel keeps no name and no attribute. Neither it nor dfs_cache_expire() is for
 * a call on a file. */
void dfs_cache_end_leases (DfsCache *self);
/* Call it with %TRUE before a job and %FALSE after. A lease from meanwhile could reach the kernel
 * after the notice that ends it. */
void dfs_cache_bar_leases (DfsCache *self, gboolean bar);
/* Call it before a resume, which may give the same files other inodes. */
void dfs_cache_forget_inodes (DfsCache *self);
/* Forgets all listings and data. */
void dfs_cache_refresh (DfsCache *self);
/* For a restore: new changes wait meanwhile, and then go to the sandbox that the gate names. */
void dfs_cache_hold_changes (DfsCache *self, gboolean hold);
void dfs_cache_follow_id (DfsCache *self);
/* Gives up on refused changes, so that barriers pass again. */
void dfs_cache_discard (DfsCache *self);

typedef struct
{
  guint64 pending_bytes;
  guint pending_changes; /* counts each open file with unsent writes too */
  guint refused_changes;
  gint64 timeout; /* cache_timeout as it is now, stretched if quota is short */
  guint open_files;
} DfsCacheStatus;

DfsCacheStatus dfs_cache_get_status (DfsCache *self);

/* Nodes. */

DfsNode *dfs_cache_ref_root (DfsCache *self);

typedef struct
{
  char *name;
  guint64 ino;
  mode_t type;
} DfsDirEntry;

typedef struct
{
  const mode_t *mode; /* each is NULL to leave it alone */
  const off_t *size;
  const struct timespec *atime; /* UTIME_NOW works */
  const struct timespec *mtime;
} DfsAttrChange;

/* Never waits: the attributes as last known. Inode numbers start at 2^32. */
void dfs_node_peek (DfsNode *self, struct stat *out_stat);
gboolean dfs_node_getattr (DfsNode *self, struct stat *out_stat, GCancellable *cancellable,
                           GError **error);
/* Never waits. Returns how long the kernel may keep the attributes; unless that is 0, it sets them.
 */
gint64 dfs_node_lease (DfsNode *self, struct stat *out_stat);
/* @file: (nullable): the descriptor of an ftruncate */
gboolean dfs_node_setattr (DfsNode *self, DfsFile *file, const DfsAttrChange *change,
                           struct stat *out_stat, GCancellable *cancellable, GError **error);

/* What came before a call, on the same thread. */
typedef enum
{
  DFS_CALL_IS_RETRY = 1 << 0, /* ESTALE, at which the kernel looks up and tries once more */
  DFS_CALL_THROUGH_HOOK_LINK = 1 << 1, /* a readlink that set out_is_hook */
  DFS_CALL_THROUGH_LINK = 1 << 2,      /* any readlink */
  DFS_CALL_AFTER_UNREAD = 1 << 3,      /* a file that was not cached was opened and closed unread */
  DFS_CALL_AFTER_TWO_UNREAD = 1 << 4,  /* and so was the one before it */
} DfsCallFlags;

/* The cache checks permissions itself, as the sandbox would: do not use default_permissions. */
gboolean dfs_node_access (DfsNode *self, int mask, DfsCallFlags call, GCancellable *cancellable,
                          GError **error);
/* Applies the rule that keeps links inside files/.
 * @out_is_hook: (optional): whether what it leads to must not be executed through it */
char *dfs_node_readlink (DfsNode *self, gboolean *out_is_hook, GError **error);
gboolean dfs_node_statfs (DfsNode *self, struct statvfs *out_stat, GCancellable *cancellable,
                          GError **error);
/* For files and directories. */
gboolean dfs_node_fsync (DfsNode *self, GCancellable *cancellable, GError **error);

/* While a directory is open, no other takes its place. These give and take a reference. */
DfsNode *dfs_node_open_dir (DfsNode *self);
void dfs_node_close_dir (DfsNode *dir);
/* Returns: (transfer full) (element-type DfsDirEntry): the entries, with "." and ".." */
GArray *dfs_node_list (DfsNode *dir, GCancellable *cancellable, GError **error);

/* These return a new reference. */
DfsNode *dfs_node_lookup (DfsNode *dir, const char *name, struct stat *out_stat,
                          GCancellable *cancellable, GError **error);
/* A lookup that never waits. Returns %NULL unless the kernel may keep the answer for @out_lease. */
DfsNode *dfs_dir_lease_entry (DfsNode *dir, const char *name, struct stat *out_stat,
                              gint64 *out_lease);
/* Makes a directory, a FIFO, an empty file or, with @target, a symlink. @mode holds the type. */
DfsNode *dfs_node_make (DfsNode *dir, const char *name, mode_t mode, const char *target,
                        struct stat *out_stat, GCancellable *cancellable, GError **error);
DfsNode *dfs_node_link (DfsNode *self, DfsNode *dir, const char *name, struct stat *out_stat,
                        GCancellable *cancellable, GError **error);

gboolean dfs_node_remove (DfsNode *dir, const char *name, gboolean is_dir,
                          GCancellable *cancellable, GError **error);
/* Takes RENAME_NOREPLACE. Gives EXDEV between sandboxes, as dfs_node_link() does. */
gboolean dfs_node_rename (DfsNode *dir, const char *name, DfsNode *new_dir, const char *new_name,
                          guint flags, GCancellable *cancellable, GError **error);

/* Open files. @flags are those of open(2), O_TRUNC included. */

typedef enum
{
  DFS_PAGES_DROP,   /* the kernel must drop what it cached at the last open */
  DFS_PAGES_KEEP,   /* that still holds */
  DFS_PAGES_BYPASS, /* each read must come to us */
} DfsPages;

DfsFile *dfs_node_open (DfsNode *self, int flags, DfsCallFlags call, DfsPages *out_pages,
                        GCancellable *cancellable, GError **error);
DfsFile *dfs_node_create (DfsNode *dir, const char *name, mode_t mode, int flags,
                          struct stat *out_stat, GCancellable *cancellable, GError **error);
/* Makes the git settings that @writer writes to it count as the user's own. Call it after an open,
 * unless that came through a symlink, by which the sandbox could have chosen the file. */
void dfs_file_watch_settings (DfsFile *self, pid_t writer);
/* Whether it was opened for reading, and the kernel can have none of its data to serve by itself.
 */
gboolean dfs_file_was_opened_cold (DfsFile *self);
/* Returns: (transfer none) */
DfsNode *dfs_file_get_node (DfsFile *self);
/* Short only at the end of the file. */
GBytes *dfs_file_read (DfsFile *self, off_t offset, gsize size, GCancellable *cancellable,
                       GError **error);

typedef enum
{
  DFS_WRITE_AT_OFFSET,
  DFS_WRITE_AT_END, /* O_APPEND is set now, so the offset is only the kernel's guess */
  DFS_WRITE_MAPPED_PAGE,
} DfsWriteKind;

gboolean dfs_file_write (DfsFile *self, off_t offset, const void *data, gsize size,
                         DfsWriteKind kind, GCancellable *cancellable, GError **error);
/* Makes the file at least @size bytes long. It reserves no room. */
gboolean dfs_file_extend (DfsFile *self, guint64 size, GCancellable *cancellable, GError **error);
/* As copy_file_range(2), within the sandbox. EOPNOTSUPP says to read and write instead. */
gboolean dfs_file_copy (DfsFile *self, guint64 offset, DfsFile *target, guint64 target_offset,
                        gsize *inout_size, GCancellable *cancellable, GError **error);
/* As lseek(2) with SEEK_HOLE if @hole, and otherwise SEEK_DATA. */
gboolean dfs_file_seek (DfsFile *self, gboolean hole, guint64 *inout_offset,
                        GCancellable *cancellable, GError **error);
/* Whether it is being rewritten, so that only the close of its last copy should flush it. */
gboolean dfs_file_awaits_last_close (DfsFile *self);
/* At each close(2). */
gboolean dfs_file_flush (DfsFile *self, GCancellable *cancellable, GError **error);
/* At the last one. Never waits. */
void dfs_file_release (DfsFile *self);
