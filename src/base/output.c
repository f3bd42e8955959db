#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/config/files.h"
#include "base/error.h"
#include "base/wait.h"

enum
{
  SPILL_BYTES = 1 << 20
};

struct DfsOutput
{
  GMutex lock;     /* for all that follows */
  char *spill_dir; /* NULL once spilling has failed */
  DfsFd file;      /* holds the first `spilled` bytes */
  gsize spilled;
  GByteArray *tail;
  gboolean ended;
};

DfsOutput *
dfs_output_new (const char *spill_dir)
{
  DfsOutput *self = g_atomic_rc_box_new (DfsOutput);
  *self = (DfsOutput){ .spill_dir = g_strdup (spill_dir), .file = -1, .tail = g_byte_array_new () };
  g_mutex_init (&self->lock);
  return self;
}

DfsOutput *
dfs_output_ref (DfsOutput *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
output_clear (gpointer data)
{
  DfsOutput *self = data;
  g_free (self->spill_dir);
  dfs_fd_clear (&self->file);
  g_byte_array_unref (self->tail);
  g_mutex_clear (&self->lock);
}

void
dfs_output_unref (DfsOutput *self)
{
  g_atomic_rc_box_release_full (self, output_clear);
}

/* Not every file system has O_TMPFILE. */
static DfsFd
open_unlinked (const char *folder)
{
  g_autofree char *path = g_build_filename (folder, ".output-XXXXXX", NULL);
  DfsFd file = g_mkstemp_full (path, O_RDWR | O_CLOEXEC, 0600);
  if (file >= 0)
    (void) unlink (path);
  return file;
}

static void
spill (DfsOutput *self)
{
  if (self->file < 0)
    self->file = open_unlinked (self->spill_dir);
  if (self->file < 0 || !dfs_write_all (self->file, self->tail->data, self->tail->len))
    {
      g_clear_pointer (&self->spill_dir, g_free);
      return;
    }
  self->spilled += self->tail->len;
  g_byte_array_unref (self->tail);
  self->tail = g_byte_array_new ();
}

void
dfs_output_append (DfsOutput *self, const void *bytes, gsize size)
{
  DFS_LOCK (&self->lock);
  g_assert (!self->ended);
  g_byte_array_append (self->tail, bytes, size);
  if (self->spill_dir != NULL && self->tail->len > SPILL_BYTES)
    spill (self);
}

void
dfs_output_end (DfsOutput *self)
{
  DFS_LOCK (&self->lock);
  self->ended = TRUE;
}

gsize
dfs_output_get_size (DfsOutput *self)
{
  DFS_LOCK (&self->lock);
  return self->spilled + self->tail->len;
}

static gboolean
read_spilled (DfsOutput *self, char *buffer, gsize offset, gsize size, GError **error)
{
  for (gsize done = 0; done < size;)
    {
      gssize count = TEMP_FAILURE_RETRY (
          pread (self->file, buffer + done, size - done, (off_t) (offset + done)));
      if (count <= 0)
        return dfs_fail_errno (error, count < 0 ? errno : EIO,
                               "Reading a job's output from the state directory");
      done += (gsize) count;
    }
  return TRUE;
}

GBytes *
dfs_output_read (DfsOutput *self, gsize offset, gsize size, GError **error)
{
  DFS_LOCK (&self->lock);
  gsize total = self->spilled + self->tail->len;
  if (offset >= total || size == 0)
    return g_bytes_new_static ("", 0);
  size = MIN (size, total - offset);
  if (self->ended && offset >= self->spilled)
    return g_bytes_new_with_free_func (self->tail->data + (offset - self->spilled), size,
                                       (GDestroyNotify) g_byte_array_unref,
                                       g_byte_array_ref (self->tail));

  g_autofree char *buffer = g_malloc (size);
  gsize from_file = offset < self->spilled ? MIN (size, self->spilled - offset) : 0;
  if (!read_spilled (self, buffer, offset, from_file, error))
    return NULL;
  if (from_file < size)
    memcpy (buffer + from_file, self->tail->data + (offset + from_file - self->spilled),
            size - from_file);
  return g_bytes_new_take (g_steal_pointer (&buffer), size);
}
