#include "cache/git/names.h"

static const struct
{
  DfsGitName kind;
  const char *names;
} rows[] = {
  { DFS_NAME_HEAD, "HEAD" },
  { DFS_NAME_STORE, "objects refs" },
  { DFS_NAME_HOOK,
    "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist p4-pre-submit "
    "p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change post-merge "
    "post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit "
    "pre-push pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout "
    "reference-transaction sendemail-validate update" },
  { DFS_NAME_GIT_CONFIG, "config config.worktree" },
  { DFS_NAME_DOT_GIT, ".git" },
  { DFS_NAME_COMMONDIR, "commondir" },
  { DFS_NAME_DOT_HG, ".hg" },
  { DFS_NAME_HG_CONFIG, "hgrc hgrc-not-shared" },
  { DFS_NAME_HG_SHAREDPATH, "sharedpath" },
};

static gpointer
index_rows (gpointer data G_GNUC_UNUSED)
{
  GHashTable *kinds = g_hash_table_new (g_str_hash, g_str_equal);
  for (gsize i = 0; i < G_N_ELEMENTS (rows); i++)
    {
      g_auto (GStrv) names = g_strsplit (rows[i].names, " ", -1);
      for (char **name = names; *name != NULL; name++)
        g_hash_table_insert (kinds, g_strdup (*name), GUINT_TO_POINTER (rows[i].kind));
    }
  return kinds;
}

DfsGitName
dfs_git_classify (const char *name)
{
  static GOnce once = G_ONCE_INIT;
  return GPOINTER_TO_UINT (g_hash_table_lookup (g_once (&once, index_rows, NULL), name));
}
