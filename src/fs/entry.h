/* An entry of the tree above files/, and the columns of the table of their kinds in layout.c. */
#pragma once

#include "fs/request.h"
#include "pool/started-jobs.h"

typedef struct DfsKind DfsKind;

typedef struct
{
  const DfsKind *kind;
  char *name;
  char *pool;          /* nullable; by name, since a reload may replace the object */
  DfsSandbox *sandbox; /* nullable */
  DfsNode *root;       /* only for files/ */
  DfsStarted *job;     /* for a job and its files: as it was at the lookup */
  time_t created;      /* 0 if unknown */
  guint64 ino;         /* the st_ino, which stays the same however often it is looked up */
  guint64 parent_ino;

  /* The text whose length stat reported last. Only views.c uses it, under its own lock. */
  struct
  {
    GBytes *text;
    gint64 time; /* monotonic */
    gboolean was_read;
    gboolean is_open;
  } measured;

  /* The range of a job's output that this file shows. Only jobs.c uses it, under its own lock. */
  guint64 skipped;
  guint64 known_end;
} DfsTreeEntry;

/* These follow the rules of #DfsHandler for @cancellable, but do not reply. */
typedef gboolean (*DfsEntryFunc) (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                                  GError **error);
/* Returns: (transfer full): the file's whole text */
typedef char *(*DfsTextFunc) (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                              GError **error);

/* Every function is optional, but a file needs open. */
struct DfsKind
{
  const DfsKind *parent;
  const char *name; /* %NULL if users choose the name; at most one such kind in a directory */
  mode_t mode;      /* the type and the permissions */

  gboolean kernel_keeps_name; /* for a second, without asking again */
  gboolean kernel_keeps_attr;
  gboolean private_inode;      /* each lookup gets an inode of its own */
  gboolean ignores_truncation; /* where others refuse it */

  gboolean removed_whole; /* see removal.h, also for the next */
  gboolean hidden_from_removal;

  /* The lookup. @entry has only its name and its parent's fields; this fills in the rest.
   */
  DfsEntryFunc find;
  /* Appends the #DfsTreeEntry of this @kind that @dir has, for a kind with no name. */
  gboolean (*list) (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                    GCancellable *cancellable, GError **error);
  DfsEntryFunc make; /* mkdir; fills the entry in, as find does */
  DfsEntryFunc remove;
  DfsEntryFunc sync;

  DfsHandler open;
  /* Fills in a file's size and mtime. It fails only to wait, or when it is cancelled. */
  gboolean (*stat) (DfsFs *fs, DfsTreeEntry *entry, struct stat *attr, GCancellable *cancellable,
                    GError **error);
  DfsTextFunc text;       /* for the functions of views.h */
  DfsTextFunc known_text; /* a version of text that never waits, for a stat by path */
  DfsStream stream;
};

DfsTreeEntry dfs_tree_entry_child (const DfsTreeEntry *dir, const DfsKind *kind, const char *name);
/* Makes @self the directory of @sandbox. */
void dfs_tree_entry_set_sandbox (DfsTreeEntry *self, DfsSandbox *sandbox);
void dfs_tree_entry_set_job (DfsTreeEntry *self, DfsStarted *job);
/* Returns: (transfer none): a new child of @dir at the end of @entries */
DfsTreeEntry *dfs_tree_entry_append (GArray *entries, const DfsTreeEntry *dir, const DfsKind *kind,
                                     const char *name);
void dfs_tree_entry_clear (DfsTreeEntry *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsTreeEntry, dfs_tree_entry_clear)
