#include "shell/plan.h"

#include "shell/archive.h"
#include "shell/tar.h"

enum
{
  MAX_REMOVAL_BYTES = 64 * 1024, /* the arguments of one rm */
  COPY_BYTES = 256 * 1024,
};

/* Either bytes in memory or an extent. */
typedef struct
{
  GBytes *bytes;
  DfsExtent extent;
} Part;

static void
part_clear (gpointer data)
{
  g_bytes_unref (((Part *) data)->bytes);
}

void
dfs_plan_add_bytes (DfsPlan *self, GByteArray *bytes)
{
  Part part = { .bytes = g_bytes_new (bytes->data, bytes->len) };
  g_array_append_val (self->parts, part);
  self->data_size += bytes->len;
}

void
dfs_plan_add_extents (DfsPlan *self, const DfsChange *change)
{
  for (guint i = 0; i < change->extents->len; i++)
    {
      Part part = { .extent = g_array_index (change->extents, DfsExtent, i) };
      g_array_append_val (self->parts, part);
      self->data_size += part.extent.length;
    }
}

void
dfs_plan_add_command (DfsPlan *self, const char *command, const char *path)
{
  g_string_append_printf (self->script, "&&%s", command);
  dfs_shell_append (self->script, path);
}

static void
add_number (DfsPlan *self, guint64 number)
{
  g_string_append_printf (self->script, " %" G_GUINT64_FORMAT, number);
}

/* With fewer digits, GNU chmod leaves a directory's set-id bits alone. */
static void
add_mode (DfsPlan *self, const DfsChange *change)
{
  g_string_append_printf (self->script, " %05o", change->mode & 07777);
}

static void
add_mtime (DfsPlan *self, const DfsChange *change)
{
  g_autofree char *seconds = dfs_format_seconds (change->mtime);
  if ((self->probe->tools & DFS_TOOL_TOUCH_NANO) == 0)
    g_strdelimit (seconds, ".", '\0');
  g_string_append_printf (self->script, " %s", seconds);
}

void
dfs_plan_add_attrs (DfsPlan *self, const DfsChange *change)
{
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0)
    {
      g_string_append (self->script, "&&chmod");
      add_mode (self, change);
      dfs_shell_append (self->script, change->path);
    }
  if ((change->flags & DFS_CHANGE_HAS_MTIME) != 0)
    {
      /* Only its owner may set the time of a file that others may write. */
      gboolean optional = change->extents != NULL;
      dfs_plan_add_command (self, optional ? "{ stamp" : "stamp", change->path);
      add_mtime (self, change);
      g_string_append (self->script, optional ? "||:;}" : "");
    }
}

void
dfs_plan_begin_step (DfsPlan *self)
{
  g_string_append (self->script, "run(){ :");
}

void
dfs_plan_end_step (DfsPlan *self, const DfsChange *last)
{
  g_string_append_printf (self->script, ";}\nstep %" G_GUINT64_FORMAT "||return\n", last->seq);
}

/* As `stat -c '%s %y'` prints it; also in whole seconds, which is all that some sandboxes set. */
static void
add_signatures (DfsPlan *self, guint64 size, gint64 mtime)
{
  gint64 fraction = (mtime % DFS_NANO + DFS_NANO) % DFS_NANO;
  g_autoptr (GDateTime) time = g_date_time_new_from_unix_utc ((mtime - fraction) / DFS_NANO);
  g_autofree char *text = g_date_time_format (time, "%Y-%m-%d %H:%M:%S");
  for (int i = 0; i < 2; i++)
    g_string_append_printf (self->script, " '%" G_GUINT64_FORMAT " %s.%09d +0000'", size, text,
                            i == 0 ? (int) fraction : 0);
}

static void
add_guard (DfsPlan *self, const DfsChange *change)
{
  gboolean was_file = (change->flags & DFS_CHANGE_WAS_FILE) != 0;
  if ((change->flags & DFS_CHANGE_GUARDED) == 0
      || (!was_file && (change->flags & DFS_CHANGE_WAS_ABSENT) == 0))
    return;

  /* A change that was interrupted may find its own result there. */
  gboolean is_put = change->kind == DFS_CHANGE_PUT;
  g_string_append (self->script, "&&{ false");
  if (was_file || is_put)
    {
      g_string_append (self->script, was_file ? "||same" : "||same 2>/dev/null");
      dfs_shell_append (self->script, change->path);
    }
  if (was_file)
    add_signatures (self, change->old_size, change->old_mtime);
  if (is_put)
    add_signatures (self, change->size, change->mtime);
  if (!was_file || change->extents == NULL)
    {
      g_string_append (self->script, "||absent");
      dfs_shell_append (self->script, change->path);
    }
  g_string_append (self->script, ";}");
}

/* Adds the data and the command that copies it into @file. Returns where the data ends there. */
static guint64
add_copy (DfsPlan *self, const DfsChange *change, const char *file)
{
  guint64 position = self->data_size;
  guint64 end = 0;
  dfs_plan_add_extents (self, change);
  g_string_append_printf (self->script, "&&copy %s", file);
  for (guint i = 0; i < change->extents->len;)
    {
      const DfsExtent *extents = (const DfsExtent *) (gpointer) change->extents->data;
      guint64 start = extents[i].offset;
      for (end = start; i < change->extents->len && extents[i].offset == end; i++)
        end += extents[i].length;
      add_number (self, start);
      add_number (self, position);
      add_number (self, end - start);
      position += end - start;
    }
  return end;
}

static void
add_resize (DfsPlan *self, const char *file, guint64 size)
{
  g_string_append_printf (self->script, "&&resize %s %" G_GUINT64_FORMAT, file, size);
}

static void
add_put (DfsPlan *self, const DfsChange *change, gboolean alone)
{
  static const char staged[] = "\"$staged\"";
  dfs_plan_add_command (self, "stage", change->path);
  if (alone && change->size > COPY_BYTES && dfs_change_data_size (change) == change->size)
    {
      dfs_plan_add_extents (self, change);
      add_resize (self, "\"$blob\"", change->size);
      g_string_append_printf (self->script, "&&mv -fT \"$blob\" %s", staged);
    }
  else
    {
      g_string_append_printf (self->script, "&&true >%s", staged);
      if (add_copy (self, change, staged) != change->size)
        add_resize (self, staged, change->size);
    }
  dfs_plan_add_command (self, "place", change->path);
  add_mode (self, change);
  add_mtime (self, change);
}

static void
add_write_in_place (DfsPlan *self, const DfsChange *change)
{
  g_autofree char *file = g_shell_quote (change->path);
  dfs_plan_add_command (self, "writable", change->path);
  if (change->kind == DFS_CHANGE_APPEND)
    {
      dfs_plan_add_command (self, "append", change->path);
      add_mode (self, change);
      add_number (self, self->data_size);
      add_number (self, dfs_change_data_size (change));
      dfs_plan_add_extents (self, change);
    }
  else
    {
      /* Where every byte is written anyway, the old blocks stay, as the disk may be full. */
      gboolean dense = dfs_change_data_size (change) == change->size;
      gboolean shrunk = change->kind == DFS_CHANGE_PUT || change->kept < change->old_size;
      if (shrunk && !dense)
        add_resize (self, file, change->kept);
      if ((add_copy (self, change, file) != change->size && change->kept != change->size)
          || (shrunk && dense))
        add_resize (self, file, change->size);
    }
  dfs_plan_add_attrs (self, change);
}

static void
add_action (DfsPlan *self, const DfsChange *change, gboolean alone)
{
  switch (change->kind)
    {
    case DFS_CHANGE_PUT:
    case DFS_CHANGE_PATCH:
    case DFS_CHANGE_APPEND:
      if (change->kind == DFS_CHANGE_PUT && (change->flags & DFS_CHANGE_IN_PLACE) == 0)
        add_put (self, change, alone);
      else
        add_write_in_place (self, change);
      break;
    case DFS_CHANGE_MKDIR:
    case DFS_CHANGE_MKFIFO:
      dfs_plan_add_command (self, change->kind == DFS_CHANGE_MKDIR ? "make_dir" : "make_fifo",
                            change->path);
      add_mode (self, change);
      break;
    case DFS_CHANGE_SYMLINK:
      dfs_plan_add_command (self, "make_symlink", change->path);
      dfs_shell_append (self->script, change->source);
      dfs_plan_add_attrs (self, change);
      break;
    case DFS_CHANGE_LINK:
    case DFS_CHANGE_RENAME:
      dfs_plan_add_command (self, change->kind == DFS_CHANGE_LINK ? "make_link" : "move",
                            change->source);
      dfs_shell_append (self->script, change->path);
      break;
    case DFS_CHANGE_UNLINK:
    case DFS_CHANGE_RMDIR:
      dfs_plan_add_command (self, change->kind == DFS_CHANGE_UNLINK ? "rm -f" : "remove_dir",
                            change->path);
      break;
    default:
      dfs_plan_add_attrs (self, change);
    }
}

static void
add_unlocking (DfsPlan *self, const DfsChange *change)
{
  g_string_append (self->script, ";}&&unlocked action");
  if (change->extents != NULL)
    dfs_shell_append (self->script, change->path);
  const char *paths[] = { change->path, dfs_change_origin (change) };
  for (gsize i = 0; i < G_N_ELEMENTS (paths) && paths[i] != NULL; i++)
    {
      g_autofree char *dir = g_path_get_dirname (paths[i]);
      dfs_shell_append (self->script, dir);
    }
}

static void
add_single (DfsPlan *self, const DfsChange *change, gboolean alone)
{
  gboolean unlock = (change->flags & DFS_CHANGE_UNLOCK) != 0;
  dfs_plan_begin_step (self);
  add_guard (self, change);
  if (change->keep_as != NULL)
    {
      dfs_plan_add_command (self, "keep", change->path);
      dfs_shell_append (self->script, change->keep_as);
    }
  g_string_append (self->script, unlock ? "&&action(){ :" : "");
  add_action (self, change, alone);
  if (unlock)
    add_unlocking (self, change);
  dfs_plan_end_step (self, change);
}

static gboolean
is_plain_removal (const DfsChange *change)
{
  return (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR)
         && (change->flags & (DFS_CHANGE_GUARDED | DFS_CHANGE_UNLOCK)) == 0
         && change->keep_as == NULL;
}

/* Returns how many changes it took. */
static guint
add_removals (DfsPlan *self, DfsChange *const *changes, guint count)
{
  g_autoptr (GString) files = g_string_new (NULL);
  g_autoptr (GString) dirs = g_string_new (NULL);
  guint taken = 0;
  for (; taken < count && is_plain_removal (changes[taken])
         && files->len + dirs->len < MAX_REMOVAL_BYTES;
       taken++)
    dfs_shell_append (changes[taken]->kind == DFS_CHANGE_UNLINK ? files : dirs,
                      changes[taken]->path);
  if (taken < 2)
    return 0;

  dfs_plan_begin_step (self);
  if (files->len > 0)
    g_string_append_printf (self->script, "&&rm -f%s", files->str);
  if (dirs->len > 0)
    g_string_append_printf (self->script, "&&rmdir%s", dirs->str);
  dfs_plan_end_step (self, changes[taken - 1]);
  return taken;
}

DfsPlan *
dfs_plan_new (DfsProbe *probe, DfsChange *const *changes, guint count, gboolean grouped)
{
  DfsPlan *self = g_new0 (DfsPlan, 1);
  self->probe = dfs_probe_ref (probe);
  self->script = g_string_new (NULL);
  self->parts = g_array_new (FALSE, FALSE, sizeof (Part));
  g_array_set_clear_func (self->parts, part_clear);

  for (guint i = 0; i < count;)
    {
      guint taken = grouped ? add_removals (self, changes + i, count - i) : 0;
      if (taken == 0 && grouped && (probe->tools & DFS_TOOL_TAR) != 0)
        taken = dfs_archive_add_step (self, changes + i, count - i);
      if (taken == 0)
        add_single (self, changes[i], count == 1);
      i += MAX (taken, 1);
    }
  return self;
}

void
dfs_plan_add_dir_times (DfsPlan *self, GHashTable *dir_times)
{
  GHashTableIter iter;
  gpointer path;
  gpointer mtime;
  g_hash_table_iter_init (&iter, dir_times);
  while (g_hash_table_iter_next (&iter, &path, &mtime))
    {
      g_string_append (self->script, "stamp");
      dfs_shell_append (self->script, path);
      add_mtime (self, &(DfsChange){ .mtime = *(gint64 *) mtime });
      g_string_append_c (self->script, '\n');
    }
}

void
dfs_plan_free (DfsPlan *self)
{
  dfs_probe_unref (self->probe);
  g_string_free (self->script, TRUE);
  g_array_unref (self->parts);
  g_free (self);
}

gboolean
dfs_plan_upload (DfsPlan *self, DfsUpload *upload, GError **error)
{
  g_autofree char *buffer = g_malloc (COPY_BYTES);
  for (guint i = 0; i < self->parts->len; i++)
    {
      const Part *part = &g_array_index (self->parts, Part, i);
      if (part->bytes != NULL
          && !dfs_upload_write (upload, g_bytes_get_data (part->bytes, NULL),
                                g_bytes_get_size (part->bytes), error))
        return FALSE;
      for (guint64 done = 0; done < part->extent.length; done += COPY_BYTES)
        {
          gsize size = MIN (COPY_BYTES, part->extent.length - done);
          if (!dfs_extent_read (&part->extent, done, buffer, size, error)
              || !dfs_upload_write (upload, buffer, size, error))
            return FALSE;
        }
    }
  return dfs_upload_write (upload, self->script->str, self->script->len, error);
}
