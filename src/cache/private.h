/* What the files of src/cache/ share. Unless a comment says otherwise, the cache's lock guards
 * every field here and is held around every function; one that takes @cancellable may release it
 * meanwhile. */
#pragma once

#include <errno.h>

#include "base/wait.h"
#include "cache/cache.h"
#include "cache/journal.h"
#include "shell/listing.h"

/* One name of a node. It holds a reference. */
typedef struct
{
  DfsNode *dir;
  DfsNode *node;
  char name[];
} DfsName;

typedef struct
{
  GHashTable *names;   /* text to DfsName */
  GHashTable *vacated; /* nullable: a name that pending changes remove, to their count */
  guint changing;      /* pending changes to its entries */
  gboolean listed;     /* names was complete at `clock` */
  gint64 clock;        /* the sandbox's */
  gint64 asked_at;     /* ours, like the next */
  gint64 expires_at;
  guint64 epoch;
} DfsDir;

/* A change that has not landed. The nodes are referenced, and NULL after a replay. */
typedef struct
{
  DfsChange change;
  DfsNode *node;
  DfsNode *victim;  /* the node that a rename replaces */
  DfsNode *dirs[2]; /* those whose entries change: the path's, and the source's */
  gint64 made_at;
  guint64 written;  /* to the spool */
  guint64 held_seq; /* the journal's record of a bare truncation that is not queued yet */
  GError *doom;     /* why it must be set aside */
  gboolean rescued;
} DfsOp;

struct DfsNode
{
  gatomicrefcount refs;
  DfsCache *cache; /* referenced; constant, like the next */
  guint64 ino;

  /* What the mount shows. */
  guint32 mode;
  guint32 links;
  guint64 size;
  gint64 atime;
  gint64 mtime;
  gint64 ctime;
  char *target;
  guint64 twin; /* a symlink's: the ino of the node that it was hard-linked from, or its own */
  GSList *names;
  DfsDir *dir;

  /* What the sandbox has. After a change of ours, it is what that change should have made. */
  DfsAttrs base;
  gint64 ours_until; /* if not 0: a ctime up to this is our own doing */
  gint64 seen_at;    /* when base was last reported */
  guint64 content;   /* names its chunks */
  char *kept_as;     /* where it lives on after its last name has gone */

  /* What lies over that: the queued writes, and then those that are not queued yet. */
  GList *layers;
  DfsOp *dirty;
  guint pending; /* queued changes */
  guint64 last_seq;
  guint64 refused_seq;

  guint64 ahead; /* the chunks from this up to the next are to be read ahead */
  guint64 ahead_end;
  guint downloads; /* under way */
  guint opens;
  guint writers;
  guint mappable; /* opens through which mapped pages can be written */
  int refusal;    /* the errno that its open files give */
  guint unborn : 1;
  guint lost : 1; /* someone else removed it */
  guint racy : 1;
  guint mode_is_ours : 1;
  guint kernel_is_stale : 1;
  guint was_read : 1;
  guint was_fetched : 1; /* at this content */
  guint incompressible : 1;
};

struct DfsFile
{
  DfsNode *node;
  int flags;
  guint64 next_offset;
  guint64 streak; /* bytes read in sequence */
};

/* A batch whose outcome is not known yet. */
typedef struct
{
  DfsBatch *batch; /* NULL after a replay, until it is asked about */
  DfsProbe *probe;
  DfsTurn turn;
  guint64 last_seq;
  gboolean grouped;
} DfsFlight;

struct DfsCache
{
  /* Constant. */
  DfsRemote *remote;
  DfsGate *gate;
  DfsStats *stats;
  DfsCacheOptions options;
  const char *pool;
  const char *name;
  uid_t uid;
  gid_t gid;
  GCancellable *closing;
  atomic_uint node_count;

  GMutex lock;
  GCond changed;
  gboolean closed;
  DfsProbe *probe; /* NULL until the first listing */
  DfsNode *root;
  GHashTable *linked; /* the nodes with several links, by base.ino and base.dev */
  GHashTable *open;   /* the nodes that are */
  guint invalidating;
  guint64 epoch; /* a listing from another is stale */
  struct statvfs space;
  gint64 space_expires_at;

  /* Fetches and commits exclude each other, so a reply always shows what `base` describes. */
  guint fetching;
  guint fetchers_waiting;
  gboolean commit_wanted;
  gboolean listing;
  gsize listing_budget;
  guint entries_walked; /* since the last listing */
  guint64 last_missed_parent;
  GPtrArray *reads;  /* under way */
  guint read_misses; /* of small files, in quick succession */
  gint64 last_read_at;

  DfsJournal *journal;  /* NULL until it is needed */
  GQueue queue;         /* of DfsOp */
  GQueue moves;         /* those of them that change a node's path */
  GHashTable *dirty;    /* referenced nodes that have a dirty op */
  GHashTable *refusals; /* path to GError */
  guint64 queued_bytes;
  guint64 last_seq;
  guint64 taken_seq;    /* the sender may be reading the ops up to this */
  guint64 replayed_seq; /* those up to this are an earlier mount's */
  char *replayed_root;

  GThread *sender;
  GCond sender_wakeup;
  gint64 last_added_at;
  guint64 urgent_seq;
  gint64 retry_at;
  guint failures;
  GError *failure; /* the sender's latest */
  DfsFlight *flight;
  gint64 flight_at;
  guint64 flight_epoch;
  gboolean sessionless;  /* the sandbox has no room for a session */
  char *rescue_dir;      /* of a refusal that is not complete yet */
  DfsTurn turn;          /* the last that was taken */
  guint64 ungrouped_seq; /* up to this, each change gets its own step */
  guint64 single_seq;    /* and up to this, its own batch */
  guint fruitless;       /* batches in a row that settled nothing */
};

/* cache.c */
gboolean dfs_cache_check (DfsCache *self, GError **error);
gboolean dfs_cache_wait (DfsCache *self, GCancellable *cancellable, GError **error);
gint64 dfs_cache_timeout (DfsCache *self);
/* Has the kernel drop the node's data soon. */
void dfs_node_invalidate (DfsNode *self);
gint64 dfs_now (void);
/* Reports a failure, unless it is of a kind that the gate reports. */
void dfs_report_own (DfsCache *self, const GError *error);

/* tree.c */
DfsNode *dfs_node_new (DfsCache *cache, guint32 mode);
DfsNode *dfs_node_parent (DfsNode *self);
DfsNode *dfs_dir_find (DfsNode *dir, const char *name);
/* Returns: (transfer container): the directory's DfsNames, which stays valid as they change */
GPtrArray *dfs_dir_names (DfsNode *dir);
void dfs_dir_attach (DfsNode *dir, const char *name, DfsNode *node);
void dfs_dir_detach (DfsNode *dir, const char *name);
/* Detaches what someone else has removed, and all below it. */
void dfs_dir_lose (DfsNode *dir, const char *name);
void dfs_dir_unlist (DfsNode *dir, gboolean recursive);
/* Drops the nodes below @dir that nothing uses. */
void dfs_dir_prune (DfsNode *dir);
/* Returns %NULL for a node that has none. */
char *dfs_node_path (DfsNode *self);
char *dfs_dir_path (DfsNode *dir, const char *name);
/* Where the sandbox has it now, before the pending changes. */
char *dfs_node_remote_path (DfsNode *self);
gboolean dfs_node_is_busy (DfsNode *self);
void dfs_node_drop_content (DfsNode *self);
void dfs_node_fill_stat (DfsNode *self, struct stat *out_stat);
GHashTable *dfs_linked_nodes_new (void);
void dfs_node_set_base (DfsNode *self, const DfsAttrs *attrs);

/* attrs.c */
gboolean dfs_node_permits (DfsNode *self, int mask, GError **error);
/* Whether the sandbox would refuse a write that dfs_node_permits() or an open file allows. */
gboolean dfs_node_is_locked (DfsNode *self);

/* symlink.c */
char *dfs_node_show_target (DfsNode *self);
const char *dfs_symlink_strip (const char *shown);

/* merge.c */
typedef struct
{
  gint64 asked_at;
  guint64 epoch;
  gboolean whole_trees; /* or else only changes */
} DfsAsked;

void dfs_merge_listing (DfsCache *self, DfsListing *listing, GPtrArray *dirs, GPtrArray *paths,
                        DfsAsked asked);
/* Returns %FALSE if @attrs are older than what is known already. */
gboolean dfs_merge_attrs (DfsNode *self, const DfsAttrs *attrs, gint64 asked_at);
gboolean dfs_node_matches (DfsNode *self, const DfsAttrs *attrs);

/* fetch.c */
/* Returns a probe, and holds commits back until dfs_fetch_end(). */
DfsProbe *dfs_fetch_begin (DfsCache *self, GCancellable *cancellable, GError **error);
void dfs_fetch_end (DfsCache *self);
/* Makes the directory's entries complete and fresh. */
gboolean dfs_dir_refresh (DfsNode *dir, GCancellable *cancellable, GError **error);
/* Makes the node's attributes fresh. */
gboolean dfs_node_refresh (DfsNode *self, GCancellable *cancellable, GError **error);

/* download.c */
gboolean dfs_download_is_under_way (DfsNode *node, guint64 chunk);
gboolean dfs_download (DfsFile *file, guint64 first_chunk, guint64 last_chunk,
                       GCancellable *cancellable, GError **error);
void dfs_download_ahead (DfsFile *file);

/* neighbours.c */
/* Returns: (transfer container): small files that a reader of @node is likely to want next */
GPtrArray *dfs_find_neighbours (DfsNode *node, gboolean far, gsize budget);

/* read.c */
/* Brings the chunks up to date with a write that has landed. */
void dfs_node_absorb (DfsNode *self, const DfsChange *change);

/* write.c */
gboolean dfs_node_truncate (DfsNode *self, guint64 size, GError **error);
/* Queues the dirty op, if there is one and the node has a path. */
gboolean dfs_node_commit (DfsNode *self, GError **error);
gboolean dfs_node_is_rewrite (DfsNode *self);
/* Whether the dirty op makes a new file, with the node's mode, and renames it into place. */
gboolean dfs_node_is_staged (DfsNode *self);
gboolean dfs_node_is_bare_truncation (DfsNode *self);
/* Journals a bare truncation without queuing it. */
gboolean dfs_node_hold (DfsNode *self, GError **error);
void dfs_node_drop_dirty (DfsNode *self);
/* For a node that is losing its last name. */
void dfs_node_orphan_dirty (DfsNode *self);
/* Commits what has been dirty for long. Returns when to call it again. */
gint64 dfs_commit_overdue (DfsCache *self);
gboolean dfs_commit_below (DfsCache *self, DfsNode *dir, GError **error);

/* names.c */
DfsNode *dfs_dir_add_file (DfsNode *dir, const char *name, mode_t mode, gboolean exclusive,
                           GError **error);

/* file.c */
void dfs_node_release_kept (DfsNode *self);

/* queue.c */
DfsOp *dfs_op_new (DfsChangeKind kind, DfsNode *node, char *path);
void dfs_op_free (DfsOp *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsOp, dfs_op_free)
gboolean dfs_queue_open_journal (DfsCache *self, GError **error);
gboolean dfs_queue_wait_for_room (DfsCache *self, GCancellable *cancellable, GError **error);
/* The same, before a change that dfs_queue_confirm() will wait for. */
gboolean dfs_queue_admit (DfsCache *self, GCancellable *cancellable, GError **error);
/* Journals the op. On success it takes it. */
gboolean dfs_queue_add (DfsCache *self, DfsOp **inout_op, GError **error);
/* Takes @op out, as landed at the sandbox's @clock or else as refused. The caller frees it. */
void dfs_queue_remove (DfsCache *self, DfsOp *op, gboolean landed, gint64 clock);
gboolean dfs_queue_holds (DfsCache *self, guint64 seq);
/* Hurries the sender and waits for its next news. Fails if that is a failure. */
gboolean dfs_queue_wait (DfsCache *self, GCancellable *cancellable, GError **error);
gboolean dfs_queue_wait_for (DfsCache *self, guint64 seq, GCancellable *cancellable,
                             GError **error);
/* With `sync`, waits for the change that was just added to @node, and fails as that does. */
gboolean dfs_queue_confirm (DfsNode *node, const char *path, GCancellable *cancellable,
                            GError **error);

/* sender.c */
void dfs_sender_wake (DfsCache *self);
void dfs_flight_free (DfsFlight *self);

/* settle.c */
gboolean dfs_settle_flight (DfsCache *self, const DfsBatchResult *result, GError **error);
void dfs_settle_no_room (DfsCache *self, guint64 last_seq, int number);
/* @cause: (nullable): in place of the errno's own words */
void dfs_op_doom (DfsOp *self, int number, const char *cause);

/* refuse.c */
/* Sets the first op aside, with those that depend on it. Releases the lock meanwhile. */
gboolean dfs_refuse_first (DfsCache *self, GError **error);
/* Fails if a change at or below @path stands refused. */
gboolean dfs_refusals_check (DfsCache *self, const char *path, GError **error);
/* Takes effect in the journal with its next commit. */
void dfs_refusals_forget (DfsCache *self, const char *path);
