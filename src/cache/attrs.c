/* Reading and changing a node's attributes. */
#include <limits.h>
#include <unistd.h>

#include "cache/guard.h"
#include "shell/read/listing.h"

void
dfs_node_peek (DfsNode *self, struct stat *out_stat)
{
  DFS_LOCK (&self->tree->lock);
  dfs_node_fill_stat (self, out_stat);
}

/* Listing a sandbox's directory stats files/, and that must work in any state and start nothing. */
static gboolean
refresh_any (DfsNode *self, GCancellable *cancellable, GError **error)
{
  if (self != self->tree->root)
    return dfs_lister_refresh_node (dfs_cache_of (self)->lister, self, cancellable, error);
  g_autoptr (GError) failure = NULL;
  if (!self->dir->listed
      || dfs_lister_refresh_dir (dfs_cache_of (self)->lister, self, cancellable, &failure))
    return TRUE;
  return !(dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
         || dfs_propagate (error, &failure);
}

/* A reader that is told of a smaller size stops there, and makes no read that could fail. */
static gboolean
refresh_for_reply (DfsNode *self, GCancellable *cancellable, GError **error)
{
  return refresh_any (self, cancellable, error)
         && (!self->reads_unsafe
             || dfs_version_confirm (dfs_cache_of (self)->downloader, self, cancellable, error));
}

/* After this the kernel has the size, or takes it from the next read that comes up short. */
static gboolean
prepare_to_send_size (DfsNode *self, GCancellable *cancellable, GError **error)
{
  guint notices = self->tree->notices;
  self->getattrs++;
  gboolean ok = refresh_for_reply (self, cancellable, error);
  while (ok && self->kernel_size_is_stale && self->stale_pages > 0)
    ok = dfs_may_wait (cancellable, error) && dfs_tree_wait (self->tree, cancellable, error);
  self->getattrs--;
  if (!ok)
    return FALSE;
  self->reads_unsafe = FALSE;
  dfs_node_note_size_sent (self, notices);
  return TRUE;
}

gboolean
dfs_node_getattr (DfsNode *self, struct stat *out_stat, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->tree->lock);
  gboolean may_be_named = !self->lost || self->expiring > 0;
  if (!prepare_to_send_size (self, cancellable, error))
    return FALSE;
  /* The kernel may have come by a name that it kept. ESTALE makes it look that up again. */
  gboolean is_gone = self->lost || (self->names == NULL && self->expiring > 0);
  if (is_gone && may_be_named && self->opens == 0 && !dfs_node_is_pinned (self))
    return dfs_fail_errno (error, ESTALE, "Using a name that has gone");
  dfs_node_fill_stat (self, out_stat);
  if (self->lost)
    out_stat->st_nlink = 0;
  return TRUE;
}

gint64
dfs_node_lease (DfsNode *self, struct stat *out_stat)
{
  DFS_LOCK (&self->tree->lock);
  DfsNode *dir = dfs_node_parent (self);
  gint64 lease =
      dir != NULL
          ? dfs_node_grant_lease (self, dfs_lister_fresh_until (dfs_cache_of (self)->lister, dir))
          : 0;
  if (lease > 0)
    dfs_node_fill_stat (self, out_stat);
  return lease;
}

gboolean
dfs_node_access (DfsNode *self, int mask, DfsCallFlags call, GCancellable *cancellable,
                 GError **error)
{
  DFS_LOCK (&self->tree->lock);
  return refresh_any (self, cancellable, error) && dfs_node_permits (self, mask, error)
         && ((mask & X_OK) == 0 || dfs_guard_check_execute (self, FALSE, call, error));
}

static gboolean
is_now (const struct timespec *time)
{
  return time != NULL && time->tv_nsec == UTIME_NOW;
}

static gint64
to_nanoseconds (DfsNode *self, const struct timespec *time)
{
  if (is_now (time))
    return dfs_sandbox_clock_now (&self->tree->clock);
  return CLAMP (time->tv_sec, -DFS_MAX_SECONDS, DFS_MAX_SECONDS) * DFS_NANO + time->tv_nsec;
}

static gboolean
queue_attrs (DfsNode *self, DfsChangeFlags flags, guint32 mode, gint64 mtime, GError **error)
{
  DfsQueue *queue = dfs_cache_of (self)->queue;
  if (!dfs_dirty_commit (queue, self, error))
    return FALSE;
  g_autoptr (DfsPending) pending = dfs_pending_new (DFS_CHANGE_ATTRS, self, dfs_node_path (self));
  DfsChange *change = &pending->change;
  change->flags |= flags;
  change->mode = mode;
  change->mtime = mtime;
  /* The kernel does not say whether this came through a descriptor. If it may have, it must not
   * reach a file that has taken the name since. */
  if (self->opens > 0 && ((flags & DFS_CHANGE_HAS_MODE) != 0 || dfs_change_has_exact_time (change)))
    {
      change->flags |= DFS_CHANGE_WAS_FILE;
      change->assumed = dfs_node_assume (self);
      change->assumed.opened_at = self->links > 1 ? 0 : self->opened_at;
    }
  if (self->names != NULL)
    change->assumed.folders[0] =
        dfs_dir_assume (dfs_node_parent (self),
                        (change->flags & DFS_CHANGE_WAS_FILE) != 0 ? &change->assumed : NULL);
  return dfs_queue_add (queue, &pending, error);
}

static gboolean
change_attrs (DfsNode *self, const DfsAttrChange *change, GError **error)
{
  guint32 mode =
      change->mode != NULL ? (self->mode & S_IFMT) | (*change->mode & 07777) : self->mode;
  gint64 mtime = change->mtime != NULL ? to_nanoseconds (self, change->mtime) : self->mtime;
  DfsChangeFlags flags = (change->mode != NULL ? DFS_CHANGE_HAS_MODE : 0)
                         | (change->mtime != NULL ? DFS_CHANGE_HAS_MTIME : 0)
                         | (is_now (change->mtime) ? DFS_CHANGE_MTIME_IS_NOW : 0);
  gboolean carried = !dfs_cache_of (self)->sync && dfs_dirty_carry_attrs (self, flags);
  gboolean has_path = self->names != NULL || self == self->tree->root;
  if (!carried && has_path && !queue_attrs (self, flags, mode, mtime, error))
    return FALSE;
  self->mode = mode;
  self->mode_is_ours |= change->mode != NULL;
  self->mtime = mtime;
  dfs_node_touch (self, FALSE);
  return TRUE;
}

static gboolean
may_change (DfsNode *self, DfsFile *file, const DfsAttrChange *change, GError **error)
{
  const DfsProbe *probe = self->tree->probe;
  if (self->lost)
    return dfs_fail_errno (error, ESTALE, "Changing a file that someone else removed");
  if (change->size != NULL && !S_ISREG (self->mode))
    return dfs_fail_errno (error, S_ISDIR (self->mode) ? EISDIR : EINVAL, "Truncating");
  if (change->mode != NULL && S_ISLNK (self->mode))
    return dfs_fail_errno (error, EOPNOTSUPP, "Setting a link's mode");
  if (!dfs_node_check_claim (self, error))
    return FALSE;
  if (change->size != NULL)
    return file != NULL || dfs_node_permits (self, W_OK, error);
  if (probe->uid == 0 || probe->uid == self->base.uid)
    return TRUE;
  if (change->mode == NULL && is_now (change->mtime) && is_now (change->atime))
    return dfs_node_permits (self, W_OK, error);
  return dfs_fail_errno (error, EPERM, "Changing another user's file");
}

gboolean
dfs_node_setattr (DfsNode *self, DfsFile *file, const DfsAttrChange *change, struct stat *out_stat,
                  GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&cache->tree->lock);
  /* A truncation sets the time by itself. */
  gboolean has_attrs =
      change->mode != NULL
      || (change->mtime != NULL && (change->size == NULL || !is_now (change->mtime)));
  if (has_attrs || change->size != NULL)
    {
      if (!(self == self->tree->root ? dfs_lister_refresh_dir : dfs_lister_refresh_node) (
              cache->lister, self, cancellable, error)
          || !dfs_writeback_admit (cache->writeback, cancellable, error)
          || !may_change (self, file, change, error))
        return FALSE;
      /* Through a descriptor, data may follow; else nothing will close the file. */
      DfsAccess access =
          file != NULL ? file->access : (DfsAccess){ dfs_node_get_name_id (self), DFS_ANY_TIME };
      if (change->size != NULL
          && (!dfs_dirty_truncate (cache->queue, self, access, *change->size, error)
              || (file == NULL && !dfs_dirty_commit (cache->queue, self, error))))
        return FALSE;
      if (has_attrs && !change_attrs (self, change, error))
        return FALSE;
      g_autofree char *path = cache->sync ? dfs_node_path (self) : NULL;
      if (!dfs_writeback_confirm (cache->writeback, self, path, cancellable, error))
        return FALSE;
    }
  if (change->atime != NULL)
    self->atime = to_nanoseconds (self, change->atime);
  dfs_node_fill_stat (self, out_stat);
  return TRUE;
}

gboolean
dfs_node_statfs (DfsNode *self, struct statvfs *out_stat, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&cache->tree->lock);
  if (!dfs_source_check (&cache->source, error))
    return FALSE;
  if (dfs_monotonic_time () < cache->space_expires_at)
    {
      *out_stat = cache->space;
      return TRUE;
    }
  if (!dfs_may_wait (cancellable, error))
    return FALSE;

  g_mutex_unlock (&cache->tree->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (cache->source.remote, cancellable, error);
  gboolean ok = probe != NULL
                && dfs_stat_file_system (cache->source.remote, probe, out_stat, cancellable, error);
  g_mutex_lock (&cache->tree->lock);
  if (ok)
    {
      cache->space = *out_stat;
      cache->space_expires_at = dfs_monotonic_time () + dfs_source_get_timeout (&cache->source);
    }
  return ok;
}

char *
dfs_node_readlink (DfsNode *self, gboolean *out_is_hook, GError **error)
{
  DFS_LOCK (&self->tree->lock);
  if (!dfs_source_check (&dfs_cache_of (self)->source, error))
    return NULL;
  g_autofree char *shown = S_ISLNK (self->mode) ? dfs_node_show_target (self) : NULL;
  if (shown == NULL || strlen (shown) >= PATH_MAX)
    {
      dfs_fail_errno (error, shown == NULL ? EINVAL : ENAMETOOLONG, "Reading a link");
      return NULL;
    }
  return dfs_guard_check_link (self, out_is_hook, error) ? g_steal_pointer (&shown) : NULL;
}
