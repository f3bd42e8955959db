/* Looking up, making, removing and moving names. Each change is journaled before the tree shows it.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "cache/private.h"
#include "cache/tree/readers.h"
#include "cache/tree/symlink.h"
#include "shell/probe.h"

enum
{
  MAX_PATH_BYTES = PATH_MAX - 64, /* a scratch name must fit beside it */
  MAX_LEASED_NODES = 200000,      /* what the kernel has heard of cannot be pruned */
};

static gpointer
fail_null (GError **error, int number, const char *name)
{
  dfs_fail_errno (error, number, "%s", name);
  return NULL;
}

DfsNode *
dfs_node_lookup (DfsNode *dir, const char *name, struct stat *out_stat, GCancellable *cancellable,
                 GError **error)
{
  if (strlen (name) > NAME_MAX)
    return fail_null (error, ENAMETOOLONG, name);
  DFS_LOCK (&dir->tree->lock);
  guint notices = dir->tree->notices;
  if (!dfs_lister_refresh_dir (dfs_cache_of (dir)->lister, dir, cancellable, error)
      || !dfs_node_permits (dir, X_OK, error))
    return NULL;
  DfsNode *node = dfs_dir_use (dir, name);
  if (node == NULL)
    return fail_null (error, ENOENT, name);
  if (dfs_node_get_unverified_change (node) == NULL)
    dfs_node_note_size_sent (node, notices);
  dfs_node_fill_stat (node, out_stat);
  return dfs_node_ref (node);
}

DfsNode *
dfs_dir_lease_entry (DfsNode *dir, const char *name, struct stat *out_stat, gint64 *out_lease)
{
  DFS_LOCK (&dir->tree->lock);
  DfsNode *node = dfs_dir_find (dir, name);
  if (node == NULL || dir->tree->node_count > MAX_LEASED_NODES
      || !dfs_node_permits (dir, X_OK, NULL))
    return NULL;
  *out_lease =
      dfs_node_grant_lease (node, dfs_lister_fresh_until (dfs_cache_of (dir)->lister, dir));
  if (*out_lease == 0)
    return NULL;
  dfs_node_fill_stat (node, out_stat);
  return dfs_node_ref (node);
}

static void
entry_clear (gpointer data)
{
  g_free (((DfsDirEntry *) data)->name);
}

static void
add_entry (GArray *entries, const char *name, const DfsNode *node)
{
  DfsDirEntry entry = { g_strdup (name), node->number, node->mode & S_IFMT };
  g_array_append_val (entries, entry);
}

GArray *
dfs_node_list (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&dir->tree->lock);
  if (!dfs_lister_refresh_dir (dfs_cache_of (dir)->lister, dir, cancellable, error)
      || !dfs_node_permits (dir, R_OK, error))
    return NULL;
  g_autoptr (GPtrArray) names = dfs_dir_names_in_order (dir);
  GArray *entries = g_array_sized_new (FALSE, FALSE, sizeof (DfsDirEntry), names->len + 2);
  g_array_set_clear_func (entries, entry_clear);
  add_entry (entries, ".", dir);
  add_entry (entries, "..", dir->names != NULL ? dfs_node_parent (dir) : dir);
  for (guint i = 0; i < names->len; i++)
    add_entry (entries, ((DfsName *) names->pdata[i])->name, ((DfsName *) names->pdata[i])->node);
  dfs_lister_note_walk (dfs_cache_of (dir)->lister, dir);
  return entries;
}

DfsNode *
dfs_node_open_dir (DfsNode *self)
{
  DFS_LOCK (&self->tree->lock);
  self->dir->opens++;
  return dfs_node_ref (self);
}

void
dfs_node_close_dir (DfsNode *dir)
{
  g_autoptr (DfsNode) self = dir;
  DFS_LOCK (&self->tree->lock);
  self->dir->opens--;
}

/* Returns the path of @name, if @dir may be changed. Does not wait. */
static char *
writable_path (DfsNode *dir, const char *name, GError **error)
{
  g_autofree char *path = dfs_dir_path (dir, name);
  if (path == NULL)
    return fail_null (error, ENOENT, name);
  if (strlen (name) > NAME_MAX || strlen (path) > MAX_PATH_BYTES)
    return fail_null (error, ENAMETOOLONG, name);
  if (g_str_has_prefix (name, DFS_RESERVED_PREFIX))
    return fail_null (error, EINVAL, name);
  return dfs_node_permits (dir, W_OK | X_OK, error) ? g_steal_pointer (&path) : NULL;
}

gboolean
dfs_dir_prepare (DfsNode *dir, GCancellable *cancellable, GError **error)
{
  /* Until a starting sandbox has answered, it has no id and so no journal. */
  return dfs_lister_refresh_dir (dfs_cache_of (dir)->lister, dir, cancellable, error)
         && dfs_writeback_admit (dfs_cache_of (dir)->writeback, cancellable, error);
}

gboolean
dfs_node_check_claim (DfsNode *self, GError **error)
{
  DfsRefusals *refusals = dfs_cache_of (self)->refusals;
  g_autofree char *path = dfs_refusals_count (refusals) > 0 ? dfs_node_path (self) : NULL;
  return dfs_refusals_check_claim (refusals, path, error);
}

static char *
new_path (DfsNode *dir, const char *name, GError **error)
{
  if (dfs_dir_find (dir, name) != NULL)
    return fail_null (error, EEXIST, name);
  return writable_path (dir, name, error);
}

static void
touch_dir (DfsNode *dir, int more_links)
{
  dfs_node_touch (dir, TRUE);
  /* Some file systems do not count subdirectories. */
  if (dir->links > 1)
    dir->links = MAX ((int) dir->links + more_links, 2);
}

static DfsPending *
change_in_dir (DfsChangeKind kind, DfsNode *node, DfsNode *dir, const char *path)
{
  DfsPending *pending = dfs_pending_new (kind, node, g_strdup (path));
  pending->dirs[0] = dfs_node_ref (dir);
  pending->change.assumed.folders[0] = dfs_dir_assume (dir, NULL);
  pending->change.flags |= dfs_node_is_locked (dir) ? DFS_CHANGE_UNLOCK : 0;
  return pending;
}

static DfsNode *
unborn_new (DfsNode *dir, mode_t mode)
{
  DfsNode *node = dfs_node_new (dir->tree, mode);
  node->unborn = node->mode_is_ours = node->was_read = TRUE;
  if (node->dir != NULL)
    {
      node->mode |= dir->mode & S_ISGID;
      node->size = 4096;
      node->dir->listed = TRUE;
      node->dir->clock = dir->dir->clock;
    }
  return node;
}

DfsNode *
dfs_dir_add_file (DfsNode *dir, const char *name, mode_t mode, int flags, GError **error)
{
  g_autofree char *path = new_path (dir, name, error);
  if (path == NULL)
    return NULL;
  DfsNode *node = unborn_new (dir, S_IFREG | (mode & 07777));
  dfs_dir_attach (dir, name, node);
  dfs_dirty_create (dfs_cache_of (dir)->queue, node, flags);
  touch_dir (dir, 0);
  return node;
}

static DfsNode *
add_other (DfsNode *dir, const char *name, mode_t mode, const char *target, GError **error)
{
  g_autofree char *path = new_path (dir, name, error);
  if (path == NULL)
    return NULL;
  if (!S_ISDIR (mode) && !S_ISFIFO (mode) && !S_ISLNK (mode))
    return fail_null (error, EPERM, name);
  if (S_ISLNK (mode) && (target == NULL || *target == '\0'))
    return fail_null (error, ENOENT, name);

  g_autoptr (DfsNode) node = unborn_new (dir, mode);
  DfsChangeKind kind = S_ISDIR (mode)   ? DFS_CHANGE_MKDIR
                       : S_ISLNK (mode) ? DFS_CHANGE_SYMLINK
                                        : DFS_CHANGE_MKFIFO;
  g_autoptr (DfsPending) pending = change_in_dir (kind, node, dir, path);
  pending->change.flags |= DFS_CHANGE_WAS_ABSENT | (S_ISLNK (mode) ? 0 : DFS_CHANGE_HAS_MODE);
  node->target = g_strdup (target);
  pending->change.source = g_strdup (target);
  if (!dfs_queue_add (dfs_cache_of (dir)->queue, &pending, error))
    return NULL;
  dfs_dir_attach (dir, name, node);
  touch_dir (dir, S_ISDIR (mode));
  return g_steal_pointer (&node);
}

static DfsNode *
confirm_made (DfsNode *node, DfsNode *dir, const char *name, struct stat *out_stat,
              GCancellable *cancellable, GError **error)
{
  g_autofree char *path = dfs_cache_of (dir)->sync ? dfs_dir_path (dir, name) : NULL;
  if (node == NULL
      || !dfs_writeback_confirm (dfs_cache_of (node)->writeback, node, path, cancellable, error))
    return NULL;
  dfs_node_fill_stat (node, out_stat);
  return dfs_node_ref (node);
}

/* The host's own path for a file means nothing in the sandbox. */
static char *
target_for_sandbox (DfsTree *tree, const char *target)
{
  const DfsCache *cache = tree->options.owner;
  const char *stripped = tree->options.raw_symlinks ? target : dfs_symlink_strip (target);
  if (tree->options.raw_symlinks || stripped != target || cache->find_own_path == NULL)
    return g_strdup (stripped);
  const char *rest = cache->find_own_path (target, tree->options.pool, tree->options.name);
  return rest != NULL ? g_build_filename (tree->probe->root, rest, NULL) : g_strdup (target);
}

DfsNode *
dfs_node_make (DfsNode *dir, const char *name, mode_t mode, const char *target,
               struct stat *out_stat, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&dir->tree->lock);
  if (!dfs_dir_prepare (dir, cancellable, error))
    return NULL;
  g_autoptr (DfsNode) node = NULL;
  g_autofree char *stored = target != NULL ? target_for_sandbox (dir->tree, target) : NULL;
  if (stored != NULL)
    node = add_other (dir, name, S_IFLNK | 0777, stored, error);
  else if (!S_ISREG (mode))
    node = add_other (dir, name, mode, NULL, error);
  else if ((node = dfs_dir_add_file (dir, name, mode, O_EXCL, error)) != NULL
           && !dfs_dirty_commit (dfs_cache_of (node)->queue, node, error))
    return NULL;
  return confirm_made (node, dir, name, out_stat, cancellable, error);
}

DfsNode *
dfs_node_link (DfsNode *self, DfsNode *dir, const char *name, struct stat *out_stat,
               GCancellable *cancellable, GError **error)
{
  if (self->tree != dir->tree)
    return fail_null (error, EXDEV, name);
  DFS_LOCK (&dir->tree->lock);
  g_autofree char *path =
      dfs_dir_prepare (dir, cancellable, error) ? new_path (dir, name, error) : NULL;
  if (path == NULL)
    return NULL;
  if (self->dir != NULL || self->names == NULL)
    return fail_null (error, self->dir != NULL ? EPERM : ENOENT, name);
  if (!dfs_node_check_claim (self, error)
      || !dfs_dirty_commit (dfs_cache_of (self)->queue, self, error))
    return NULL;

  g_autoptr (DfsNode) node =
      S_ISLNK (self->mode) ? unborn_new (dir, self->mode) : dfs_node_ref (self);
  g_autoptr (DfsPending) pending = change_in_dir (DFS_CHANGE_LINK, node, dir, path);
  pending->change.flags |= DFS_CHANGE_WAS_ABSENT;
  pending->change.source = dfs_node_path (self);
  pending->change.assumed.folders[1] = dfs_dir_assume (dfs_node_parent (self), NULL);
  if (node != self)
    node->target = g_strdup (self->target);
  dfs_node_share_number (node, self);
  if (!dfs_queue_add (dfs_cache_of (dir)->queue, &pending, error))
    return NULL;
  dfs_node_end_lease (self);
  dfs_dir_attach (dir, name, node);
  node->links = ++self->links;
  node->mtime = self->mtime;
  dfs_node_touch (node, FALSE);
  touch_dir (dir, 0);
  return confirm_made (node, dir, name, out_stat, cancellable, error);
}

/* Checks that @node can go, which for a directory needs its entries. */
static gboolean
check_removable (DfsNode *node, gboolean as_dir, GCancellable *cancellable, GError **error)
{
  if (as_dir != (node->dir != NULL))
    return dfs_fail_errno (error, as_dir ? ENOTDIR : EISDIR, "Removing a file");
  if (!as_dir)
    return TRUE;
  /* If it cannot be listed, the sandbox decides. */
  g_autoptr (GError) failure = NULL;
  if (!dfs_lister_refresh_dir (dfs_cache_of (node)->lister, node, cancellable, &failure)
      && !g_error_matches (failure, DFS_ERRNO, EACCES))
    return dfs_propagate (error, &failure);
  return g_hash_table_size (node->dir->names) == 0
         || dfs_fail_errno (error, ENOTEMPTY, "Removing a directory");
}

/* Finds @name, if it exists, and checks that it can go. The result holds when this returns. */
static gboolean
find_victim (DfsNode *dir, const char *name, gboolean as_dir, DfsNode **out_node,
             GCancellable *cancellable, GError **error)
{
  for (;;)
    {
      *out_node = dfs_dir_find (dir, name);
      if (*out_node == NULL)
        return TRUE;
      g_autoptr (DfsNode) held = dfs_node_ref (*out_node);
      if (!check_removable (held, as_dir, cancellable, error))
        return FALSE;
      if (dfs_dir_find (dir, name) == held)
        return TRUE;
    }
}

/* The sandbox has never heard of it. */
static gboolean
is_only_local (DfsNode *node)
{
  return node->unborn && node->pending == 0 && node->dirty != NULL;
}

/* Describes what @pending removes. A file that is open gets a name in the scratch space. */
static gboolean
describe_victim (DfsPending *pending, DfsNode *victim, GError **error)
{
  DfsChange *change = &pending->change;
  if (victim == NULL || is_only_local (victim))
    {
      change->flags |= DFS_CHANGE_WAS_ABSENT;
      return TRUE;
    }
  if (!S_ISREG (victim->mode))
    return TRUE;
  if (victim->links > 1 && !dfs_dirty_commit (dfs_cache_of (victim)->queue, victim, error))
    return FALSE;
  change->flags |= DFS_CHANGE_WAS_FILE;
  change->assumed =
      victim->dirty != NULL ? victim->dirty->change.assumed : dfs_node_assume (victim);
  change->assumed.folders[0] = dfs_dir_assume (pending->dirs[0], NULL);
  if (victim->opens > 0 && victim->names->next == NULL
      && (change->assumed.size > 0 || victim->links > 1))
    {
      g_autofree char *id = dfs_random_id (16);
      change->keep_as = g_strconcat (victim->tree->probe->session, "/open.", id, NULL);
    }
  return TRUE;
}

/* A call that waits for the sandbox can fail after the name has gone here. The kernel then keeps
 * it.
 */
static void
prepare_to_lose_name (DfsNode *node)
{
  if (dfs_cache_of (node)->sync)
    dfs_node_expire_names (node);
}

static void
remove_name (DfsNode *dir, const char *name, const char *kept_as)
{
  DfsNode *node = dfs_dir_find (dir, name);
  prepare_to_lose_name (node);
  node->links = node->dir != NULL ? 0 : MAX (node->links, 1) - 1;
  dfs_node_touch (node, FALSE);
  node->kept_as = g_strdup (kept_as);
  touch_dir (dir, node->dir != NULL ? -1 : 0);
  if (node->names->next == NULL)
    dfs_dirty_orphan (dfs_cache_of (node)->queue, node);
  dfs_dir_detach (dir, name);
}

gboolean
dfs_node_remove (DfsNode *dir, const char *name, gboolean is_dir, GCancellable *cancellable,
                 GError **error)
{
  DFS_LOCK (&dir->tree->lock);
  DfsNode *found;
  if (!dfs_dir_prepare (dir, cancellable, error)
      || !find_victim (dir, name, is_dir, &found, cancellable, error))
    return FALSE;
  if (found == NULL)
    return dfs_fail_errno (error, ENOENT, "%s", name);
  g_autoptr (DfsNode) node = dfs_node_ref (found);
  g_autofree char *path = writable_path (dir, name, error);
  if (path == NULL || !dfs_refusals_check_claim (dfs_cache_of (dir)->refusals, path, error))
    return FALSE;

  g_autoptr (DfsPending) pending =
      change_in_dir (is_dir ? DFS_CHANGE_RMDIR : DFS_CHANGE_UNLINK, node, dir, path);
  if (!describe_victim (pending, node, error))
    return FALSE;
  g_autofree char *kept_as = g_strdup (pending->change.keep_as);
  if (!is_only_local (node) && !dfs_queue_add (dfs_cache_of (dir)->queue, &pending, error))
    return FALSE;
  remove_name (dir, name, kept_as);
  return dfs_writeback_confirm (dfs_cache_of (node)->writeback, node, path, cancellable, error);
}

static gboolean
move (DfsNode *dir, const char *name, DfsNode *new_dir, const char *new_name, gboolean exclusive,
      GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (dir);
  DfsNode *node = dfs_dir_use (dir, name);
  g_autofree char *source = writable_path (dir, name, error);
  g_autofree char *path = source != NULL ? writable_path (new_dir, new_name, error) : NULL;
  if (path == NULL || !dfs_refusals_check_claim (cache->refusals, source, error))
    return FALSE;
  if (dfs_path_is_within (path, source))
    return dfs_fail_errno (error, EINVAL, "Moving %s into itself", source);
  /* Half a file must not replace a whole one. */
  DfsNode *victim = dfs_dir_find (new_dir, new_name);
  if ((victim != NULL && node->dir == NULL
       && !dfs_refusals_check (cache->refusals, node, FALSE, error))
      || !dfs_dirty_commit (cache->queue, node, error))
    return FALSE;

  g_autoptr (DfsPending) pending = change_in_dir (DFS_CHANGE_RENAME, node, new_dir, path);
  pending->change.source = g_steal_pointer (&source);
  pending->change.flags |=
      (dfs_node_is_locked (dir) ? DFS_CHANGE_UNLOCK : 0) | (exclusive ? DFS_CHANGE_EXCLUSIVE : 0);
  pending->dirs[1] = dfs_node_ref (dir);
  pending->victim = victim != NULL && !is_only_local (victim) ? dfs_node_ref (victim) : NULL;
  if (!describe_victim (pending, victim, error))
    return FALSE;
  pending->change.assumed.folders[1] = dfs_dir_assume (dir, NULL);
  g_autofree char *kept_as = g_strdup (pending->change.keep_as);
  g_autofree char *old_path = g_strdup (pending->change.source);
  if (!dfs_queue_add (dfs_cache_of (dir)->queue, &pending, error))
    return FALSE;

  if (dir->tree->git_dirs != NULL)
    dfs_approvals_move (cache->approvals, old_path, path, node->dir != NULL);
  if (victim != NULL)
    remove_name (new_dir, new_name, kept_as);
  prepare_to_lose_name (node);
  dfs_dir_move (dir, name, new_dir, new_name);
  dfs_node_touch (node, FALSE);
  touch_dir (new_dir, node->dir != NULL);
  touch_dir (dir, node->dir != NULL ? -1 : 0);
  return dfs_writeback_confirm (dfs_cache_of (node)->writeback, node, path, cancellable, error);
}

static gboolean
is_same_file (const DfsNode *a, const DfsNode *b)
{
  return a->number == b->number
         || (a->links > 1 && b->links > 1 && a->base.ino != 0 && a->base.ino == b->base.ino
             && a->base.dev == b->base.dev && a->dir == NULL);
}

gboolean
dfs_node_rename (DfsNode *dir, const char *name, DfsNode *new_dir, const char *new_name,
                 guint flags, GCancellable *cancellable, GError **error)
{
  if (dir->tree != new_dir->tree || (flags & ~RENAME_NOREPLACE) != 0)
    return dfs_fail_errno (error, dir->tree != new_dir->tree ? EXDEV : EINVAL, "%s", name);
  DFS_LOCK (&dir->tree->lock);
  if (!dfs_dir_prepare (dir, cancellable, error)
      || !dfs_lister_refresh_dir (dfs_cache_of (new_dir)->lister, new_dir, cancellable, error))
    return FALSE;
  DfsNode *found = dfs_dir_find (dir, name);
  DfsNode *victim = dfs_dir_find (new_dir, new_name);
  if (found == NULL || (victim != NULL && flags != 0))
    return dfs_fail_errno (error, found == NULL ? ENOENT : EEXIST, "%s", name);
  if (victim != NULL && is_same_file (victim, found))
    return TRUE;

  g_autoptr (DfsNode) node = dfs_node_ref (found);
  if (!find_victim (new_dir, new_name, node->dir != NULL, &victim, cancellable, error))
    return FALSE;
  if (dfs_dir_find (dir, name) != node || victim == node)
    return dfs_fail_errno (error, ENOENT, "%s", name);
  return move (dir, name, new_dir, new_name, flags != 0, cancellable, error);
}
