#include "pool/audit/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/sort.h"

#define SUFFIX ".jsonl"

enum
{
  NUMBER_DIGITS = 10, /* fixed, so that names sort as numbers do */
};

static const struct
{
  const char *folder;
  guint segments;
} shares[] = {
  [DFS_AUDIT_ACTIONS] = { "actions", 12 },
  [DFS_AUDIT_NETWORK] = { "network", 4 },
};

static char *
folder_of (const char *state_dir, DfsAuditShare share)
{
  return g_build_filename (state_dir, "audit", "v1", shares[share].folder, NULL);
}

GPtrArray *
dfs_audit_list_segments (const char *state_dir, DfsAuditShare share, GError **error)
{
  g_autofree char *folder = folder_of (state_dir, share);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GDir) dir = g_dir_open (folder, 0, &failure);
  if (dir == NULL && !g_error_matches (failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  GPtrArray *paths = g_ptr_array_new_with_free_func (g_free);
  for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
    if (strspn (name, "0123456789") == NUMBER_DIGITS && g_str_equal (name + NUMBER_DIGITS, SUFFIX))
      g_ptr_array_add (paths, g_build_filename (folder, name, NULL));
  dfs_sort_strings (paths);
  return paths;
}

static guint64
number_of (const char *path)
{
  return g_ascii_strtoull (strrchr (path, '/') + 1, NULL, 10);
}

DfsFd
dfs_audit_open_segment (const char *state_dir, DfsAuditShare share, gsize size, GError **error)
{
  g_autoptr (GPtrArray) paths = dfs_audit_list_segments (state_dir, share, error);
  if (paths == NULL)
    return -1;
  g_autofree char *folder = folder_of (state_dir, share);
  const char *newest = paths->len > 0 ? paths->pdata[paths->len - 1] : NULL;
  if (newest == NULL && !dfs_make_folder (folder, error))
    return -1;

  guint64 number = newest != NULL ? number_of (newest) : 1;
  struct stat attr;
  if (newest != NULL && stat (newest, &attr) == 0 && attr.st_size + size > DFS_AUDIT_SEGMENT_BYTES)
    number++;
  for (guint i = 0; i < paths->len; i++)
    if (number_of (paths->pdata[i]) + shares[share].segments <= number)
      unlink (paths->pdata[i]);

  g_autofree char *path =
      g_strdup_printf ("%s/%0*" G_GUINT64_FORMAT SUFFIX, folder, NUMBER_DIGITS, number);
  DfsFd fd = open (path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0)
    dfs_fail_errno (error, errno, "Cannot open %s", path);
  return fd;
}
