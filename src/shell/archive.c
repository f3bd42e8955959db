#include "shell/archive.h"

#include <sys/stat.h>

#include "base/wait.h"
#include "shell/probe.h"
#include "shell/tar.h"

enum
{
  MIN_CHANGES = 3,
  MAX_MEMBER_BYTES = 8 * 1024 * 1024,
};

typedef struct
{
  const char *path; /* NULL once it is superseded */
  const DfsChange *change;
  guint32 mode;
  gint64 mtime;
  gboolean fresh; /* nothing was at the path before this step */
} Member;

typedef struct
{
  GPtrArray *members;
  GHashTable *by_path;
  GHashTable *dir_attrs; /* path to a DfsChange, which waits until the directory is filled */
} Archive;

static void
drop_member (Archive *self, Member *member)
{
  g_hash_table_remove (self->by_path, member->path);
  member->path = NULL;
}

/* Returns %FALSE if the step cannot keep the change's guard. */
static gboolean
add_member (Archive *self, Member member, const DfsChange *change)
{
  Member *old = g_hash_table_lookup (self->by_path, change->path);
  member.path = change->path;
  member.fresh = old != NULL ? old->fresh : (change->flags & DFS_CHANGE_WAS_ABSENT) != 0;
  if (!member.fresh && old == NULL && (change->flags & DFS_CHANGE_GUARDED) != 0)
    return FALSE;
  if (old != NULL)
    drop_member (self, old);

  Member *added = g_memdup2 (&member, sizeof member);
  g_ptr_array_add (self->members, added);
  g_hash_table_insert (self->by_path, change->path, added);

  g_autofree char *parent = g_path_get_dirname (change->path);
  DfsChange *attrs = g_hash_table_lookup (self->dir_attrs, parent);
  if (attrs != NULL)
    attrs->flags &= ~DFS_CHANGE_HAS_MTIME;
  return TRUE;
}

static gboolean
take_attrs (Archive *self, const DfsChange *change)
{
  guint32 *mode;
  gint64 *mtime;
  if ((change->flags & DFS_CHANGE_ON_DIR) != 0)
    {
      /* Deferring a mode that lets the owner in would keep the archive out. */
      if ((change->flags & DFS_CHANGE_HAS_MODE) != 0
          && !g_hash_table_contains (self->by_path, change->path))
        return FALSE;
      DfsChange *attrs = g_hash_table_lookup (self->dir_attrs, change->path);
      if (attrs == NULL)
        {
          attrs = g_memdup2 (change, sizeof *change);
          g_hash_table_insert (self->dir_attrs, change->path, attrs);
        }
      attrs->flags |= change->flags;
      mode = &attrs->mode;
      mtime = &attrs->mtime;
    }
  else
    {
      Member *member = g_hash_table_lookup (self->by_path, change->path);
      if (member == NULL)
        return FALSE;
      mode = &member->mode;
      mtime = &member->mtime;
    }
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0)
    *mode = change->mode;
  if ((change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    *mtime = change->mtime;
  return TRUE;
}

/* A file that this step would make, and which can therefore move or go without a trace. */
static Member *
find_new_file (Archive *self, const char *path)
{
  Member *member = g_hash_table_lookup (self->by_path, path);
  return member != NULL && member->fresh && member->change->kind == DFS_CHANGE_PUT ? member : NULL;
}

static gboolean
take (Archive *self, const DfsChange *change)
{
  if ((change->flags & (DFS_CHANGE_UNLOCK | DFS_CHANGE_IN_PLACE)) != 0 || change->keep_as != NULL)
    return FALSE;
  Member member = { .change = change, .mode = change->mode, .mtime = change->mtime };
  Member *moved;
  switch (change->kind)
    {
    case DFS_CHANGE_PUT:
      return change->size <= MAX_MEMBER_BYTES && dfs_change_data_size (change) == change->size
             && add_member (self, member, change);
    case DFS_CHANGE_MKDIR:
      return (change->mode & S_IRWXU) == S_IRWXU && add_member (self, member, change);
    case DFS_CHANGE_ATTRS:
      return take_attrs (self, change);
    case DFS_CHANGE_RENAME:
    case DFS_CHANGE_UNLINK:
      moved = find_new_file (self, change->source != NULL ? change->source : change->path);
      if (moved == NULL
          || (change->kind == DFS_CHANGE_RENAME && !add_member (self, *moved, change)))
        return FALSE;
      drop_member (self, moved);
      return TRUE;
    default:
      return FALSE;
    }
}

static void
add_to_plan (DfsPlan *plan, const Member *member, const char *path)
{
  gboolean is_dir = member->change->kind == DFS_CHANGE_MKDIR;
  DfsAttrs attrs = { .mode = (member->mode & 07777) | (is_dir ? S_IFDIR : S_IFREG),
                     .size = member->change->size,
                     .mtime = member->mtime,
                     .uid = plan->probe->uid,
                     .gid = plan->probe->gid };
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  dfs_tar_append_header (bytes, path, &attrs);
  dfs_plan_add_bytes (plan, bytes);
  if (is_dir)
    return;
  dfs_plan_add_extents (plan, member->change);
  dfs_tar_append_padding (g_byte_array_set_size (bytes, 0), attrs.size);
  dfs_plan_add_bytes (plan, bytes);
}

static gint
compare_deepest_first (gconstpointer a, gconstpointer b)
{
  return strcmp (((const DfsChange *) b)->path, ((const DfsChange *) a)->path);
}

/* tar overwrites nothing. From the first file that replaces another, files are unpacked under
 * scratch names and renamed, so that they still appear in order. */
static void
add_step (Archive *self, DfsPlan *plan)
{
  g_autofree char *id = dfs_random_id (8);
  g_autoptr (GString) fresh = g_string_new (NULL);
  g_autoptr (GString) made = g_string_new (NULL);
  g_autoptr (GString) moves = g_string_new (NULL);
  guint64 start = plan->data_size;
  for (guint i = 0; i < self->members->len; i++)
    {
      const Member *member = self->members->pdata[i];
      if (member->path == NULL)
        continue;
      gboolean is_file = member->change->kind == DFS_CHANGE_PUT;
      g_autofree char *staged = NULL;
      if (is_file && (!member->fresh || moves->len > 0))
        {
          g_autofree char *dir = g_path_get_dirname (member->path);
          staged = g_strdup_printf ("%s/" DFS_RESERVED_PREFIX "%s.%u", dir, id, i);
          g_string_append (moves, "&&mv -fT");
          dfs_shell_append (moves, staged);
          dfs_shell_append (moves, member->path);
        }
      if (member->fresh)
        dfs_shell_append (fresh, member->path);
      if (is_file)
        dfs_shell_append (made, staged != NULL ? staged : member->path);
      add_to_plan (plan, member, staged != NULL ? staged : member->path);
    }

  if (plan->data_size > start)
    {
      g_autoptr (GByteArray) end = g_byte_array_new ();
      dfs_tar_append_end (end);
      dfs_plan_add_bytes (plan, end);
      g_string_append_printf (plan->script,
                              "&&absent%s&&{ unpack %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT
                              "%s||{ printf '%%s\\0'%s|xargs -0 rm -f;false;};}",
                              fresh->str, start, plan->data_size - start, moves->str, made->str);
    }
  g_autoptr (GList) dirs =
      g_list_sort (g_hash_table_get_values (self->dir_attrs), compare_deepest_first);
  for (GList *link = dirs; link != NULL; link = link->next)
    dfs_plan_add_attrs (plan, link->data);
}

guint
dfs_archive_add_step (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GPtrArray) members = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) by_path = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GHashTable) dir_attrs = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  Archive self = { members, by_path, dir_attrs };

  guint taken = 0;
  while (taken < count && take (&self, changes[taken]))
    taken++;
  if (taken < MIN_CHANGES)
    return 0;
  dfs_plan_begin_step (plan);
  add_step (&self, plan);
  dfs_plan_end_step (plan, changes[taken - 1]);
  return taken;
}
