#include "fs/jobs.h"

#include <errno.h>
#include <fcntl.h>

#include "fs/handle.h"
#include "fs/inodes.h"

enum
{
  BLOCK_BYTES = 64 << 10, /* tail reads backwards, so a read that jumps starts at one of these */
  MAX_AHEAD_BYTES = 4 << 20,
  MAX_BEHIND_BYTES = 1 << 20,
};

/* What was fetched last. */
typedef struct
{
  GBytes *bytes; /* nullable */
  guint64 offset;
} Window;

typedef struct
{
  DfsHandle handle;
  Window window;
} Output;

static GMutex lock; /* for each Output's window, and each entry's skipped */

gboolean
dfs_remove_jobs (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) jobs = dfs_sandbox_list_started (entry->sandbox, cancellable, error);
  if (jobs == NULL || (jobs->len > 0 && !dfs_request_refuse (error, ENOTEMPTY)))
    return FALSE;
  /* jobs/ still exists after rmdir, like files/, but the kernel marks this inode as dead. */
  dfs_inodes_invalidate_entry (fs, entry->ino);
  return TRUE;
}

gboolean
dfs_find_job (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, GCancellable *cancellable,
              GError **error)
{
  g_autoptr (DfsStarted) job =
      dfs_sandbox_find_started (entry->sandbox, entry->name, cancellable, error);
  if (job != NULL)
    dfs_tree_entry_set_job (entry, job);
  return job != NULL;
}

gboolean
dfs_list_jobs (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *dir, const DfsKind *kind,
               GArray *entries, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) jobs = dfs_sandbox_list_started (dir->sandbox, cancellable, error);
  for (guint i = 0; jobs != NULL && i < jobs->len; i++)
    {
      DfsStarted *job = jobs->pdata[i];
      dfs_tree_entry_set_job (dfs_tree_entry_append (entries, dir, kind, job->name), job);
    }
  return jobs != NULL;
}

gboolean
dfs_remove_job (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, GCancellable *cancellable,
                GError **error)
{
  return dfs_sandbox_remove_started (entry->sandbox, entry->job, cancellable, error);
}

/* Returns: (transfer full): the entry's job as it is now */
static DfsStarted *
ref_job (const DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  DfsStarted *job = dfs_sandbox_find_started (entry->sandbox, entry->job->name, cancellable, error);
  if (job == NULL || g_str_equal (job->id, entry->job->id))
    return job;
  dfs_started_unref (job);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "Job %s has been removed", entry->job->name);
  return NULL;
}

char *
dfs_text_of_job_command (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                         GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  return g_strconcat (entry->job->command, "\n", NULL);
}

char *
dfs_text_of_job_status (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                        GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsStarted) job = ref_job (entry, cancellable, error);
  return job != NULL ? g_strconcat (dfs_started_status_name (job), "\n", NULL) : NULL;
}

char *
dfs_text_of_job_exit_code (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                           GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsStarted) job = ref_job (entry, cancellable, error);
  if (job == NULL)
    return NULL;
  return job->status == DFS_STARTED_RUNNING ? g_strdup ("")
                                            : g_strdup_printf ("%d\n", job->exit_code);
}

gboolean
dfs_find_job_output (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, GCancellable *cancellable,
                     GError **error)
{
  g_autoptr (DfsStarted) job = ref_job (entry, cancellable, error);
  if (job != NULL)
    entry->skipped = job->first[entry->kind->stream];
  return job != NULL;
}

gboolean
dfs_stat_job_output (DfsFs *fs G_GNUC_UNUSED, DfsTreeEntry *entry, struct stat *attr,
                     GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsStarted) job = ref_job (entry, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
    return dfs_propagate (error, &failure);
  /* Any other failure is for the read to report. A smaller size would make tail start again. */
  DFS_LOCK (&lock);
  if (job != NULL)
    entry->known_end = job->end[entry->kind->stream];
  attr->st_size = (off_t) (entry->known_end - MIN (entry->skipped, entry->known_end));
  return TRUE;
}

static guint64
end_of (const Window *window)
{
  return window->offset + (window->bytes != NULL ? g_bytes_get_size (window->bytes) : 0);
}

/* Makes @window hold the byte at @offset, or the first after it that is kept, or else nothing. */
static gboolean
fetch (const DfsTreeEntry *entry, Window *window, guint64 offset, GCancellable *cancellable,
       GError **error)
{
  g_autoptr (DfsStarted) job = ref_job (entry, cancellable, error);
  if (job == NULL)
    return FALSE;
  DfsStream stream = entry->kind->stream;
  gboolean goes_on = offset == end_of (window);
  gsize size = goes_on ? CLAMP (4 * (offset - window->offset), 2 * BLOCK_BYTES, MAX_AHEAD_BYTES)
                       : 2 * BLOCK_BYTES;
  guint64 start = goes_on ? offset : offset / BLOCK_BYTES * BLOCK_BYTES;
  if (offset < window->offset && window->offset - offset <= BLOCK_BYTES)
    {
      gsize behind = MIN (MIN (end_of (window) - window->offset, MAX_BEHIND_BYTES), start);
      start -= behind;
      size += behind;
    }
  g_clear_pointer (&window->bytes, g_bytes_unref);
  window->offset = offset;
  /* A read stops where a part of the log does, which may be before @offset. */
  while (offset < job->end[stream] && end_of (window) <= offset)
    {
      g_clear_pointer (&window->bytes, g_bytes_unref);
      window->offset = start;
      window->bytes =
          dfs_sandbox_read_started (entry->sandbox, job, stream, &window->offset,
                                    MIN (size, job->end[stream] - start), cancellable, error);
      if (window->bytes == NULL || g_bytes_get_size (window->bytes) == 0)
        return window->bytes != NULL;
      start = end_of (window);
    }
  return TRUE;
}

static gboolean
gather (DfsRequest *request, Window *window, GByteArray *data, GCancellable *cancellable,
        GError **error)
{
  DfsTreeEntry *entry = dfs_inodes_get_entry (request->ino);
  g_mutex_lock (&lock);
  guint64 offset = entry->skipped + (guint64) request->offset;
  g_mutex_unlock (&lock);
  while (data->len < request->size)
    {
      if ((offset < window->offset || offset >= end_of (window))
          && !fetch (entry, window, offset, cancellable, error))
        return FALSE;
      if (end_of (window) <= MAX (offset, window->offset))
        break;
      if (window->offset > offset)
        {
          /* The reader was slower than the log. It goes on with what is left, in its next read. */
          if (data->len > 0)
            break;
          DFS_LOCK (&lock);
          entry->skipped += window->offset - offset;
          offset = window->offset;
        }
      gsize size = MIN (end_of (window) - offset, request->size - data->len);
      g_byte_array_append (
          data, (const guint8 *) g_bytes_get_data (window->bytes, NULL) + (offset - window->offset),
          size);
      offset += size;
    }
  return TRUE;
}

static gboolean
output_read (DfsRequest *request, GCancellable *cancellable, GError **error)
{
  Output *self = dfs_handle_of (&request->file);
  g_mutex_lock (&lock);
  Window window = { self->window.bytes != NULL ? g_bytes_ref (self->window.bytes) : NULL,
                    self->window.offset };
  g_mutex_unlock (&lock);
  g_autoptr (GByteArray) data = g_byte_array_new ();
  gboolean ok = gather (request, &window, data, cancellable, error);
  if (ok)
    {
      DFS_LOCK (&lock);
      Window old = self->window;
      self->window = window;
      window = old;
    }
  g_bytes_unref (window.bytes);
  return ok && dfs_request_reply_data (request, data->data, data->len);
}

static void
output_release (DfsHandle *handle)
{
  g_autofree Output *self = (Output *) handle;
  g_bytes_unref (self->window.bytes);
}

gboolean
dfs_open_job_output (DfsRequest *request, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  static const DfsHandleType type = { .read = output_read, .release = output_release };
  if ((request->file.flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY)
    return dfs_request_refuse (error, EACCES);
  Output *self = g_new0 (Output, 1);
  request->file.direct_io = TRUE;
  return dfs_handle_reply_open (request, &self->handle, &type);
}
