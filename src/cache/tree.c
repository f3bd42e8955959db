/* Nodes, their names and their paths. */
#include "cache/chunks.h"
#include "cache/private.h"
#include "shell/read.h"

DfsNode *
dfs_node_new (DfsCache *cache, guint32 mode)
{
  DfsNode *self = g_new0 (DfsNode, 1);
  g_atomic_ref_count_init (&self->refs);
  self->cache = dfs_cache_ref (cache);
  self->ino = self->twin = self->content = dfs_chunks_new_id ();
  self->mode = self->base.mode = mode;
  self->links = S_ISDIR (mode) ? 2 : 1;
  self->atime = self->mtime = self->ctime = dfs_now ();
  if (cache->probe != NULL)
    self->base.uid = cache->probe->uid;
  if (S_ISDIR (mode))
    {
      self->dir = g_new0 (DfsDir, 1);
      self->dir->names = g_hash_table_new (g_str_hash, g_str_equal);
    }
  cache->node_count++;
  return self;
}

DfsNode *
dfs_node_ref (DfsNode *self)
{
  g_atomic_ref_count_inc (&self->refs);
  return self;
}

/* Needs no lock: names, ops and open files all hold references. */
void
dfs_node_unref (DfsNode *self)
{
  if (!g_atomic_ref_count_dec (&self->refs))
    return;
  if (self->dir != NULL)
    {
      g_hash_table_unref (self->dir->names);
      g_clear_pointer (&self->dir->vacated, g_hash_table_unref);
      g_free (self->dir);
    }
  if (self->was_fetched)
    dfs_chunks_drop (self->content, self->base.size);
  self->cache->node_count--;
  dfs_cache_unref (self->cache);
  g_free (self->target);
  g_free (self->kept_as);
  g_free (self);
}

DfsNode *
dfs_node_parent (DfsNode *self)
{
  return self->names != NULL ? ((DfsName *) self->names->data)->dir : NULL;
}

gboolean
dfs_node_is_busy (DfsNode *self)
{
  return self->pending > 0 || self->dirty != NULL;
}

void
dfs_node_drop_content (DfsNode *self)
{
  if (self->was_fetched)
    dfs_chunks_drop (self->content, self->base.size);
  self->content = dfs_chunks_new_id ();
  self->ahead = self->ahead_end = 0;
  self->was_fetched = self->racy = self->incompressible = FALSE;
}

static guint
hash_identity (gconstpointer data)
{
  return (guint) ((const DfsAttrs *) data)->ino;
}

static gboolean
same_identity (gconstpointer a, gconstpointer b)
{
  const DfsAttrs *x = a;
  const DfsAttrs *y = b;
  return x->ino == y->ino && x->dev == y->dev;
}

GHashTable *
dfs_linked_nodes_new (void)
{
  return g_hash_table_new (hash_identity, same_identity);
}

static void
forget_identity (DfsNode *self)
{
  if (self->base.links > 1 && g_hash_table_lookup (self->cache->linked, &self->base) == self)
    g_hash_table_remove (self->cache->linked, &self->base);
}

void
dfs_node_set_base (DfsNode *self, const DfsAttrs *attrs)
{
  forget_identity (self);
  self->base = *attrs;
  /* A symlink is judged at its own path, so each of its names has its own node. */
  if (S_ISREG (attrs->mode) && attrs->links > 1 && attrs->ino != 0 && self->names != NULL
      && !g_hash_table_contains (self->cache->linked, &self->base))
    g_hash_table_insert (self->cache->linked, &self->base, self);
}

DfsNode *
dfs_dir_find (DfsNode *dir, const char *name)
{
  DfsName *found = g_hash_table_lookup (dir->dir->names, name);
  return found != NULL ? found->node : NULL;
}

GPtrArray *
dfs_dir_names (DfsNode *dir)
{
  GPtrArray *names = g_ptr_array_sized_new (g_hash_table_size (dir->dir->names));
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    g_ptr_array_add (names, name);
  return names;
}

void
dfs_dir_attach (DfsNode *dir, const char *name, DfsNode *node)
{
  gsize size = strlen (name) + 1;
  DfsName *entry = g_malloc (sizeof (DfsName) + size);
  entry->dir = dir;
  entry->node = dfs_node_ref (node);
  memcpy (entry->name, name, size);
  g_hash_table_insert (dir->dir->names, entry->name, entry);
  node->names = g_slist_prepend (node->names, entry);
}

/* Empties a directory that has lost its name. */
static void
lose_children (DfsNode *dir)
{
  g_autoptr (GPtrArray) names = dfs_dir_names (dir);
  for (guint i = 0; i < names->len; i++)
    dfs_dir_lose (dir, ((DfsName *) names->pdata[i])->name);
}

void
dfs_dir_detach (DfsNode *dir, const char *name)
{
  g_autofree DfsName *entry = g_hash_table_lookup (dir->dir->names, name);
  g_autoptr (DfsNode) node = entry->node;
  g_hash_table_remove (dir->dir->names, name);
  node->names = g_slist_remove (node->names, entry);
  if (node->names == NULL)
    forget_identity (node);
}

void
dfs_dir_lose (DfsNode *dir, const char *name)
{
  DfsNode *node = dfs_dir_find (dir, name);
  /* While it has a path, its writes can be sent, and be kept if the sandbox refuses them. */
  if (!node->cache->closed)
    dfs_node_commit (node, NULL);
  if (node->dir != NULL)
    lose_children (node);
  node->lost = node->names->next == NULL;
  dfs_dir_detach (dir, name);
}

void
dfs_dir_unlist (DfsNode *dir, gboolean recursive)
{
  if (dir->dir == NULL || dir->unborn)
    return;
  dir->dir->listed = FALSE;
  g_autoptr (GPtrArray) names = recursive ? dfs_dir_names (dir) : NULL;
  for (guint i = 0; names != NULL && i < names->len; i++)
    dfs_dir_unlist (((DfsName *) names->pdata[i])->node, TRUE);
}

void
dfs_dir_prune (DfsNode *dir)
{
  g_autoptr (GPtrArray) names = dfs_dir_names (dir);
  for (guint i = 0; i < names->len; i++)
    {
      DfsName *name = names->pdata[i];
      DfsNode *node = name->node;
      if (node->dir != NULL)
        dfs_dir_prune (node);
      if (!dir->unborn && g_atomic_ref_count_compare (&node->refs, 1)
          && (node->dir == NULL || g_hash_table_size (node->dir->names) == 0))
        {
          dfs_dir_detach (dir, name->name);
          dir->dir->listed = FALSE;
        }
    }
}

char *
dfs_node_path (DfsNode *self)
{
  if (self->names == NULL && self != self->cache->root)
    return g_strdup (self->kept_as);
  g_autoptr (GString) path = g_string_new (NULL);
  DfsNode *node = self;
  for (; node->names != NULL; node = dfs_node_parent (node))
    {
      g_string_prepend (path, ((DfsName *) node->names->data)->name);
      g_string_prepend_c (path, '/');
    }
  return node == self->cache->root ? g_strconcat (".", path->str, NULL) : NULL;
}

char *
dfs_dir_path (DfsNode *dir, const char *name)
{
  g_autofree char *path = dfs_node_path (dir);
  return path != NULL ? g_strconcat (path, "/", name, NULL) : NULL;
}

char *
dfs_node_remote_path (DfsNode *self)
{
  char *path = dfs_node_path (self);
  for (GList *link = self->cache->moves.tail; path != NULL && link != NULL; link = link->prev)
    {
      const DfsOp *op = link->data;
      const DfsChange *change = &op->change;
      if (op->node != self && op->victim != self && (change->flags & DFS_CHANGE_ON_DIR) == 0)
        continue;
      g_autofree char *later = g_steal_pointer (&path);
      if (g_strcmp0 (later, change->keep_as) == 0)
        path = g_strdup (change->path);
      else if (dfs_change_origin (change) != NULL && dfs_path_is_within (later, change->path))
        path = g_strconcat (change->source, later + strlen (change->path), NULL);
      else
        path = g_steal_pointer (&later);
    }
  return path;
}

static struct timespec
to_timespec (gint64 time)
{
  gint64 fraction = (time % DFS_NANO + DFS_NANO) % DFS_NANO;
  return (struct timespec){ (time - fraction) / DFS_NANO, fraction };
}

void
dfs_node_fill_stat (DfsNode *self, struct stat *out_stat)
{
  guint64 size = self->size;
  if (S_ISLNK (self->mode))
    {
      g_autofree char *shown = dfs_node_show_target (self);
      size = strlen (shown);
    }
  *out_stat = (struct stat){
    .st_ino = self->ino,
    .st_mode = self->mode,
    .st_nlink = self->links,
    .st_uid = self->cache->uid,
    .st_gid = self->cache->gid,
    .st_size = (off_t) size,
    .st_blksize = 2 * DFS_CHUNK_BYTES,
    .st_blocks = (blkcnt_t) ((size + 511) / 512),
    .st_atim = to_timespec (self->atime),
    .st_mtim = to_timespec (self->mtime),
    .st_ctim = to_timespec (self->ctime),
  };
}
