#include "pool/audit/reader.h"

#include <errno.h>
#include <fcntl.h>

#include "base/error.h"
#include "base/sort.h"
#include "pool/audit/line.h"
#include "pool/audit/segments.h"

struct DfsAuditReader
{
  char *state_dir;
  char *marker;
  char *earliest;
  guint newest;
  GHashTable *offsets; /* a segment's path to how much of it has been read */
};

DfsAuditReader *
dfs_audit_reader_new (const char *state_dir, const DfsAuditQuery *query)
{
  DfsAuditReader *self = g_new (DfsAuditReader, 1);
  *self =
      (DfsAuditReader){ g_strdup (state_dir), dfs_audit_line_marker (query->pool, query->sandbox),
                        dfs_audit_line_sort_key (query->since), query->newest ?: G_MAXUINT,
                        g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL) };
  return self;
}

void
dfs_audit_reader_free (DfsAuditReader *self)
{
  g_free (self->state_dir);
  g_free (self->marker);
  g_free (self->earliest);
  g_hash_table_unref (self->offsets);
  g_free (self);
}

/* Adds the new lines of one segment, newest first, until there are @most. */
static gboolean
read_segment (DfsAuditReader *self, const char *path, GPtrArray *lines, guint most, GError **error)
{
  g_auto (DfsFd) fd = open (path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return errno == ENOENT || dfs_fail_errno (error, errno, "Cannot read %s", path);
  gsize offset = GPOINTER_TO_SIZE (g_hash_table_lookup (self->offsets, path));
  gsize size = MAX (lseek (fd, 0, SEEK_END) - (off_t) offset, 0);
  g_autofree char *text = g_malloc (size + 1);
  gssize got = pread (fd, text, size, (off_t) offset);
  if (got < 0)
    return dfs_fail_errno (error, errno, "Cannot read %s", path);

  /* What follows the last newline is still being written. */
  char *end = memrchr (text, '\n', got);
  if (end != NULL)
    g_hash_table_insert (self->offsets, g_strdup (path),
                         GSIZE_TO_POINTER (offset + (end + 1 - text)));
  while (end != NULL && lines->len < most)
    {
      *end = '\0';
      end = memrchr (text, '\n', end - text);
      const char *line = end != NULL ? end + 1 : text;
      if (dfs_audit_line_has_marker (line, self->marker) && strcmp (line, self->earliest) >= 0)
        g_ptr_array_add (lines, g_strdup (line));
    }
  return TRUE;
}

/* Takes @lines, which have each writer's newest first. */
static GPtrArray *
drop_superseded (GPtrArray *lines)
{
  GPtrArray *kept = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) ended = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < lines->len; i++)
    {
      gboolean begins = FALSE;
      g_autofree char *id = dfs_audit_line_dup_job (lines->pdata[i], &begins);
      if (id != NULL && begins && g_hash_table_contains (ended, id))
        continue;
      if (id != NULL && !begins)
        g_hash_table_add (ended, g_steal_pointer (&id));
      g_ptr_array_add (kept, g_steal_pointer (&lines->pdata[i]));
    }
  g_ptr_array_unref (lines);
  return kept;
}

GPtrArray *
dfs_audit_reader_next (DfsAuditReader *self, GError **error)
{
  g_autoptr (GPtrArray) lines = g_ptr_array_new_with_free_func (g_free);
  for (int share = 0; share < DFS_N_AUDIT_SHARES; share++)
    {
      guint most = (guint) MIN ((guint64) lines->len + self->newest, G_MAXUINT);
      g_autoptr (GPtrArray) paths = dfs_audit_list_segments (self->state_dir, share, error);
      if (paths == NULL)
        return NULL;
      for (guint i = paths->len; i-- > 0 && lines->len < most;)
        if (!read_segment (self, paths->pdata[i], lines, most, error))
          return NULL;
    }
  GPtrArray *kept = drop_superseded (g_steal_pointer (&lines));
  dfs_sort_strings (kept);
  return kept;
}
