/* A node and its attributes. */
#include <unistd.h>

#include "cache/tree/chunks.h"
#include "cache/tree/numbers.h"
#include "cache/tree/symlink.h"
#include "cache/tree/tree.h"
#include "shell/read/read.h"

DfsNode *
dfs_node_new (DfsTree *tree, guint32 mode)
{
  DfsNode *self = g_new0 (DfsNode, 1);
  g_atomic_ref_count_init (&self->refs);
  self->tree = dfs_tree_ref (tree);
  self->ino = self->number = self->content = dfs_chunks_new_id ();
  self->mode = self->base.mode = mode;
  self->links = S_ISDIR (mode) ? 2 : 1;
  self->atime = self->mtime = self->ctime = dfs_sandbox_clock_now (&tree->clock);
  if (tree->probe != NULL)
    self->base.uid = tree->probe->uid;
  if (S_ISDIR (mode))
    {
      self->dir = g_new0 (DfsDir, 1);
      self->dir->names = g_hash_table_new (g_str_hash, g_str_equal);
    }
  tree->node_count++;
  return self;
}

void
dfs_node_take_number (DfsNode *self, guint64 ino)
{
  guint64 number = dfs_numbers_claim (self->tree->options.pool, self->tree->options.name, ino);
  self->owns_number = number != 0;
  self->number = number ?: self->ino;
}

void
dfs_node_share_number (DfsNode *self, const DfsNode *other)
{
  if (self->number == other->number)
    return;
  if (self->owns_number)
    dfs_numbers_release (self->number);
  self->owns_number = FALSE;
  self->number = other->number;
}

/* Nothing says where the holes are, so whatever may have filled or cut one counts as having. */
void
dfs_node_set_size (DfsNode *self, guint64 size, guint64 written)
{
  guint64 stored = self->size - MIN (self->holes, self->size) + written;
  self->holes = size - MIN (stored, size);
  self->size = size;
}

DfsNode *
dfs_node_ref (DfsNode *self)
{
  g_atomic_ref_count_inc (&self->refs);
  return self;
}

/* Needs no lock: names, pending changes and open files all hold references. */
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
  if (self->owns_number)
    dfs_numbers_release (self->number);
  self->tree->node_count--;
  dfs_tree_unref (self->tree);
  g_free (self->target);
  g_free (self->kept_as);
  g_free (self->lost_at);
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

gboolean
dfs_node_is_pinned (DfsNode *self)
{
  if (self->dir != NULL)
    return self->dir->opens > 0;
  return self->writers > 0 || self->readers != NULL;
}

void
dfs_node_touch (DfsNode *self, gboolean data)
{
  self->ctime = dfs_sandbox_clock_now (&self->tree->clock);
  if (data)
    self->mtime = self->ctime;
}

gboolean
dfs_node_takes_exact_times (DfsNode *self)
{
  const DfsProbe *probe = self->tree->probe;
  return (probe->tools & DFS_TOOL_TOUCH_NANO) != 0
         && (probe->uid == 0 || probe->uid == self->base.uid);
}

void
dfs_node_drop_content (DfsNode *self)
{
  if (self->was_fetched)
    dfs_chunks_drop (self->content, self->base.size);
  self->content = dfs_chunks_new_id ();
  self->ahead = self->ahead_end = 0;
  self->was_fetched = self->guess_failed = self->racy = self->torn = self->incompressible = FALSE;
}

void
dfs_node_forget_identity (DfsNode *self)
{
  if (self->base.links > 1 && g_hash_table_lookup (self->tree->linked, &self->base) == self)
    g_hash_table_remove (self->tree->linked, &self->base);
}

void
dfs_node_set_base (DfsNode *self, const DfsAttrs *attrs)
{
  dfs_node_forget_identity (self);
  DFS_ASSERT_LOCKED (&self->tree->lock);
  self->base = *attrs;
  if (!S_ISDIR (attrs->mode) && attrs->links > 1 && attrs->ino != 0 && self->names != NULL
      && !g_hash_table_contains (self->tree->linked, &self->base))
    g_hash_table_insert (self->tree->linked, &self->base, self);
}

/* The sandbox's user may be in groups that we do not know of, so there the sandbox decides. */
static int
granted (DfsNode *self)
{
  const DfsProbe *probe = self->tree->probe;
  if (probe == NULL)
    return R_OK | W_OK | X_OK;
  if (probe->uid == 0)
    return R_OK | W_OK | (S_ISDIR (self->mode) || (self->mode & 0111) != 0 ? X_OK : 0);
  if (self->base.uid == probe->uid)
    return (int) (self->mode >> 6) & 7;
  return (int) ((self->mode >> 3) | (self->base.gid == probe->gid ? 0 : self->mode)) & 7;
}

gboolean
dfs_node_is_locked (DfsNode *self)
{
  return (granted (self) & W_OK) == 0;
}

gboolean
dfs_node_permits (DfsNode *self, int mask, GError **error)
{
  /* Run by root, tar and rsync fill the read-only directories that they have just made. */
  if (self->tree->uid == 0 && self->mode_is_ours)
    mask &= ~W_OK;
  return (granted (self) & mask) == mask || dfs_fail_errno (error, EACCES, "Using a file");
}

char *
dfs_node_show_target (DfsNode *self)
{
  if (self->tree->options.raw_symlinks)
    return g_strdup (self->target);
  guint depth = 0;
  for (DfsNode *dir = dfs_node_parent (self); dir != NULL && dir->names != NULL;
       dir = dfs_node_parent (dir))
    depth++;
  return dfs_symlink_show (self->target, depth, self->tree->probe->root);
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
    .st_ino = self->number,
    .st_mode = self->mode,
    .st_nlink = self->links,
    .st_uid = self->tree->uid,
    .st_gid = self->tree->gid,
    .st_size = (off_t) size,
    .st_blksize = 2 * DFS_CHUNK_BYTES,
    .st_blocks = (blkcnt_t) ((size - MIN (self->holes, size) + 511) / 512),
    .st_atim = to_timespec (self->atime),
    .st_mtim = to_timespec (self->mtime),
    .st_ctim = to_timespec (self->ctime),
  };
}
