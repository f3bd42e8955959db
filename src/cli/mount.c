#include "cli/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>

enum
{
  READ_BYTES = 128 << 10
};

/* It uses pread() and pwrite(), since read() and write() wait for each other in the kernel. */
struct DfsControl
{
  char *path;
  int fd;
  json_object *result; /* nullable; only the receiving thread uses it */
};

static gboolean
is_under (const char *path, const char *directory)
{
  gsize length = strlen (directory);
  return g_str_has_prefix (path, directory) && (path[length] == '/' || path[length] == '\0');
}

char *
dfs_mount_find (const char *path)
{
  FILE *table = setmntent ("/proc/self/mounts", "re");
  if (table == NULL)
    return NULL;
  char *found = NULL;
  /* A later mount covers an earlier one. */
  for (const struct mntent *entry; (entry = getmntent (table)) != NULL;)
    if (is_under (path, entry->mnt_dir))
      {
        g_free (found);
        gboolean ours = g_str_equal (entry->mnt_type, "fuse.differentlyfs");
        found = ours ? g_strdup (entry->mnt_dir) : NULL;
      }
  endmntent (table);
  return found;
}

char *
dfs_mount_resolve (const char *argument, GError **error)
{
  /* A mount whose daemon has died cannot be resolved, but must still be unmounted. */
  g_autofree char *absolute = g_canonicalize_filename (argument, NULL);
  g_autofree char *real = realpath (absolute, NULL);
  const char *path = real != NULL ? real : absolute;
  g_autofree char *mount = dfs_mount_find (path);
  if (g_strcmp0 (mount, path) == 0)
    return g_steal_pointer (&mount);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "'findmnt -t fuse.differentlyfs' lists them",
            "%s is not a mount point of differentlyfs", argument);
  return NULL;
}

json_object *
dfs_mount_read_json (const char *directory, const char *name, GError **error)
{
  g_autofree char *path = g_build_filename (directory, name, NULL);
  FILE *file = fopen (path, "re");
  g_autofree char *text = NULL;
  size_t room = 0;
  gssize length = file != NULL ? getdelim (&text, &room, '\0', file) : -1;
  int number = errno;
  if (file != NULL)
    fclose (file);

  json_object *json = length > 0 ? dfs_json_parse (text, strlen (g_strchomp (text))) : NULL;
  if (json == NULL)
    dfs_fail_errno (error, length < 0 ? number : EBADMSG, "Cannot read %s", path);
  return json;
}

DfsControl *
dfs_control_open (const char *sandbox_directory, GError **error)
{
  g_autofree char *path = g_build_filename (sandbox_directory, "ctl", NULL);
  int fd = open (path, O_RDWR | O_CLOEXEC);
  if (fd < 0)
    {
      dfs_fail_errno (error, errno, "Cannot open %s", path);
      return NULL;
    }
  DfsControl *self = g_new (DfsControl, 1);
  *self = (DfsControl){ g_steal_pointer (&path), fd, NULL };
  return self;
}

void
dfs_control_free (DfsControl *self)
{
  close (self->fd);
  json_object_put (self->result);
  g_free (self->path);
  g_free (self);
}

gboolean
dfs_control_send (DfsControl *self, json_object *line, GError **error)
{
  g_autofree char *text = g_strconcat (dfs_json_text (line), "\n", NULL);
  for (gsize done = 0, size = strlen (text); done < size;)
    {
      gssize count = pwrite (self->fd, text + done, size - done, 0);
      if (count < 0)
        return dfs_fail_errno (error, errno, "Cannot write to %s", self->path);
      done += count;
    }
  return TRUE;
}

/* The mount gives at most one line to a read. */
static json_object *
read_line (DfsControl *self, GError **error)
{
  g_autoptr (GString) text = g_string_new (NULL);
  g_autofree char *buffer = g_malloc (READ_BYTES);
  gssize count;
  do
    {
      count = pread (self->fd, buffer, READ_BYTES, 0);
      g_string_append_len (text, buffer, MAX (count, 0));
    }
  while (count > 0 && buffer[count - 1] != '\n');

  json_object *line = count > 0 ? dfs_json_parse (text->str, text->len - 1) : NULL;
  if (line == NULL)
    dfs_fail_errno (error, count < 0 ? errno : EBADMSG, "Cannot read a result from %s", self->path);
  return line;
}

json_object *
dfs_control_receive (DfsControl *self, GError **error)
{
  g_autoptr (json_object) line = read_line (self, error);
  if (dfs_json_get (line, "ok", json_type_boolean) != NULL)
    {
      json_object_put (self->result);
      self->result = json_object_get (line);
    }
  const char *message = dfs_json_get_string (line, "message");
  if (message == NULL || dfs_json_get_bool (line, "ok"))
    return g_steal_pointer (&line);
  /* The mount's message has its remedy in it. */
  dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "", "%s", message);
  return NULL;
}

json_object *
dfs_control_ref_result (DfsControl *self)
{
  return json_object_get (self->result);
}

gboolean
dfs_control_request (DfsControl *self, json_object *line, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (dfs_control_send (self, line, &failure))
    return TRUE;
  g_autoptr (GError) reported = NULL;
  json_object_put (dfs_control_receive (self, &reported));
  return dfs_propagate (error,
                        dfs_error_is (reported, DFS_ERROR_SANDBOX_FAILED) ? &reported : &failure);
}
