/* One sandbox's nodes, with their names and attributes. Nothing here uses the network.
 *
 * The tree has the cache's one lock. Unless a comment says otherwise, it guards every field in
 * src/cache/ and is held around every function. One that takes @cancellable may release it
 * meanwhile. */
#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "base/wait.h"
#include "cache/git/git-dirs.h"
#include "cache/tree/ref.h"
#include "cache/tree/sandbox-clock.h"
#include "shell/record.h"
#include "shell/write/change.h"

typedef struct DfsPending DfsPending;
typedef struct DfsReaders DfsReaders;

typedef struct
{
  const char *pool; /* these two name the sandbox in messages */
  const char *name;
  gboolean raw_symlinks;
  gboolean trusts_git;
  const DfsKernelHooks *kernel; /* nullable */
  gpointer kernel_data;
  gpointer owner; /* freed with the tree, which its nodes keep alive */
  GDestroyNotify free_owner;
} DfsTreeOptions;

/* Kept by leases.c. */
typedef struct
{
  GHashTable *nodes; /* that may have one; each has a name */
  GQueue ended;      /* names that the kernel is yet to be told of */
  guint unexpired;   /* those, and the ones that it is being told of */
  gboolean thread_runs;
  guint bars;
} DfsLeases;

typedef struct
{
  /* These need no lock. */
  DfsTreeOptions options;
  uid_t uid;
  gid_t gid;
  GCancellable *closing;
  atomic_uint node_count;

  GMutex lock;
  GCond changed; /* anything that a caller may be waiting for */
  gboolean closed;
  DfsProbe *probe; /* NULL until the first listing */
  DfsNode *root;
  GHashTable *linked; /* the nodes with several links, by base.ino and base.dev */
  GHashTable *open;   /* the nodes that have open files */
  guint invalidating; /* calls of options.kernel under way that may block */
  guint notices;      /* rises whenever the kernel is told to drop a node's attributes or data */
  guint64 epoch;      /* rises when all listings go stale at once */
  DfsSandboxClock clock;
  guint64 last_name_id;
  DfsLeases leases;
  DfsGitDirs *git_dirs; /* NULL if the pool trusts git */
  GHashTable *watched;  /* the nodes that programs watch, referenced */
  GArray *events;       /* nullable: see events.h */
  gint64 expired_at;    /* when the epoch last rose */
} DfsTree;

/* One name of a node. It holds a reference. */
typedef struct
{
  DfsNode *dir;
  DfsNode *node;
  guint64 id; /* a rename keeps it */
  char name[];
} DfsName;

typedef struct
{
  GHashTable *names;   /* text to DfsName */
  GHashTable *vacated; /* nullable: a name that pending changes remove, to their count */
  guint changing;      /* pending changes to its entries */
  guint opens;
  gboolean listed; /* names was complete at `clock` */
  gint64 clock;    /* the sandbox's */
  gint64 asked_at; /* monotonic, like the next */
  gint64 expires_at;
  guint64 epoch;

  /* Kept by events.c. */
  gint64 is_new_until; /* a watch that comes before this is told of all that is in it */
  enum
  {
    DFS_NEWS_IF_KNOWN, /* what differs from an earlier listing */
    DFS_NEWS_NONE,     /* these two hold for the next listing only */
    DFS_NEWS_ALL,
  } news;
} DfsDir;

/* There may be a million, so the order of the members leaves no padding. */
struct DfsNode
{
  DfsTree *tree; /* referenced; constant, like the next */
  guint64 ino;

  /* What the mount shows. */
  guint32 mode;
  guint32 links;
  guint64 size;
  gint64 atime;
  gint64 mtime;
  gint64 ctime;
  char *target;
  guint64 holes;  /* at least so much of the size takes no room */
  guint64 number; /* as st_ino */
  GSList *names;  /* changes go through the first */
  DfsDir *dir;

  /* What the sandbox has. After a change of ours, it is what that change should have made. */
  DfsAttrs base;     /* its mtime is DFS_ANY_TIME if the sandbox chose that */
  gint64 ours_until; /* if not 0: a ctime up to this is our own doing */
  gint64 seen_at;    /* when base was last reported */
  guint64 content;   /* names its chunks */
  gint64 written_at; /* when a change of ours last found the file, by the sandbox's clock */
  char *kept_as;     /* where it lives on after its last name has gone */

  /* Kept by writeback/: what lies over the base. */
  GList *layers;     /* the queued writes, newest first */
  DfsPending *dirty; /* the writes that are not queued yet */
  guint64 last_seq;
  guint64 refused_seq;
  guint pending; /* how many changes are queued */
  int refusal;   /* the errno that its open files give */

  /* Kept by leases.c. */
  gint64 leased_until;
  guint expiring; /* names of its that the kernel is about to be told to look up again */

  /* Kept by fetch/. */
  guint downloads; /* under way */
  guint pass;      /* over the tree, in which it was last read */
  guint64 ahead;   /* the chunks from this up to the next are to be read ahead */
  guint64 ahead_end;

  /* Kept for its open files. DfsAssumed has the meaning of the times. */
  gint64 opened_at;
  gint64 born_by;
  char *lost_at;       /* nullable: its last path, if it was lost while it could be mapped */
  DfsReaders *readers; /* nullable: see readers.h */
  guint getattrs;      /* calls under way whose replies will tell the kernel its size */
  guint stale_pages;   /* calls under way that have the kernel drop pages of another version */
  guint opens;
  guint writers;
  guint mappable; /* opens through which mapped pages can be written */

  /* The kernel cuts what it reads at the size that it knows, and pads it to that with zeros. */
  guint kernel_size_is_stale : 1; /* someone else changed the size, and the kernel may have the old
                                     one */
  guint reads_unsafe : 1;         /* and that would give a reader wrong bytes, not just a prefix */
  guint awaits_open_retry : 1;    /* an open has settled the version, and will come again after a
                                     lookup */

  guint unborn : 1;        /* we made it, and that has not landed */
  guint lost : 1;          /* someone else removed it */
  guint lost_git_name : 1; /* or one of its names, which the guard would have acted on */
  guint racy : 1;          /* its data may have changed with no change of its attributes */
  guint torn : 1;          /* its data changed while it was being fetched */
  guint mode_is_ours : 1;  /* it was set through this mount */
  guint kernel_is_stale : 1;
  guint owns_number : 1;
  guint was_read : 1;
  guint was_guessed : 1;  /* it was fetched ahead of a walk, and has not been read since */
  guint was_fetched : 1;  /* at this content */
  guint guess_failed : 1; /* likewise */
  guint incompressible : 1;

  gatomicrefcount refs;
};

/* The whole tree. */

/* It has no root yet. These three need no lock. */
DfsTree *dfs_tree_new (const DfsTreeOptions *options);
DfsTree *dfs_tree_ref (DfsTree *self);
void dfs_tree_unref (DfsTree *self);
/* Sets the error of a tree that is closed, and returns %FALSE. */
gboolean dfs_tree_fail_gone (DfsTree *self, GError **error);
/* Waits for `changed`. Fails once the tree is closed. */
gboolean dfs_tree_wait (DfsTree *self, GCancellable *cancellable, GError **error);
/* Reports a failure, unless it is of a kind that the gate reports. */
void dfs_tree_report (DfsTree *self, const GError *error);

/* The kernel's copy of file data. */

/* Has the kernel drop the node's data soon. */
void dfs_node_invalidate (DfsNode *self);
/* The same, after someone else has changed that data. */
void dfs_node_invalidate_outdated (DfsNode *self);
/* For a reply that carries the node's size. The kernel ignores that if a notice has overtaken it.
 * @notices: the tree's count when the call came */
void dfs_node_note_size_sent (DfsNode *self, guint notices);
/* Call it without the lock. Returns when the kernel has sent dirty pages and dropped the rest. */
void dfs_tree_invalidate_open (DfsTree *self, gboolean only_mappable);

/* Nodes. */

DfsNode *dfs_node_new (DfsTree *tree, guint32 mode);
/* For a new node: shows the number that the sandbox's inode @ino has in every mount, if it is free.
 */
void dfs_node_take_number (DfsNode *self, guint64 ino);
/* For the names of one symlink, which each have a node. */
void dfs_node_share_number (DfsNode *self, const DfsNode *other);
/* For a write or a truncation. @written: how many bytes it gave */
void dfs_node_set_size (DfsNode *self, guint64 size, guint64 written);
DfsNode *dfs_node_parent (DfsNode *self);
/* Whether it has changes that have not landed. */
gboolean dfs_node_is_busy (DfsNode *self);
/* Whether its open files depend on this very file, so that no other may take its place. */
gboolean dfs_node_is_pinned (DfsNode *self);
/* Sets its ctime to the present, and with @data its mtime too. */
void dfs_node_touch (DfsNode *self, gboolean data);
/* Whether the sandbox will give its writes the very times that the mount shows. */
gboolean dfs_node_takes_exact_times (DfsNode *self);
/* Makes the next use list its directories, and take what they say for news. */
void dfs_node_distrust (DfsNode *self);
void dfs_node_drop_content (DfsNode *self);
void dfs_node_set_base (DfsNode *self, const DfsAttrs *attrs);
/* Takes it out of the tree's table of nodes with several links. */
void dfs_node_forget_identity (DfsNode *self);
gboolean dfs_node_permits (DfsNode *self, int mask, GError **error);
/* Whether the sandbox would refuse a write that dfs_node_permits() or an open file allows. */
gboolean dfs_node_is_locked (DfsNode *self);
/* A symlink's target, as the host may see it. */
char *dfs_node_show_target (DfsNode *self);
void dfs_node_fill_stat (DfsNode *self, struct stat *out_stat);

/* Names and paths. */

DfsNode *dfs_dir_find (DfsNode *dir, const char *name);
/* Returns: (transfer container): the directory's DfsNames, which stays valid as they change */
GPtrArray *dfs_dir_names (DfsNode *dir);
/* Likewise, by inode number. That is readdir's order, and the one that cp sorts by. */
GPtrArray *dfs_dir_names_in_order (DfsNode *dir);
void dfs_dir_attach (DfsNode *dir, const char *name, DfsNode *node);
void dfs_dir_detach (DfsNode *dir, const char *name);
void dfs_dir_move (DfsNode *dir, const char *name, DfsNode *new_dir, const char *new_name);
/* The kernel names a file to us only when it looks it up, so that is the name which the next call
 * goes through. Returns: (nullable) (transfer none) */
DfsNode *dfs_dir_use (DfsNode *dir, const char *name);
/* Returns the id of the name that was last used, or 0. */
guint64 dfs_node_get_name_id (DfsNode *self);
/* Returns %FALSE if it has that name no more. */
gboolean dfs_node_use_name (DfsNode *self, guint64 id);
/* Whether a pending change removes one of its names. */
gboolean dfs_dir_is_losing_names (DfsNode *dir);
/* Detaches what someone else has removed, and all below it. */
void dfs_dir_lose (DfsNode *dir, const char *name);
void dfs_dir_lose_all (DfsNode *dir);
/* Makes the next use list it in full. */
void dfs_dir_unlist (DfsNode *dir, gboolean recursive);
/* For a node and all below it, which are the same files but may have been copied to new inodes. */
void dfs_node_forget_inodes (DfsNode *self);
/* Drops the nodes below @dir that nothing uses. */
void dfs_dir_prune (DfsNode *dir);
/* These return %NULL for a node that has no path. */
char *dfs_node_path (DfsNode *self);
char *dfs_dir_path (DfsNode *dir, const char *name);
