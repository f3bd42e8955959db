#include "cache/fetch/merge.h"

#include "cache/tree/events.h"
#include "cache/tree/leases.h"
#include "cache/tree/readers.h"

typedef struct
{
  DfsQueue *queue;
  DfsListing *listing;
  DfsAsked asked;
  gint64 expires_at;
} Merge;

/* Some sandboxes keep only the whole seconds of a time that we set. */
static gboolean
is_our_doing (DfsNode *self, const DfsAttrs *attrs)
{
  const DfsAttrs *base = &self->base;
  if (self->ours_until == 0 || attrs->ctime > self->ours_until)
    return FALSE;
  if (!S_ISREG (self->mode))
    return TRUE;
  if (base->ino != 0 && base->ino != attrs->ino)
    return FALSE;
  return attrs->size == base->size
         && (base->mtime == DFS_ANY_TIME || attrs->mtime == base->mtime
             || attrs->mtime == base->mtime / DFS_NANO * DFS_NANO);
}

gboolean
dfs_node_matches (DfsNode *self, const DfsAttrs *attrs)
{
  return dfs_attrs_equal (&self->base, attrs) || is_our_doing (self, attrs);
}

static gboolean
is_new (const DfsNode *self)
{
  return self->seen_at == 0 && self->ours_until == 0;
}

/* For attributes that differ from the base. */
static void
note_difference (DfsNode *self, const DfsAttrs *attrs)
{
  const DfsAttrs *base = &self->base;
  if (!S_ISREG (self->mode) || is_new (self))
    return;
  if (attrs->size != base->size || attrs->mtime != base->mtime
      || (base->ino != 0 && attrs->ino != base->ino))
    dfs_node_note_event (self, DFS_EVENT_WRITTEN);
  else if (attrs->mode != self->mode)
    dfs_node_note_event (self, DFS_EVENT_MODE_CHANGED);
}

/* Someone else has changed the file, and the cached data may be that of an older version. */
static void
drop_old_version (DfsNode *self, const DfsAttrs *attrs, guint64 new_size)
{
  if (attrs->size != self->base.size || attrs->mtime != self->base.mtime)
    dfs_node_note_unverified_change (self, attrs);
  dfs_node_drop_content (self);
  self->kernel_size_is_stale |= new_size != self->size && !is_new (self);
  self->reads_unsafe |= new_size < self->size;
}

/* A notice makes the kernel ignore the replies that are under way. A reply with a new size has it
 * drop its pages anyway, though it would first send the dirty ones as if they were current. */
static gboolean
reply_will_tell_kernel (const DfsNode *self, const DfsAttrs *attrs)
{
  return self->getattrs > 0 && attrs->size != self->size && self->mappable == 0;
}

gboolean
dfs_merge_attrs (DfsNode *self, const DfsAttrs *attrs, gint64 asked_at)
{
  /* Replies can overtake each other. */
  if (asked_at < self->seen_at && attrs->ctime < self->base.ctime)
    return FALSE;

  /* What our own changes did is not shown, or git would rehash and editors would warn. */
  gboolean known = dfs_node_matches (self, attrs);
  gboolean needs_notice = known || !reply_will_tell_kernel (self, attrs);
  if (!known)
    {
      note_difference (self, attrs);
      if (S_ISREG (self->mode))
        {
          drop_old_version (self, attrs, attrs->size);
          if (!needs_notice)
            self->kernel_is_stale = TRUE;
          else if (attrs->size != self->base.size || attrs->mtime != self->base.mtime)
            dfs_node_invalidate_outdated (self);
          else
            dfs_node_invalidate (self);
        }
      if (!dfs_node_is_pinned (self))
        self->born_by = MAX (self->born_by, attrs->ctime);
      self->mode_is_ours &= self->mode == attrs->mode;
      self->size = attrs->size;
      self->atime = self->mtime = attrs->mtime;
      self->ctime = attrs->ctime;
    }
  if (!known || self->ours_until != 0)
    self->seen_at = dfs_monotonic_time ();
  if (needs_notice
      && (!known || self->mode != attrs->mode || self->links != MAX (attrs->links, 1)
          || self->holes != attrs->holes))
    dfs_node_drop_leased_attrs (self);
  self->holes = attrs->holes;
  self->mode = attrs->mode;
  self->links = MAX (attrs->links, 1);
  self->ours_until = 0;
  dfs_node_set_base (self, attrs);
  return TRUE;
}

void
dfs_merge_beneath_appends (DfsQueue *queue, DfsNode *node, const DfsAttrs *attrs)
{
  if (dfs_node_matches (node, attrs) || attrs->ctime < node->base.ctime
      || !dfs_dirty_commit (queue, node, NULL) || node->dirty != NULL)
    return;
  note_difference (node, attrs);
  drop_old_version (node, attrs, node->size + attrs->size - node->base.size);
  dfs_node_invalidate (node);
  dfs_node_drop_leased_attrs (node);
  dfs_layers_rebase (node, attrs->size);
  node->holes = 0;
  node->mode = attrs->mode;
  node->mtime = MAX (node->mtime, attrs->mtime);
  node->ours_until = 0;
  dfs_node_set_base (node, attrs);
}

static void
update_dir (Merge *self, DfsNode *node, const DfsAttrs *attrs)
{
  /* Another directory in its place may hold files that are older than our last look. */
  if (node->base.ino != 0 ? node->base.ino != attrs->ino : !is_our_doing (node, attrs))
    {
      dfs_dir_unlist (node, TRUE);
      node->base.ino = attrs->ino;
    }
  if (node->dir->changing == 0)
    dfs_merge_attrs (node, attrs, self->asked.asked_at);
}

/* Whether the name can keep its node. It does when another file takes its place, so that a program
 * between stat and open sees no difference, unless open files or other names need the old one. */
static gboolean
can_stay (DfsNode *node, const DfsEntry *entry, DfsNode *linked)
{
  if ((node->mode & S_IFMT) != (entry->attrs.mode & S_IFMT))
    return FALSE;
  if (S_ISLNK (node->mode))
    return g_str_equal (node->target, entry->target)
           && (node->base.ino != 0 ? node->base.ino == entry->attrs.ino
                                   : node->links == 1 || entry->attrs.links > 1);
  if (dfs_node_is_pinned (node) && node->base.ino != 0 && node->base.ino != entry->attrs.ino)
    return FALSE;
  if (node->names->next != NULL
      && (node->base.ino != 0 ? node->base.ino != entry->attrs.ino : entry->attrs.links == 1))
    return FALSE;
  return linked == NULL || linked == node || node->opens > 0;
}

/* While files have a path their writes can be sent, and be kept if the sandbox refuses them. */
static void
lose (Merge *self, DfsNode *dir, const char *name)
{
  DfsNode *node = dfs_dir_find (dir, name);
  if (node->dir != NULL)
    dfs_dirty_commit_below (self->queue, node, NULL);
  dfs_dir_lose (dir, name);
}

static DfsNode *
merge_entry (Merge *self, DfsNode *dir, const char *name, const DfsEntry *entry)
{
  DfsNode *node = dfs_dir_find (dir, name);
  if (node != NULL && !self->asked.beside_commit && dfs_layers_only_append (node)
      && node->base.ino == entry->attrs.ino)
    dfs_merge_beneath_appends (self->queue, node, &entry->attrs);
  if (node != NULL ? dfs_node_is_busy (node)
                   : dir->dir->vacated != NULL && g_hash_table_contains (dir->dir->vacated, name))
    return NULL;

  DfsNode *twin = entry->attrs.links > 1 && !S_ISDIR (entry->attrs.mode)
                      ? g_hash_table_lookup (self->queue->tree->linked, &entry->attrs)
                      : NULL;
  if (twin != NULL && (twin->mode & S_IFMT) != (entry->attrs.mode & S_IFMT))
    twin = NULL;
  /* A symlink is judged at its own path, so each of its names has its own node. */
  DfsNode *linked = S_ISREG (entry->attrs.mode) ? twin : NULL;
  if (node == NULL || !can_stay (node, entry, linked))
    {
      g_autoptr (DfsNode) added = linked != NULL
                                      ? dfs_node_ref (linked)
                                      : dfs_node_new (self->queue->tree, entry->attrs.mode);
      if (node != NULL)
        lose (self, dir, name);
      if (linked != NULL)
        dfs_node_end_lease (linked);
      else
        dfs_node_take_number (added, entry->attrs.ino);
      if (S_ISLNK (added->mode))
        added->target = g_strdup (entry->target);
      dfs_dir_attach (dir, name, node = added);
      dfs_dir_note_event (dir, name, node, DFS_EVENT_MADE);
    }

  if (twin != NULL && S_ISLNK (node->mode))
    dfs_node_share_number (node, twin);
  if (node->dir != NULL)
    update_dir (self, node, &entry->attrs);
  else if (!dfs_node_is_busy (node) && dfs_merge_attrs (node, &entry->attrs, self->asked.asked_at)
           && node->racy)
    {
      dfs_node_drop_content (node);
      dfs_node_invalidate (node);
    }
  return node;
}

/* Returns %FALSE if a file that may have gone had to stay, for its pending changes. */
static gboolean
lose_missing (Merge *self, DfsNode *dir, GHashTable *entries)
{
  gboolean all_lost = TRUE;
  g_autoptr (GPtrArray) names = dfs_dir_names (dir);
  for (guint i = 0; i < names->len; i++)
    {
      DfsName *name = names->pdata[i];
      if (g_hash_table_contains (entries, name->name))
        continue;
      if (!dfs_node_is_busy (name->node))
        lose (self, dir, name->name);
      else
        all_lost &= name->node->unborn;
    }
  return all_lost;
}

/* A name that has come has a new ctime, so only one that has gone can be missing from the reply. */
static gboolean
has_lost_names (Merge *self, DfsNode *dir, const DfsDirListing *found)
{
  g_autoptr (GHashTable) names = dfs_queue_remote_names (self->queue, dir);
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, found->entries);
  while (g_hash_table_iter_next (&iter, &name, NULL))
    g_hash_table_remove (names, name);
  return g_hash_table_size (names) != found->unchanged;
}

static void
merge_dir (Merge *self, DfsNode *dir, const char *path, gboolean recursive)
{
  DfsDirListing *found = g_hash_table_lookup (self->listing->dirs, path);
  if (found == NULL || found->state == DFS_DIR_UNKNOWN
      || (dir->names == NULL && dir != self->queue->tree->root)
      || (found->state == DFS_DIR_CHANGES && !dir->dir->listed))
    return;
  if (found->state == DFS_DIR_GONE || found->state == DFS_DIR_DENIED)
    {
      dfs_dir_unlist (dir, TRUE);
      return;
    }

  if (found->state == DFS_DIR_CHANGES && found->counted && has_lost_names (self, dir, found))
    {
      dfs_dir_unlist (dir, FALSE);
      return;
    }

  gboolean caught_up = found->state != DFS_DIR_WHOLE || lose_missing (self, dir, found->entries);
  GHashTableIter iter;
  gpointer name;
  gpointer value;
  g_hash_table_iter_init (&iter, found->entries);
  while (g_hash_table_iter_next (&iter, &name, &value))
    {
      const DfsEntry *entry = value;
      DfsNode *node = merge_entry (self, dir, name, entry);
      /* A batch that has already checked the file will not notice this change either. */
      caught_up &= node != NULL || !self->asked.beside_commit;
      if (recursive && node != NULL && node->dir != NULL)
        merge_dir (self, node, entry->path, TRUE);
    }

  /* A clock that has gone back hides changes from the next question. */
  if (found->state == DFS_DIR_WHOLE)
    dir->dir->listed = TRUE;
  else if (self->listing->clock < dir->dir->clock)
    dfs_dir_unlist (dir, FALSE);
  /* The next question must bring up again what could not be taken in now. */
  if (caught_up || self->listing->clock < dir->dir->clock)
    dir->dir->clock = self->listing->clock;
  dir->dir->news = DFS_NEWS_IF_KNOWN;
  dir->dir->asked_at = self->asked.asked_at;
  dir->dir->expires_at = self->expires_at;
  dir->dir->epoch = self->asked.epoch;
}

void
dfs_merge_listing (const DfsSource *source, DfsListing *listing, GPtrArray *dirs, GPtrArray *paths,
                   DfsAsked asked)
{
  /* A reply that is slower than the timeout must still be of some use. */
  gint64 timeout = dfs_source_get_timeout (source);
  Merge merge = { source->queue, listing, asked,
                  MAX (asked.asked_at + timeout, dfs_monotonic_time () + timeout / 2) };
  if (!dfs_node_is_busy (source->tree->root))
    update_dir (&merge, source->tree->root, &listing->root);
  for (guint i = 0; i < dirs->len; i++)
    merge_dir (&merge, dirs->pdata[i], paths->pdata[i], asked.whole_trees);
}
