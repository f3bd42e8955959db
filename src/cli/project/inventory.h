/* What survey.sh reports about a sandbox's files and repository. A sandbox can forge all of it, so
 * paths and object ids are checked for their form here, and for their truth where they are used. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* Why a manifest has a file. A push removes only the project's. */
typedef enum
{
  DFS_FILE_OF_PROJECT,
  DFS_FILE_INCLUDED, /* ignored, but sent with --include */
  DFS_FILE_FOUND,    /* the sandbox had it before the first push, so it is nobody's work */
  DFS_N_FILE_ROLES,
} DfsFileRole;

/* A file or a symlink, on either side. */
typedef struct
{
  guint mode;       /* 0100644, 0100755 or 0120000 */
  char sum[33];     /* the MD5 of its content or target */
  DfsFileRole role; /* in a manifest */
  char target[];    /* of a symlink in an inventory */
} DfsProjectFile;

/* Returns: (transfer full): an empty table from paths to values, both freed with g_free() */
GHashTable *dfs_path_table_new (void);
/* Returns: (transfer container): the keys */
GPtrArray *dfs_path_table_sort (GHashTable *table);
/* Returns: (transfer full): the set of all folders above the keys */
GHashTable *dfs_path_table_get_folders (GHashTable *table);
/* Returns: (transfer full): the first few of @paths, quoted, and a count of the rest */
char *dfs_paths_summarize (GPtrArray *paths);
/* Appends a line, as in .gitignore, that matches @path. */
void dfs_append_ignore_rule (GString *rules, const char *path);

/* @target: (nullable) */
DfsProjectFile *dfs_project_file_new (guint mode, const char *sum, const char *target);
DfsProjectFile *dfs_project_file_new_link (const char *target);
DfsProjectFile *dfs_project_file_copy (const DfsProjectFile *self);
/* Either may be %NULL. */
gboolean dfs_project_file_equal (const DfsProjectFile *a, const DfsProjectFile *b);

gboolean dfs_is_object_id (const char *text);

typedef struct
{
  char *project; /* these two are %NULL if nothing was pushed: a repository's key, and a manifest */
  char *push;

  GHashTable *files;       /* each path to its #DfsProjectFile */
  GHashTable *executables; /* a set, which only the parser needs */
  GHashTable *skipped;     /* a set of large files and of folders, which end with '/' */
  GHashTable *gitignores;  /* each one's path to its text */
  GString *excludes;       /* more rules, for the whole tree */
  GHashTable *staged;      /* a set of ignored files in the index, if git could be asked */

  gboolean has_git;       /* the program */
  gboolean odd_dot_git;   /* .git is a file or a symlink, or has its refs in a reftable */
  gboolean is_unfinished; /* a merge, rebase, cherry-pick or revert has stopped halfway */
  char *head;             /* nullable: the text of HEAD */
  GHashTable *refs;       /* each branch, as "refs/heads/...", and "refs/stash", to its text */
  GPtrArray *objects;     /* the paths of loose objects, and of packs that no push brought */
  GHashTable *seeds;      /* a set: the names of pushed packs, and of shared indexes */
} DfsInventory;

DfsInventory *dfs_inventory_new (void);
void dfs_inventory_free (DfsInventory *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsInventory, dfs_inventory_free)

/* Adds one reply of survey.sh. */
gboolean dfs_inventory_parse (DfsInventory *self, GBytes *reply, GError **error);

/* Sets @out_id to the commit of @ref, which is "HEAD" or a branch, or to %NULL if it has none. */
gboolean dfs_inventory_resolve (const DfsInventory *self, const char *ref, const char **out_id,
                                GError **error);
