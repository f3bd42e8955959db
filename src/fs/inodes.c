#include "fs/inodes.h"

#include "base/wait.h"

/* A bit that is clear in aligned pointers and in FUSE_ROOT_ID. */
#define NODE_TAG ((fuse_ino_t) 2)

struct DfsNodeTable
{
  GMutex lock;
  GHashTable *lookups; /* DfsNode, with one reference, to its count */
};

struct DfsEntryTable
{
  GMutex lock;
  GHashTable *all;     /* owns each Known */
  GHashTable *by_ino;  /* those that the next lookup gives again */
  GHashTable *by_root; /* the latest files/ for each cache's root node */
};

typedef struct
{
  DfsTreeEntry entry;
  guint64 lookups;
} Known;

static DfsTreeEntry root_entry = { .ino = FUSE_ROOT_ID, .parent_ino = FUSE_ROOT_ID };

static void
known_free (gpointer data)
{
  g_autofree Known *self = data;
  dfs_tree_entry_clear (&self->entry);
}

void
dfs_inodes_init (DfsFs *fs, const DfsKind *root)
{
  root_entry.kind = root;
  fs->nodes = g_new (DfsNodeTable, 1);
  g_mutex_init (&fs->nodes->lock);
  fs->nodes->lookups = g_hash_table_new (NULL, NULL);

  fs->entries = g_new (DfsEntryTable, 1);
  g_mutex_init (&fs->entries->lock);
  fs->entries->all = g_hash_table_new_full (NULL, NULL, known_free, NULL);
  fs->entries->by_ino = g_hash_table_new (g_int64_hash, g_int64_equal);
  fs->entries->by_root = g_hash_table_new (NULL, NULL);
}

void
dfs_inodes_clear (DfsFs *fs)
{
  g_list_free_full (g_hash_table_get_keys (fs->nodes->lookups), (GDestroyNotify) dfs_node_unref);
  g_hash_table_unref (fs->nodes->lookups);
  g_mutex_clear (&fs->nodes->lock);
  g_clear_pointer (&fs->nodes, g_free);

  g_hash_table_unref (fs->entries->by_ino);
  g_hash_table_unref (fs->entries->by_root);
  g_hash_table_unref (fs->entries->all);
  g_mutex_clear (&fs->entries->lock);
  g_clear_pointer (&fs->entries, g_free);
}

fuse_ino_t
dfs_inodes_id_of_node (DfsNode *node)
{
  return GPOINTER_TO_SIZE (node) | NODE_TAG;
}

fuse_ino_t
dfs_inodes_id_of_dir (DfsFs *fs, DfsNode *dir)
{
  DFS_LOCK (&fs->entries->lock);
  return GPOINTER_TO_SIZE (g_hash_table_lookup (fs->entries->by_root, dir))
             ?: dfs_inodes_id_of_node (dir);
}

DfsTreeEntry *
dfs_inodes_get_entry (fuse_ino_t id)
{
  if (id == FUSE_ROOT_ID)
    return &root_entry;
  return (id & NODE_TAG) != 0 ? NULL : GSIZE_TO_POINTER (id);
}

DfsNode *
dfs_inodes_get_node (fuse_ino_t id)
{
  if ((id & NODE_TAG) != 0)
    return GSIZE_TO_POINTER (id & ~NODE_TAG);
  return dfs_inodes_get_entry (id)->root;
}

fuse_ino_t
dfs_inodes_add_node (DfsFs *fs, DfsNode *node)
{
  DFS_LOCK (&fs->nodes->lock);
  gsize count = GPOINTER_TO_SIZE (g_hash_table_lookup (fs->nodes->lookups, node));
  if (count == 0)
    dfs_node_ref (node);
  g_hash_table_insert (fs->nodes->lookups, node, GSIZE_TO_POINTER (count + 1));
  return dfs_inodes_id_of_node (node);
}

fuse_ino_t
dfs_inodes_add_entry (DfsFs *fs, DfsTreeEntry *entry)
{
  DfsEntryTable *table = fs->entries;
  DFS_LOCK (&table->lock);
  Known *known = g_hash_table_lookup (table->by_ino, &entry->ino);
  if (known == NULL)
    {
      known = g_new (Known, 1);
      *known = (Known){ .entry = *entry };
      *entry = (DfsTreeEntry){ 0 };
      g_hash_table_add (table->all, known);
      if (known->entry.root != NULL)
        g_hash_table_insert (table->by_root, known->entry.root, known);
      if (!known->entry.kind->private_inode)
        g_hash_table_insert (table->by_ino, &known->entry.ino, known);
    }
  known->lookups++;
  return GPOINTER_TO_SIZE (known);
}

void
dfs_inodes_invalidate_entry (DfsFs *fs, guint64 ino)
{
  DFS_LOCK (&fs->entries->lock);
  g_hash_table_remove (fs->entries->by_ino, &ino);
}

static void
add_reference (gpointer node, gpointer value G_GNUC_UNUSED, gpointer nodes)
{
  g_ptr_array_add (nodes, dfs_node_ref (node));
}

GPtrArray *
dfs_inodes_ref_nodes (DfsFs *fs)
{
  GPtrArray *nodes = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  g_mutex_lock (&fs->nodes->lock);
  g_hash_table_foreach (fs->nodes->lookups, add_reference, nodes);
  g_mutex_unlock (&fs->nodes->lock);
  DFS_LOCK (&fs->entries->lock);
  g_hash_table_foreach (fs->entries->by_root, add_reference, nodes);
  return nodes;
}

/* These two return whether that was the last lookup. */

static gboolean
forget_node (DfsNodeTable *table, DfsNode *node, guint64 lookups)
{
  DFS_LOCK (&table->lock);
  gsize count = GPOINTER_TO_SIZE (g_hash_table_lookup (table->lookups, node));
  if (count <= lookups)
    return g_hash_table_remove (table->lookups, node);
  g_hash_table_insert (table->lookups, node, GSIZE_TO_POINTER (count - lookups));
  return FALSE;
}

static gboolean
forget_entry (DfsEntryTable *table, Known *known, guint64 lookups)
{
  DFS_LOCK (&table->lock);
  known->lookups -= lookups;
  if (known->lookups > 0)
    return FALSE;
  if (g_hash_table_lookup (table->by_ino, &known->entry.ino) == known)
    g_hash_table_remove (table->by_ino, &known->entry.ino);
  if (g_hash_table_lookup (table->by_root, known->entry.root) == known)
    g_hash_table_remove (table->by_root, known->entry.root);
  return g_hash_table_steal (table->all, known);
}

void
dfs_inodes_forget (DfsFs *fs, fuse_ino_t id, guint64 lookups)
{
  if ((id & NODE_TAG) != 0)
    {
      DfsNode *node = dfs_inodes_get_node (id);
      if (forget_node (fs->nodes, node, lookups))
        dfs_node_unref (node);
    }
  else if (id != FUSE_ROOT_ID && forget_entry (fs->entries, GSIZE_TO_POINTER (id), lookups))
    known_free (GSIZE_TO_POINTER (id));
}
