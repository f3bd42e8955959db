#include "cache/git/git-dirs.h"

/* Only hashes (FNV-1a) are kept, so long paths cost no memory. A collision makes the guard
 * stricter.
 */
#define EMPTY_HASH G_GUINT64_CONSTANT (0xcbf29ce484222325)
#define HASH_PRIME G_GUINT64_CONSTANT (0x100000001b3)

struct DfsGitDirs
{
  GHashTable *dirs;
  GHashTable *on_the_way;
};

DfsGitDirs *
dfs_git_dirs_new (void)
{
  DfsGitDirs *self = g_new (DfsGitDirs, 1);
  *self = (DfsGitDirs){ g_hash_table_new (NULL, NULL), g_hash_table_new (NULL, NULL) };
  return self;
}

void
dfs_git_dirs_free (DfsGitDirs *self)
{
  g_hash_table_unref (self->dirs);
  g_hash_table_unref (self->on_the_way);
  g_free (self);
}

static guint64
extend_hash (guint64 hash, char c)
{
  return (hash ^ (guchar) c) * HASH_PRIME;
}

static gpointer
key_of (const char *path)
{
  guint64 hash = EMPTY_HASH;
  for (; *path != '\0'; path++)
    hash = extend_hash (hash, *path);
  return GSIZE_TO_POINTER (hash);
}

void
dfs_git_dirs_add (DfsGitDirs *self, const char *path)
{
  g_hash_table_add (self->dirs, key_of (path));
}

gboolean
dfs_git_dirs_contains (DfsGitDirs *self, const char *path)
{
  return g_hash_table_contains (self->dirs, key_of (path));
}

void
dfs_git_dirs_add_visited (DfsGitDirs *self, const char *path, gsize certain)
{
  dfs_git_dirs_add (self, path);
  guint64 hash = EMPTY_HASH;
  for (gsize i = 0; path[i] != '\0'; i++)
    {
      hash = extend_hash (hash, path[i]);
      if (i >= certain || path[i + 1] == '/' || path[i + 1] == '\0')
        g_hash_table_add (self->on_the_way, GSIZE_TO_POINTER (hash));
    }
}

gboolean
dfs_git_dirs_is_on_the_way (DfsGitDirs *self, const char *path)
{
  return g_hash_table_contains (self->on_the_way, key_of (path));
}
