#include "shell/write/archive.h"

#include <sys/stat.h>

#include "base/wait.h"
#include "shell/probe.h"
#include "shell/write/stamps.h"
#include "shell/write/step.h"
#include "shell/write/tar.h"
#include "shell/write/upload.h"

enum
{
  MIN_CHANGES = 3,
  MEMBER_OVERHEAD = 32, /* among a program's arguments: quotes, or a scratch name */
  BLOCK_BYTES = 4096,
  MAX_TARS = 200, /* their undo functions call each other, and dash limits the depth */
};

typedef enum
{
  PLACE_NEW,       /* nothing is at its path */
  PLACE_OVERWRITE, /* into the file that is there */
  PLACE_REPLACE,   /* a new file, renamed over what is there */
} Placing;

typedef struct
{
  const char *path;        /* NULL once it is superseded */
  const DfsChange *origin; /* the first change to the file */
  const DfsChange *data;   /* the one that has its content */
  Placing placing;
  guint32 mode;
  gint64 mtime;
  gboolean exact_time;
} Member;

typedef struct
{
  gboolean exact_stamps;
  GPtrArray *members;
  GHashTable *by_path;
  GHashTable *dir_attrs; /* path to a DfsChange, which waits until the directory is filled */
  GHashTable *finished;  /* those of them that were there before, and get a new mode */
  GHashTable *parents;   /* the paths that must be directories, as tar would make them */
  GString *absent;       /* and those that must not exist */
  gsize argument_bytes;
  guint tars; /* at most: one for each run of members that are placed alike */
} Archive;

static void
drop_member (Archive *self, Member *member)
{
  g_hash_table_remove (self->by_path, member->path);
  member->path = NULL;
}

static void
add_member (Archive *self, Member member, const DfsChange *change)
{
  Member *old = g_hash_table_lookup (self->by_path, change->path);
  g_autofree char *parent = g_path_get_dirname (change->path);
  if (old != NULL)
    drop_member (self, old);
  else if (!g_hash_table_contains (self->by_path, parent))
    {
      g_hash_table_add (self->parents, g_strdup (parent));
      if (member.placing == PLACE_NEW)
        dfs_shell_append (self->absent, change->path);
    }

  guint count = self->members->len;
  self->tars +=
      count == 0 || ((Member *) self->members->pdata[count - 1])->placing != member.placing;
  member.path = change->path;
  Member *added = g_memdup2 (&member, sizeof member);
  g_ptr_array_add (self->members, added);
  g_hash_table_insert (self->by_path, change->path, added);
  self->argument_bytes += strlen (change->path) + MEMBER_OVERHEAD;

  DfsChange *attrs = g_hash_table_lookup (self->dir_attrs, parent);
  if (attrs != NULL && member.placing != PLACE_OVERWRITE)
    attrs->flags &= ~DFS_CHANGE_HAS_MTIME;
}

static void
set_attrs (Member *member, const DfsChange *change)
{
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0)
    member->mode = change->mode;
  if (change->kind == DFS_CHANGE_ATTRS && (change->flags & DFS_CHANGE_HAS_MTIME) == 0)
    return;
  member->mtime = change->mtime;
  member->exact_time = dfs_change_has_exact_time (change);
}

static void
add_content (Archive *self, Member member, const DfsChange *change)
{
  member.data = change;
  set_attrs (&member, change);
  add_member (self, member, change);
}

static gboolean
take_dir_attrs (Archive *self, const DfsChange *change)
{
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0
      && !g_hash_table_contains (self->by_path, change->path))
    {
      /* The owner must still be able to take the files back. */
      if ((change->mode & S_IRWXU) != S_IRWXU)
        return FALSE;
      g_hash_table_add (self->finished, change->path);
    }
  DfsChange *attrs = g_hash_table_lookup (self->dir_attrs, change->path);
  if (attrs == NULL)
    {
      attrs = g_memdup2 (change, sizeof *change);
      g_hash_table_insert (self->dir_attrs, change->path, attrs);
      self->argument_bytes += strlen (change->path) + 1;
    }
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0)
    attrs->mode = change->mode;
  if ((change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    {
      attrs->mtime = change->mtime;
      attrs->flags &= ~DFS_CHANGE_MTIME_IS_NOW;
    }
  attrs->flags |= change->flags;
  return TRUE;
}

/* One stat must be able to tell that the file is as assumed. */
static gboolean
can_overwrite (Archive *self, const DfsChange *change)
{
  return (change->flags & DFS_CHANGE_GUARDED) == 0 && change->assumed.ino != 0
         && (!self->exact_stamps || change->assumed.mtime != DFS_ANY_TIME);
}

/* For a change that makes a directory or a symlink, or gives a file all its content. */
static gboolean
take_content (Archive *self, const DfsChange *change)
{
  const Member *old = g_hash_table_lookup (self->by_path, change->path);
  Member member = { .origin = change, .mode = change->mode };
  if (old != NULL)
    member = *old;
  else if ((change->flags & DFS_CHANGE_WAS_ABSENT) == 0)
    member.placing = PLACE_OVERWRITE;
  if (change->kind == DFS_CHANGE_PATCH && (old == NULL || old->data->size > 0))
    return FALSE;
  if (old == NULL && member.placing == PLACE_OVERWRITE && !can_overwrite (self, change))
    return FALSE;
  add_content (self, member, change);
  return TRUE;
}

/* A file that this step would make can move or go without a trace. */
static gboolean
take_move (Archive *self, const DfsChange *change)
{
  Member *moved =
      g_hash_table_lookup (self->by_path, change->source != NULL ? change->source : change->path);
  if (moved == NULL || moved->placing != PLACE_NEW || moved->data->kind == DFS_CHANGE_MKDIR)
    return FALSE;
  if (change->kind != DFS_CHANGE_UNLINK)
    {
      const Member *old = g_hash_table_lookup (self->by_path, change->path);
      Member member = *moved;
      member.placing = old != NULL                                    ? old->placing
                       : (change->flags & DFS_CHANGE_WAS_ABSENT) != 0 ? PLACE_NEW
                                                                      : PLACE_REPLACE;
      if (member.placing == PLACE_OVERWRITE
          || (member.placing == PLACE_REPLACE && (change->flags & DFS_CHANGE_GUARDED) != 0))
        return FALSE;
      add_member (self, member, change);
    }
  drop_member (self, moved);
  return TRUE;
}

static gboolean
take_file_attrs (Archive *self, const DfsChange *change)
{
  Member *member = g_hash_table_lookup (self->by_path, change->path);
  /* BusyBox's tar gives a symlink no time. */
  if (member == NULL || (member->data->kind == DFS_CHANGE_SYMLINK && !self->exact_stamps))
    return FALSE;
  set_attrs (member, change);
  return TRUE;
}

static gboolean
is_packable (const DfsChange *change)
{
  return (change->flags & (DFS_CHANGE_UNLOCK | DFS_CHANGE_MAY_HAVE_RUN)) == 0
         && change->keep_as == NULL;
}

static gboolean
fits_whole (const DfsChange *change)
{
  return change->size <= DFS_MAX_SHARED_EXTENT_BYTES
         && dfs_change_data_size (change) == change->size;
}

/* A link and the removal of its source are a rename that never replaces. git makes objects so. */
static gboolean
is_move_by_link (DfsChange *const *changes, guint count)
{
  return count >= 2 && changes[0]->kind == DFS_CHANGE_LINK && changes[1]->kind == DFS_CHANGE_UNLINK
         && is_packable (changes[1]) && g_str_equal (changes[0]->source, changes[1]->path);
}

/* A removal and a new file under that name are a rename over it. git checks out so, and tar
 * unpacks. */
static gboolean
is_made_anew (Archive *self, DfsChange *const *changes, guint count)
{
  return count >= 2 && changes[0]->kind == DFS_CHANGE_UNLINK
         && (changes[0]->flags & DFS_CHANGE_GUARDED) == 0
         && (changes[1]->kind == DFS_CHANGE_PUT || changes[1]->kind == DFS_CHANGE_SYMLINK)
         && (changes[1]->flags & DFS_CHANGE_WAS_ABSENT) != 0 && is_packable (changes[1])
         && g_str_equal (changes[0]->path, changes[1]->path)
         && !g_hash_table_contains (self->by_path, changes[0]->path);
}

static gboolean
take_anew (Archive *self, const DfsChange *change)
{
  if (change->kind == DFS_CHANGE_PUT && !fits_whole (change))
    return FALSE;
  add_content (self, (Member){ .origin = change, .placing = PLACE_REPLACE, .mode = change->mode },
               change);
  return TRUE;
}

static gboolean
take_one (Archive *self, const DfsChange *change)
{
  switch (change->kind)
    {
    case DFS_CHANGE_PUT:
    case DFS_CHANGE_PATCH:
      return fits_whole (change) && take_content (self, change);
    case DFS_CHANGE_MKDIR:
      return (change->mode & S_IRWXU) == S_IRWXU && take_content (self, change);
    case DFS_CHANGE_SYMLINK:
      return take_content (self, change);
    case DFS_CHANGE_ATTRS:
      return ((change->flags & DFS_CHANGE_ON_DIR) != 0 ? take_dir_attrs : take_file_attrs) (self,
                                                                                            change);
    case DFS_CHANGE_RENAME:
    case DFS_CHANGE_UNLINK:
      return take_move (self, change);
    default:
      return FALSE;
    }
}

/* A change below such a directory may depend on its new mode, which comes last. */
static gboolean
is_below_finished_dir (Archive *self, const char *path)
{
  return dfs_path_lookup_above (self->finished, path) != NULL;
}

/* Returns how many of the first @changes it took. */
static guint
take (Archive *self, DfsChange *const *changes, guint count)
{
  if (count == 0 || !is_packable (changes[0]) || self->argument_bytes >= DFS_MAX_ARGUMENT_BYTES
      || self->tars >= MAX_TARS || is_below_finished_dir (self, changes[0]->path))
    return 0;
  if (is_move_by_link (changes, count))
    return take_move (self, changes[0]) ? 2 : 0;
  if (is_made_anew (self, changes, count))
    return take_anew (self, changes[1]) ? 2 : 0;
  return take_one (self, changes[0]) ? 1 : 0;
}

static void
add_overwrite_checks (Archive *self, DfsPlan *plan)
{
  g_autoptr (GString) paths = g_string_new (NULL);
  g_autoptr (GString) expected = g_string_new (NULL);
  const char *last_path = NULL;
  guint64 needed = 0;
  for (guint i = 0; i < self->members->len; i++)
    {
      const Member *member = self->members->pdata[i];
      if (member->path == NULL)
        continue;
      needed += member->data->size + BLOCK_BYTES;
      if (member->placing != PLACE_OVERWRITE)
        continue;
      const DfsAssumed *assumed = &member->origin->assumed;
      g_autofree char *mtime = dfs_format_seconds (assumed->mtime);
      g_string_append_printf (expected, "%s%" G_GUINT64_FORMAT " %x %" G_GUINT64_FORMAT " %s",
                              last_path != NULL ? "\n" : "", assumed->ino, assumed->mode,
                              assumed->size, self->exact_stamps ? mtime : "");
      dfs_shell_append (paths, last_path = member->path);
    }
  if (last_path == NULL)
    return;
  dfs_plan_add_text (plan, "&&are_writable%s&&[ \"$(stat -c '%%i %%f %%s %s'%s)\" = '%s' ]",
                     paths->str, self->exact_stamps ? "%.9Y" : "", paths->str, expected->str);
  /* tar empties each file first. On a nearly full disk the group fails, and single steps follow. */
  dfs_plan_add_text (plan, "&&has_ample_room %" G_GUINT64_FORMAT, needed);
  dfs_shell_append (plan->script, last_path);
}

static void
add_checks (Archive *self, DfsPlan *plan)
{
  GHashTableIter iter;
  gpointer parent;
  dfs_plan_add_text (plan, "&&are_dirs");
  g_hash_table_iter_init (&iter, self->parents);
  while (g_hash_table_iter_next (&iter, &parent, NULL))
    dfs_shell_append (plan->script, parent);
  dfs_plan_add_text (plan, "&&absent%s", self->absent->str);
  add_overwrite_checks (self, plan);
}

static void
add_to_tar (DfsPlan *plan, const Member *member, const char *path)
{
  gboolean is_file = member->data->extents != NULL;
  DfsAttrs attrs = { .mode = (member->mode & 07777) | (is_file ? S_IFREG : 0),
                     .size = member->data->size,
                     .mtime = member->mtime,
                     .uid = plan->probe->uid,
                     .gid = plan->probe->gid };
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  dfs_tar_append_header (bytes, path, &attrs, member->data->source);
  dfs_plan_add_bytes (plan, bytes);
  if (!is_file)
    return;
  dfs_plan_add_extents (plan, member->data);
  dfs_tar_append_padding (g_byte_array_set_size (bytes, 0), attrs.size);
  dfs_plan_add_bytes (plan, bytes);
}

/* For any user but root, BusyBox's tar only passes the mode to open() or mkdir(). */
static gboolean
needs_chmod (const Member *member)
{
  return (member->mode & (S_ISUID | S_ISGID)) != 0
         || (member->placing == PLACE_OVERWRITE
             && ((member->mode ^ member->origin->assumed.mode) & 07777) != 0);
}

/* Neighbours with one mode share a process. */
static void
append_chmod (GString *chmods, guint32 *last_mode, guint32 mode, const char *path)
{
  if (chmods->len == 0 || mode != *last_mode)
    g_string_append_printf (chmods, "&&chmod %o", mode & 07777);
  *last_mode = mode;
  dfs_shell_append (chmods, path);
}

/* One tar, for the members from @first on that are placed as it is. Returns the next member. Its
 * function undo_FIRST takes back what it and the earlier ones made. */
static guint
add_tar (Archive *self, DfsPlan *plan, guint first, const char *earlier_undo)
{
  Placing placing = ((Member *) self->members->pdata[first])->placing;
  g_autofree char *id = dfs_random_id (8);
  g_autoptr (GString) unpacked = g_string_new (NULL);
  g_autoptr (GString) seqs = g_string_new (NULL);
  g_autoptr (GString) symlinks = g_string_new (NULL);
  g_autoptr (GString) dated_back = g_string_new (NULL);
  g_autoptr (GString) moves = g_string_new (NULL);
  g_autoptr (GString) chmods = g_string_new (NULL);
  guint32 last_mode = 0;
  guint64 start = plan->data_size;
  if (placing == PLACE_REPLACE)
    plan->stable_size = MIN (plan->stable_size, start); /* its names are random */
  guint next = first;
  for (; next < self->members->len; next++)
    {
      const Member *member = self->members->pdata[next];
      if (member->path == NULL)
        continue;
      if (member->placing != placing)
        break;
      g_autofree char *dir = g_path_get_dirname (member->path);
      g_autofree char *staged = g_strdup_printf ("%s/" DFS_RESERVED_PREFIX "%s.%u", dir, id, next);
      const char *path = placing == PLACE_REPLACE ? staged : member->path;
      add_to_tar (plan, member, path);
      dfs_shell_append (unpacked, path);
      g_string_append_printf (seqs, " %" G_GUINT64_FORMAT, member->origin->seq);
      if (!self->exact_stamps && !member->exact_time && member->data->extents != NULL)
        dfs_shell_append (dated_back, path);
      if (member->data->kind == DFS_CHANGE_SYMLINK)
        dfs_shell_append (symlinks, path);
      if (needs_chmod (member))
        append_chmod (chmods, &last_mode, member->mode, path);
      if (placing != PLACE_REPLACE)
        continue;
      g_string_append (moves, "&&mv -fT");
      dfs_shell_append (moves, staged);
      dfs_shell_append (moves, member->path);
    }
  g_autoptr (GByteArray) end = g_byte_array_new ();
  dfs_tar_append_end (end);
  dfs_plan_add_bytes (plan, end);

  gboolean makes_files = placing != PLACE_OVERWRITE;
  dfs_plan_add_text (plan,
                     "&&made_%u(){ \"$@\"%s;}&&undo_%u(){ made_%u take_back;%s;}&&undo=undo_%u",
                     first, makes_files ? unpacked->str : "", first, first, earlier_undo, first);
  if (placing == PLACE_REPLACE)
    dfs_plan_add_text (plan, "&&made_%u will_stage", first);
  dfs_plan_add_text (plan, "&&unpack %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s", start,
                     plan->data_size - start, makes_files ? "-k" : "--overwrite");
  /* Some releases of BusyBox skip a symlink that leads out. */
  if (symlinks->len > 0)
    dfs_plan_add_text (plan, "&&are_links%s", symlinks->str);
  if (makes_files)
    dfs_plan_add_text (plan, "&&made_%u identify '%s'", first, seqs->str);
  if (dated_back->len > 0)
    dfs_plan_add_text (plan, "&&touch -c%s", dated_back->str);
  dfs_plan_add_text (plan, "%s%s", chmods->str, moves->str);
  return next;
}

static gint
compare_deepest_first (gconstpointer a, gconstpointer b)
{
  return strcmp (((const DfsChange *) b)->path, ((const DfsChange *) a)->path);
}

/* Whether it can be applied together with others, in any order. */
static gboolean
keeps_dir_open (const DfsChange *attrs)
{
  return (attrs->mode & S_IXUSR) != 0 && (attrs->flags & DFS_CHANGE_MTIME_IS_NOW) == 0;
}

static void
add_dir_attrs (Archive *self, DfsPlan *plan)
{
  g_autoptr (GList) dirs =
      g_list_sort (g_hash_table_get_values (self->dir_attrs), compare_deepest_first);
  g_autoptr (GPtrArray) chmods = g_ptr_array_new ();
  g_autoptr (GArray) stamps = g_array_new (FALSE, FALSE, sizeof (DfsStamp));
  for (GList *link = dirs; link != NULL; link = link->next)
    {
      DfsChange *attrs = link->data;
      DfsStamp stamp = { attrs->path, attrs->mtime, attrs->mode };
      if (keeps_dir_open (attrs) && (attrs->flags & DFS_CHANGE_HAS_MODE) != 0)
        g_ptr_array_add (chmods, attrs);
      if (keeps_dir_open (attrs) && (attrs->flags & DFS_CHANGE_HAS_MTIME) != 0)
        g_array_append_val (stamps, stamp);
    }
  dfs_step_add_chmods (plan, chmods);
  dfs_plan_add_text (plan, "&&begin_stamps");
  dfs_stamps_add (plan, stamps, TRUE);
  dfs_plan_add_text (plan, "&&all_stamped");
  for (GList *link = dirs; link != NULL; link = link->next)
    if (!keeps_dir_open (link->data))
      dfs_step_add_change (plan, link->data, FALSE);
}

static void
add_commands (Archive *self, DfsPlan *plan)
{
  add_checks (self, plan);
  dfs_plan_add_text (plan, "&&{ undo=:");
  char undo[32] = ":";
  for (guint i = 0; i < self->members->len;)
    {
      guint first = i++;
      if (((Member *) self->members->pdata[first])->path == NULL)
        continue;
      i = add_tar (self, plan, first, undo);
      g_snprintf (undo, sizeof undo, "undo_%u", first);
    }
  add_dir_attrs (self, plan);
  dfs_plan_add_text (plan, "||{ $undo;false;};}");
}

guint
dfs_archive_add_step (DfsPlan *plan, DfsChange *const *changes, guint count)
{
  g_autoptr (GPtrArray) members = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) by_path = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GHashTable) dir_attrs = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  g_autoptr (GHashTable) finished = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GHashTable) parents = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GString) absent = g_string_new (NULL);
  Archive self = { .exact_stamps = (plan->probe->tools & DFS_TOOL_TOUCH_NANO) != 0,
                   .members = members,
                   .by_path = by_path,
                   .dir_attrs = dir_attrs,
                   .finished = finished,
                   .parents = parents,
                   .absent = absent };

  guint taken = 0;
  for (guint more; (more = take (&self, changes + taken, count - taken)) > 0;)
    taken += more;
  if (taken < MIN_CHANGES)
    return 0;
  dfs_plan_begin_step (plan);
  dfs_step_add_folder_checks (plan, changes, taken);
  add_commands (&self, plan);
  dfs_plan_end_step (plan, "group", changes[taken - 1]->seq, "");
  return taken;
}
