/* What one push sent. It is a blob in the user's repository, and the sandbox has only its id, which
 * a snapshot and a fork carry along. doc/formats.md has the format. */
#pragma once

#include "cli/project/inventory.h"
#include "cli/project/repository.h"

/* A text that does not apply is "". */
typedef struct
{
  char *base;   /* the commit that has the work tree, from which the sandbox's work counts */
  char *head;   /* the user's commit; it differs from @base if there were uncommitted changes */
  char *branch; /* "refs/heads/..." */
  char *name;
  char *email;
  char *excludes;         /* the rules of info/exclude and of the user's own list */
  char *shallow;          /* the file of that name */
  char *pack;             /* the last pack that the sandbox got */
  char *anchor;           /* the commit of its shared index */
  GHashTable *files;      /* each path to its #DfsProjectFile */
  GHashTable *gitignores; /* each one's path to its text */
} DfsManifest;

DfsManifest *dfs_manifest_new (void);
DfsManifest *dfs_manifest_copy (const DfsManifest *self);
void dfs_manifest_free (DfsManifest *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsManifest, dfs_manifest_free)

/* Replaces one of its texts. @text: (nullable) */
void dfs_manifest_set (char **field, const char *text);

/* Keeps it and its base under refs/differently/. Returns: (transfer full): its id */
char *dfs_manifest_save (const DfsManifest *self, const DfsRepository *repository,
                         GCancellable *cancellable, GError **error);
/* Fails with %DFS_ERROR_NOT_FOUND unless a push from this repository made @id. */
DfsManifest *dfs_manifest_load (const DfsRepository *repository, const char *id,
                                GCancellable *cancellable, GError **error);
