#include "cache/journal/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "base/report.h"
#include "base/wait.h"
#include "cache/journal/segment.h"

enum
{
  FORMAT_VERSION = 1,
  COPY_BYTES = 256 * 1024,
  MOVED_FROM_BYTES = 1024 * 1024,
  NAME_DIGITS = 6,
};

char *
dfs_rescue_choose_dir (const char *state_dir, const char *pool, const char *sandbox)
{
  g_autoptr (GDateTime) now = g_date_time_new_now_utc ();
  g_autofree char *time = g_date_time_format (now, "%Y%m%dT%H%M%SZ");
  g_autofree char *id = dfs_random_id (NAME_DIGITS);
  g_autofree char *name = g_strjoin ("-", time, id, NULL);
  return g_build_filename (state_dir, "refused", pool, sandbox, name, NULL);
}

static gboolean
make_dir (const char *dir, GError **error)
{
  return g_mkdir_with_parents (dir, 0700) == 0 || dfs_fail_errno (error, errno, "Making %s", dir);
}

gboolean
dfs_rescue_moves_data (const DfsChange *change)
{
  return change->kept_in != NULL && dfs_change_data_size (change) >= MOVED_FROM_BYTES;
}

/* Writes the extent at @offset. The file is filled in order, so after an earlier try its size tells
 * how much is there already, and perhaps no longer in the journal. */
static gboolean
copy_extent (int fd, const DfsChange *change, const DfsExtent *extent, guint64 offset,
             gboolean moves, GError **error)
{
  g_autofree char *buffer = g_malloc (MIN (COPY_BYTES, extent->length));
  off_t file_size = lseek (fd, 0, SEEK_END);
  guint64 there = MAX (file_size, 0);
  for (guint64 done = MAX (there, offset) - offset; done < extent->length; done += COPY_BYTES)
    {
      gsize size = MIN (COPY_BYTES, extent->length - done);
      if (!dfs_extent_read (extent, done, buffer, size, error))
        return FALSE;
      if (!dfs_write_at (fd, buffer, size, offset + done))
        return dfs_fail_errno (error, errno, "Keeping the bytes of %s", change->path);
      /* From a little way back, for the block that the last piece shares with this one. */
      guint64 from = MAX (done, COPY_BYTES) - COPY_BYTES;
      if (moves)
        fallocate (extent->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                   (off_t) (extent->position + from), (off_t) (done + size - from));
    }
  return TRUE;
}

/* An append holds just its own bytes. The others have theirs at their offsets, unless this file
 * system has no file of that size. */
static gboolean
copy_extents (int fd, const DfsChange *change, json_object *line, GError **error)
{
  gboolean is_append = change->kind == DFS_CHANGE_APPEND;
  gboolean packed = !is_append && lseek (fd, (off_t) change->size, SEEK_SET) < 0;
  gboolean moves = dfs_rescue_moves_data (change);
  json_object *ranges =
      packed || change->kind == DFS_CHANGE_PATCH ? dfs_json_add_array (line, "ranges") : NULL;
  if (packed)
    json_object_object_add (line, "packed", json_object_new_boolean (TRUE));

  guint64 total = 0;
  for (guint i = 0; i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      if (!copy_extent (fd, change, extent, packed || is_append ? total : extent->offset, moves,
                        error))
        return FALSE;
      total += extent->length;
      if (ranges == NULL)
        continue;
      json_object *range = json_object_new_object ();
      dfs_json_set_int (range, "offset", (gint64) extent->offset);
      dfs_json_set_int (range, "length", (gint64) extent->length);
      json_object_array_add (ranges, range);
    }
  if (change->kind == DFS_CHANGE_PUT && !packed && ftruncate (fd, (off_t) change->size) != 0)
    return dfs_fail_errno (error, errno, "Keeping the bytes of %s", change->path);
  return TRUE;
}

static gboolean
write_data (const char *dir, const DfsChange *change, json_object *line, GError **error)
{
  g_autofree char *base = g_path_get_basename (change->path);
  g_autofree char *name = g_strdup_printf ("%" G_GUINT64_FORMAT "-%.200s", change->seq, base);
  g_strcanon (name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ".-", '_');
  g_autofree char *path = g_build_filename (dir, name, NULL);
  dfs_json_set_string (line, "file", name);
  dfs_json_set_int (line, "size", (gint64) change->size);

  int fd = open (path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0)
    return dfs_fail_errno (error, errno, "Making %s", path);
  gboolean ok = copy_extents (fd, change, line, error);
  close (fd);
  if (!ok && !dfs_rescue_moves_data (change))
    unlink (path);
  return ok;
}

static void
set_path (json_object *line, const char *key, const char *path)
{
  dfs_json_set_string (line, key, path);
  if (g_utf8_validate (path, -1, NULL))
    return;
  g_autofree char *exact_key = g_strconcat (key, "_base64", NULL);
  g_autofree char *exact = g_base64_encode ((const guchar *) path, strlen (path));
  dfs_json_set_string (line, exact_key, exact);
}

gboolean
dfs_rescue_change (const char *dir, const DfsChange *change, GError **error)
{
  static const char *const kinds[DFS_CHANGE_KINDS] = { "write",  "patch",  "append",  "attrs",
                                                       "mkdir",  "mkfifo", "symlink", "link",
                                                       "rename", "unlink", "rmdir" };
  if (!make_dir (dir, error))
    return FALSE;
  g_autoptr (json_object) line = json_object_new_object ();
  dfs_json_set_int (line, "version", FORMAT_VERSION);
  dfs_json_set_string (line, "change", kinds[change->kind]);
  set_path (line, "path", change->path);
  if (change->source != NULL)
    set_path (line, "source", change->source);
  if ((change->flags & DFS_CHANGE_HAS_MODE) != 0 || change->kind == DFS_CHANGE_PUT)
    {
      g_autofree char *mode = g_strdup_printf ("%04o", change->mode & 07777);
      dfs_json_set_string (line, "mode", mode);
    }
  if (change->extents != NULL && !write_data (dir, change, line, error))
    return FALSE;

  g_autofree char *path = g_build_filename (dir, "changes.jsonl", NULL);
  int fd = open (path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  gboolean ok = (fd >= 0 && dprintf (fd, "%s\n", dfs_json_text (line)) > 0)
                || dfs_fail_errno (error, errno, "Writing %s", path);
  if (fd >= 0)
    close (fd);
  return ok;
}

gboolean
dfs_rescue_all (const char *state_dir, const char *pool, const char *sandbox, GPtrArray *changes)
{
  if (changes->len == 0)
    return TRUE;
  g_autoptr (GError) error = NULL;
  g_autofree char *dir = dfs_rescue_choose_dir (state_dir, pool, sandbox);
  gboolean ok = make_dir (dir, &error);
  for (guint i = 0; ok && i < changes->len; i++)
    {
      const DfsChange *change = changes->pdata[i];
      ok = dfs_rescue_change (change->kept_in != NULL ? change->kept_in : dir, change, &error);
    }
  if (ok)
    dfs_fail (&error, DFS_ERROR_NOT_FOUND, "Copy what you need from there, then remove it",
              "The sandbox is gone and %u changes never reached it; they are kept in %s",
              changes->len, dir);
  else
    g_prefix_error (&error, "The sandbox is gone and its changes stay in the journal: ");
  dfs_report (pool, sandbox, error);
  return ok;
}

GError *
dfs_rescue_damaged_journal (const char *state_dir, const DfsLeftover *owner, const char *dir)
{
  GError *error = NULL;
  g_autofree char *kept = dfs_rescue_choose_dir (state_dir, owner->pool, owner->sandbox);
  g_autoptr (GDir) listing = make_dir (kept, &error) ? g_dir_open (dir, 0, &error) : NULL;
  for (const char *name; error == NULL && (name = g_dir_read_name (listing)) != NULL;)
    {
      g_autofree char *from = g_build_filename (dir, name, NULL);
      g_autofree char *to = g_build_filename (kept, name, NULL);
      if (link (from, to) != 0)
        dfs_fail_errno (&error, errno, "Keeping the damaged journal's %s", from);
    }
  if (error == NULL)
    dfs_fail (
        &error, DFS_ERROR_SANDBOX_FAILED,
        "Check the host's disk and the latest files, then write 'discard' to the sandbox's ctl",
        "The journal is damaged, so some changes are not sent; it is kept in %s", kept);
  dfs_report (owner->pool, owner->sandbox, error);
  return error;
}
