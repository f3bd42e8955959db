#include "cache/writeback/landing.h"

#include "cache/writeback/layers.h"

void
dfs_node_release_kept (DfsNode *self, DfsBatchTransport *transport)
{
  if (self->kept_as == NULL || self->opens > 0 || self->pending > 0)
    return;
  transport->remove_later (transport, self->kept_as);
  g_clear_pointer (&self->kept_as, g_free);
}

static void
release_kept (DfsPending *self, DfsBatchTransport *transport)
{
  dfs_node_release_kept (self->node, transport);
  if (self->victim != NULL)
    dfs_node_release_kept (self->victim, transport);
}

/* Without the sandbox's clock, any file that looks like ours is taken to be. */
static void
note_our_doing (DfsNode *node, gint64 clock)
{
  if (node != NULL)
    node->ours_until = clock != 0 ? clock : DFS_ANY_TIME;
}

static gboolean
has_one_name (const DfsNode *node)
{
  return node->names == NULL || node->names->next == NULL;
}

static void
update_base (DfsNode *node, const DfsChange *change, const DfsStepNews *news)
{
  DfsAttrs base = node->base;
  gboolean theirs = news->changed || news->other_file;
  if (dfs_change_has_exact_time (change))
    base.mtime = change->mtime;
  else if (change->extents != NULL || (change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    base.mtime = dfs_node_takes_exact_times (node) && !theirs ? change->mtime : DFS_ANY_TIME;
  /* Where one of several names has come to another file, the node stays with the others. */
  if (node->unborn || (news->other_file ? has_one_name (node) : news->ino != 0))
    base.ino = news->ino;
  dfs_node_set_base (node, &base);
}

/* Whether the sandbox's file is known to be what the mount shows, whoever else changed it. */
static gboolean
is_as_shown (DfsNode *node, const DfsChange *change, const DfsStepNews *news)
{
  if (!news->changed && !news->other_file)
    return TRUE;
  return change->kind == DFS_CHANGE_PUT && (change->flags & DFS_CHANGE_IF_MISSING) == 0
         && (!news->other_file || has_one_name (node));
}

void
dfs_pending_land (DfsPending *self, const DfsLanding *landing, const DfsStepNews *news,
                  DfsBatchTransport *transport)
{
  DfsNode *node = self->node;
  const DfsChange *change = &self->change;
  if (node == NULL)
    return;
  if (change->extents != NULL)
    dfs_layers_absorb (node, self);
  if (change->kind == DFS_CHANGE_RENAME && node->dir != NULL && news->ino != 0)
    dfs_node_forget_inodes (node);
  update_base (node, change, news);

  /* Our own change moves the ctime, and so hides an earlier one that no step has looked for. */
  gboolean was_checked = change->extents != NULL ? !landing->recalled || node->unborn
                                                 : node->ours_until == landing->clock;
  node->racy |= S_ISREG (node->mode) && (!was_checked || node->base.mtime == DFS_ANY_TIME);
  gboolean was_distrusted = !node->unborn && node->ours_until == 0 && node->base.ctime == 0;

  /* Nobody else can have used a directory before it was made. */
  gboolean is_new_dir = node->unborn && node->dir != NULL;
  if (is_new_dir)
    {
      node->dir->epoch = landing->epoch;
      node->dir->expires_at = landing->expires_at;
    }
  node->unborn = FALSE;
  if (!was_distrusted || change->kind == DFS_CHANGE_PUT)
    note_our_doing (node, landing->clock);
  note_our_doing (self->victim, landing->clock);
  note_our_doing (self->dirs[0], landing->clock);
  note_our_doing (self->dirs[1], landing->clock);
  if (dfs_change_finds_its_file (change))
    node->written_at = landing->clock != 0 ? landing->clock : DFS_ANY_TIME;

  if (!is_as_shown (node, change, news) || (is_new_dir && landing->recalled))
    {
      dfs_node_drop_content (node);
      dfs_node_invalidate (node);
      dfs_node_distrust (node);
    }
  else if (news->other_file && node->names != NULL)
    dfs_dir_unlist (dfs_node_parent (node), FALSE);
  release_kept (self, transport);
}

static void
undo (DfsNode *node)
{
  if (node == NULL)
    return;
  node->unborn &= node->pending > 0 && node->dir == NULL;
  if (node->layers == NULL && node->dirty == NULL && node->dir == NULL)
    node->size = node->base.size;
  dfs_node_invalidate (node);
  dfs_node_distrust (node);
}

void
dfs_pending_undo (DfsPending *self, DfsBatchTransport *transport)
{
  if (self->node == NULL)
    return;
  undo (self->node);
  undo (self->victim);
  for (gsize i = 0; i < G_N_ELEMENTS (self->dirs) && self->dirs[i] != NULL; i++)
    dfs_dir_unlist (self->dirs[i], FALSE);
  release_kept (self, transport);
}
