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
    node->ours_until = clock != 0 ? clock : G_MAXINT64;
}

void
dfs_pending_land (DfsPending *self, const DfsLanding *landing, DfsBatchTransport *transport)
{
  DfsNode *node = self->node;
  if (node == NULL)
    return;
  gint64 clock = landing->clock;
  const DfsChange *change = &self->change;
  if (change->extents != NULL)
    dfs_layers_absorb (node, change);
  DfsAttrs base = node->base;
  if ((change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    base.mtime = change->mtime;
  if (change->kind == DFS_CHANGE_PUT && (change->flags & DFS_CHANGE_IN_PLACE) == 0)
    base.ino = 0;
  dfs_node_set_base (node, &base);

  /* Nobody else can have used a directory before it was made. */
  if (node->unborn && node->dir != NULL)
    {
      node->dir->epoch = landing->epoch;
      node->dir->expires_at = landing->expires_at;
    }
  node->unborn = FALSE;
  note_our_doing (node, clock);
  note_our_doing (self->victim, clock);
  note_our_doing (self->dirs[0], clock);
  note_our_doing (self->dirs[1], clock);
  release_kept (self, transport);
}

/* Makes the next listing replace what the mount showed. */
static void
undo (DfsNode *node)
{
  if (node == NULL)
    return;
  node->ours_until = 0;
  node->base.ctime = 0;
  node->unborn &= node->pending > 0 && node->dir == NULL;
  if (node->layers == NULL && node->dirty == NULL && node->dir == NULL)
    node->size = node->base.size;
  dfs_node_invalidate (node);
  dfs_dir_unlist (node, FALSE);
  for (GSList *link = node->names; link != NULL; link = link->next)
    dfs_dir_unlist (((DfsName *) link->data)->dir, FALSE);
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
