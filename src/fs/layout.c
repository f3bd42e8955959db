#include "fs/layout.h"

#include <errno.h>

/* The children that every directory of a kind has. */
static const struct
{
  const char *name;
  DfsKind dir;
  DfsKind kind;
} fixed[] = {
  { "errors", DFS_KIND_ROOT, DFS_KIND_ERRORS },
  { "pools", DFS_KIND_ROOT, DFS_KIND_POOLS },
  { "stats", DFS_KIND_ROOT, DFS_KIND_STATS },
  { ".ctl", DFS_KIND_POOL, DFS_KIND_CTL },
  { ".info", DFS_KIND_POOL, DFS_KIND_POOL_INFO },
  { ".snapshots", DFS_KIND_POOL, DFS_KIND_SNAPSHOTS },
  { "ctl", DFS_KIND_SANDBOX, DFS_KIND_CTL },
  { "errors", DFS_KIND_SANDBOX, DFS_KIND_ERRORS },
  { "exit_code", DFS_KIND_SANDBOX, DFS_KIND_EXIT_CODE },
  { "files", DFS_KIND_SANDBOX, DFS_KIND_FILES },
  { "info", DFS_KIND_SANDBOX, DFS_KIND_INFO },
  { "status", DFS_KIND_SANDBOX, DFS_KIND_STATUS },
  { "stderr", DFS_KIND_SANDBOX, DFS_KIND_STDERR },
  { "stdout", DFS_KIND_SANDBOX, DFS_KIND_STDOUT },
};

mode_t
dfs_layout_mode (DfsKind kind)
{
  switch (kind)
    {
    case DFS_KIND_ROOT:
    case DFS_KIND_POOLS:
    case DFS_KIND_POOL:
    case DFS_KIND_SNAPSHOTS:
    case DFS_KIND_SANDBOX:
    case DFS_KIND_FILES:
      return S_IFDIR | 0755;
    case DFS_KIND_CTL:
      return S_IFREG | 0600;
    case DFS_KIND_SNAPSHOT: /* writable, or rm would ask first */
      return S_IFREG | 0644;
    default:
      return S_IFREG | 0444;
    }
}

/* FNV-1a along the path, so that an inode number needs no memory. The high bit keeps these apart
 * from the numbers under files/. */
static guint64
hash_ino (guint64 parent, const char *name, guint64 serial)
{
  static const guint64 prime = 0x100000001b3;
  static const guint64 high_bit = G_GUINT64_CONSTANT (1) << 62;
  guint64 hash = (((parent ^ 0xcbf29ce484222325) * prime) ^ serial) * prime;
  for (; *name != '\0'; name++)
    hash = (hash ^ (guchar) *name) * prime;
  return hash % high_bit + high_bit;
}

static DfsChild
child_of (const DfsTreeEntry *dir, DfsKind kind, const char *name)
{
  return (DfsChild){ .kind = kind,
                     .name = name,
                     .pool = kind == DFS_KIND_POOL ? name : dir->pool,
                     .sandbox = dir->sandbox != NULL ? dfs_sandbox_ref (dir->sandbox) : NULL,
                     .ino = hash_ino (dir->ino, name, 0),
                     .parent_ino = dir->ino };
}

DfsChild
dfs_layout_sandbox (const DfsTreeEntry *dir, DfsSandbox *sandbox)
{
  DfsChild child = child_of (dir, DFS_KIND_SANDBOX, dfs_sandbox_get_name (sandbox));
  child.sandbox = dfs_sandbox_ref (sandbox);
  /* A new sandbox with an old name is another directory. */
  child.ino = hash_ino (dir->ino, child.name, dfs_sandbox_get_serial (sandbox));
  return child;
}

void
dfs_child_clear (DfsChild *self)
{
  g_clear_pointer (&self->root, dfs_node_unref);
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
}

static gboolean
make_fixed (const DfsTreeEntry *dir, gsize row, DfsChild *out_child, GError **error)
{
  if (dir->sandbox != NULL && dfs_sandbox_peek_state (dir->sandbox) == DFS_STATE_GONE)
    return dfs_request_refuse (error, ENOENT);
  *out_child = child_of (dir, fixed[row].kind, fixed[row].name);
  if (out_child->kind != DFS_KIND_FILES)
    return TRUE;
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (dir->sandbox, error);
  if (cache != NULL)
    out_child->root = dfs_cache_ref_root (cache);
  return cache != NULL;
}

static gboolean
find_in_pool (DfsPool *pool, const DfsTreeEntry *dir, const char *name, DfsChild *out_child,
              GCancellable *cancellable, GError **error)
{
  if (dir->kind == DFS_KIND_POOL)
    {
      g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (pool, name, cancellable, error);
      if (sandbox != NULL)
        *out_child = dfs_layout_sandbox (dir, sandbox);
      return sandbox != NULL;
    }
  g_autoptr (json_object) snapshot = dfs_pool_describe_snapshot (pool, name, cancellable, error);
  if (snapshot != NULL)
    *out_child = child_of (dir, DFS_KIND_SNAPSHOT, name);
  return snapshot != NULL;
}

gboolean
dfs_layout_find (DfsFs *fs, const DfsTreeEntry *dir, const char *name, DfsChild *out_child,
                 GCancellable *cancellable, GError **error)
{
  for (gsize i = 0; i < G_N_ELEMENTS (fixed); i++)
    if (fixed[i].dir == dir->kind && g_str_equal (fixed[i].name, name))
      return make_fixed (dir, i, out_child, error);
  /* A prompt that looks for .git costs no request. */
  if (dir->kind == DFS_KIND_ROOT || dir->kind == DFS_KIND_SANDBOX || !dfs_name_is_valid (name))
    return dfs_request_refuse (error, ENOENT);

  gboolean is_pool = dir->kind == DFS_KIND_POOLS;
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, is_pool ? name : dir->pool, error);
  if (pool == NULL)
    return FALSE;
  if (!is_pool)
    return find_in_pool (pool, dir, name, out_child, cancellable, error);
  *out_child = child_of (dir, DFS_KIND_POOL, name);
  return TRUE;
}

static void
clear_row (gpointer data)
{
  DfsDirEntry *row = data;
  g_free (row->name);
}

static void
add_row (GArray *rows, const char *name, guint64 ino, mode_t mode)
{
  DfsDirEntry row = { g_strdup (name), ino, mode & S_IFMT };
  g_array_append_val (rows, row);
}

static void
add_child (GArray *rows, const DfsChild *child)
{
  struct stat attr = { .st_ino = child->ino };
  if (child->root != NULL)
    dfs_node_peek (child->root, &attr);
  add_row (rows, child->name, attr.st_ino, dfs_layout_mode (child->kind));
}

static void
add_named (GArray *rows, const DfsTreeEntry *dir, DfsKind kind, const char *name)
{
  g_auto (DfsChild) child = child_of (dir, kind, name);
  add_child (rows, &child);
}

static gboolean
list_pool (DfsFs *fs, const DfsTreeEntry *dir, GArray *rows, GCancellable *cancellable,
           GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, dir->pool, error);
  if (pool == NULL)
    return FALSE;
  gboolean of_sandboxes = dir->kind == DFS_KIND_POOL;
  g_autoptr (GPtrArray) items = of_sandboxes ? dfs_pool_list (pool, cancellable, error)
                                             : dfs_pool_list_snapshots (pool, cancellable, error);
  if (items == NULL)
    return FALSE;
  for (guint i = 0; i < items->len; i++)
    if (of_sandboxes)
      {
        g_auto (DfsChild) child = dfs_layout_sandbox (dir, items->pdata[i]);
        add_child (rows, &child);
      }
    else
      add_named (rows, dir, DFS_KIND_SNAPSHOT, ((DfsSnapshotInfo *) items->pdata[i])->name);
  return TRUE;
}

GArray *
dfs_layout_list (DfsFs *fs, const DfsTreeEntry *dir, GCancellable *cancellable, GError **error)
{
  g_autoptr (GArray) rows = g_array_new (FALSE, FALSE, sizeof (DfsDirEntry));
  g_array_set_clear_func (rows, clear_row);
  add_row (rows, ".", dir->ino, S_IFDIR);
  add_row (rows, "..", dir->parent_ino, S_IFDIR);

  for (gsize i = 0; i < G_N_ELEMENTS (fixed); i++)
    {
      g_auto (DfsChild) child = { 0 };
      if (fixed[i].dir != dir->kind)
        continue;
      if (!make_fixed (dir, i, &child, error))
        return NULL;
      add_child (rows, &child);
    }

  if (dir->kind == DFS_KIND_POOLS)
    {
      g_autoptr (GPtrArray) pools = dfs_pools_list (fs->pools);
      for (guint i = 0; i < pools->len; i++)
        add_named (rows, dir, DFS_KIND_POOL, dfs_pool_get_name (pools->pdata[i]));
    }
  if ((dir->kind == DFS_KIND_POOL || dir->kind == DFS_KIND_SNAPSHOTS)
      && !list_pool (fs, dir, rows, cancellable, error))
    return NULL;
  return g_steal_pointer (&rows);
}
