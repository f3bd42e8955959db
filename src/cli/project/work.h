/* A sandbox's work since a push, as commits in a scratch repository. Making it leaves the user's
 * repository as it is. */
#pragma once

#include "cli/project/manifest.h"
#include "pool/sandbox.h"

typedef struct
{
  /* The caller sets these, and keeps them. */
  DfsSandbox *sandbox;
  const DfsRepository *repository;
  DfsInventory *inventory;
  gboolean no_ignore;
  GCancellable *cancellable;

  DfsManifest *manifest;
  DfsScratch *scratch;
  char *head;             /* the sandbox's commit, or the pushed one if it has none */
  GHashTable *base_items; /* the trees of the pushed commit and of @head: see DfsTreeItem */
  GHashTable *head_items;
  GHashTable *ignored; /* a set: the inventory's files and skipped entries that are left out */
  GHashTable *places;  /* each fetched path to the file with its content */

  /* dfs_work_commit() sets these. */
  char *tip; /* @head, or a commit on it with the uncommitted work */
  char *tree;
  GPtrArray *changed;       /* the paths that differ from what was pushed, and are in @tip so */
  GPtrArray *in_submodules; /* those that differ too, but that no commit here can hold */
} DfsWork;

void dfs_work_clear (DfsWork *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsWork, dfs_work_clear)

/* Fetches the commits and the changed files, mostly in one transfer. */
gboolean dfs_work_fetch (DfsWork *self, GError **error);

/* Whether the sandbox has @path as it was pushed or found, or else lacks it as it did then. */
gboolean dfs_work_is_unchanged (const DfsWork *self, const char *path);
gboolean dfs_work_is_in_submodule (const DfsWork *self, const char *path);
/* Whether the inventory's file @path belongs in a commit, unless it is in a submodule. */
gboolean dfs_work_counts (const DfsWork *self, const char *path);
