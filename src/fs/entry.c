#include "fs/entry.h"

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

DfsTreeEntry
dfs_tree_entry_child (const DfsTreeEntry *dir, const DfsKind *kind, const char *name)
{
  return (DfsTreeEntry){ .kind = kind,
                         .name = g_strdup (name),
                         .pool = g_strdup (dir->pool),
                         .sandbox = dir->sandbox != NULL ? dfs_sandbox_ref (dir->sandbox) : NULL,
                         .job = dir->job != NULL ? dfs_started_ref (dir->job) : NULL,
                         .ino = hash_ino (dir->ino, name, 0),
                         .parent_ino = dir->ino };
}

void
dfs_tree_entry_set_sandbox (DfsTreeEntry *self, DfsSandbox *sandbox)
{
  self->sandbox = dfs_sandbox_ref (sandbox);
  /* A new sandbox with an old name is another directory. */
  self->ino = hash_ino (self->parent_ino, self->name, dfs_sandbox_get_serial (sandbox));
}

void
dfs_tree_entry_set_job (DfsTreeEntry *self, DfsStarted *job)
{
  self->job = dfs_started_ref (job);
  self->ino = hash_ino (self->parent_ino, self->name, g_ascii_strtoull (job->id, NULL, 16));
}

DfsTreeEntry *
dfs_tree_entry_append (GArray *entries, const DfsTreeEntry *dir, const DfsKind *kind,
                       const char *name)
{
  DfsTreeEntry entry = dfs_tree_entry_child (dir, kind, name);
  g_array_append_val (entries, entry);
  return &g_array_index (entries, DfsTreeEntry, entries->len - 1);
}

void
dfs_tree_entry_clear (DfsTreeEntry *self)
{
  g_clear_pointer (&self->name, g_free);
  g_clear_pointer (&self->pool, g_free);
  g_clear_pointer (&self->job, dfs_started_unref);
  g_clear_pointer (&self->root, dfs_node_unref);
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  g_clear_pointer (&self->measured.text, g_bytes_unref);
}
