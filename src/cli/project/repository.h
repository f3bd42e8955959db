/* The user's repository on this machine, and scratch repositories that can read its objects. */
#pragma once

#include "cli/diff/git.h"

typedef struct
{
  char *work_tree;
  char *git_dir;
  char *common_dir;
  char *key; /* names it in a sandbox, without telling its path */
  gboolean uses_sha256;
  gboolean is_private; /* ours, in the state directory, for a folder outside any repository */
  char *head;          /* these two are %NULL before the first commit */
  char *head_tree;
  char *branch; /* "refs/heads/...", or %NULL if HEAD is detached */
} DfsRepository;

/* Fails with %DFS_ERROR_NOT_FOUND if @folder is in none. */
DfsRepository *dfs_repository_open (const char *folder, GCancellable *cancellable, GError **error);
/* Likewise, but a folder that no repository tracks gets a private one. */
DfsRepository *dfs_repository_open_for_push (const char *folder, const char *state_dir,
                                             GCancellable *cancellable, GError **error);
/* Opens the one that dfs_repository_register() noted under @key. */
DfsRepository *dfs_repository_find (const char *key, const char *state_dir,
                                    GCancellable *cancellable, GError **error);
gboolean dfs_repository_register (const DfsRepository *self, const char *state_dir, GError **error);
void dfs_repository_free (DfsRepository *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRepository, dfs_repository_free)

/* Returns a call of git in the work tree, with the user's settings. */
DfsGitCall dfs_repository_call (const DfsRepository *self, const char *purpose);
/* Returns: (transfer full): a file of the common folder, such as "shallow", or "" */
char *dfs_repository_read_file (const DfsRepository *self, const char *name);

/* A temporary bare repository. It reads the user's objects, but has none of the user's settings,
 * hooks or refs, and what is written to it stays there. Its folder takes other files too. */
typedef struct
{
  char *path;
  char *objects;
} DfsScratch;

DfsScratch *dfs_scratch_new (const DfsRepository *repository, GError **error);
void dfs_scratch_free (DfsScratch *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsScratch, dfs_scratch_free)

DfsGitCall dfs_scratch_call (const DfsScratch *self, const char *purpose);
/* Writes the file @name below its folder, with any parents. */
gboolean dfs_scratch_write (const DfsScratch *self, const char *name, const char *text,
                            GError **error);

/* A file, a symlink or a submodule in a commit. */
typedef struct
{
  guint mode;
  char id[65];
} DfsTreeItem;

#define DFS_MODE_SUBMODULE 0160000

/* Returns: (transfer full): each path of @commit to its #DfsTreeItem */
GHashTable *dfs_scratch_list_tree (const DfsScratch *self, const char *commit,
                                   GCancellable *cancellable, GError **error);
