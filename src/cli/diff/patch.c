#include "cli/diff/patch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/config/files.h"

#define NO_BLOB "0000000000000000000000000000000000000000"
#define BASE85 G_CSET_DIGITS G_CSET_A_2_Z G_CSET_a_2_z "!#$%&()*+-;<=>?@^_`{|}~"

enum
{
  BINARY_LINE_BYTES = 52,
  OLD_FD = 3,
  NEW_FD = 4,
};

static gboolean
is_plain (char c)
{
  return g_ascii_isgraph (c) && c != '"' && c != '\\';
}

void
dfs_patch_print_name (const char *prefix, const char *path)
{
  gboolean quotes = FALSE;
  for (const char *c = path; *c != '\0'; c++)
    quotes |= !is_plain (*c);
  printf ("%s%s", quotes ? "\"" : "", prefix);
  for (const char *c = path; *c != '\0'; c++)
    if (is_plain (*c) || *c == ' ')
      putchar (*c);
    else
      printf ("\\%03o", (guchar) *c);
  fputs (quotes ? "\"" : "", stdout);
}

static GBytes *
ref_content (const DfsDiffEntry *entry)
{
  return entry != NULL ? g_bytes_ref (entry->content) : g_bytes_new_static ("", 0);
}

static char *
blob_id (const DfsDiffEntry *entry)
{
  if (entry == NULL)
    return g_strdup (NO_BLOB);
  g_autoptr (GChecksum) sum = g_checksum_new (G_CHECKSUM_SHA1);
  gsize size = g_bytes_get_size (entry->content);
  g_autofree char *header = g_strdup_printf ("blob %zu", size);
  g_checksum_update (sum, (guchar *) header, (gssize) strlen (header) + 1);
  g_checksum_update (sum, g_bytes_get_data (entry->content, NULL), (gssize) size);
  return g_strdup (g_checksum_get_string (sum));
}

static gboolean
is_binary (GBytes *content)
{
  gsize size = g_bytes_get_size (content);
  return size > 0 && memchr (g_bytes_get_data (content, NULL), '\0', size) != NULL;
}

/* Each line has a letter for its count of bytes, and five digits for each four of them. */
static void
print_literal (GBytes *content)
{
  gsize size = g_bytes_get_size (content);
  uLongf packed_size = compressBound (size);
  g_autofree guchar *packed = g_malloc0 (packed_size + sizeof (guint32));
  compress (packed, &packed_size, g_bytes_get_data (content, NULL), size);
  printf ("literal %zu\n", size);
  for (gsize line = 0; line < packed_size; line += BINARY_LINE_BYTES)
    {
      gsize count = MIN (BINARY_LINE_BYTES, packed_size - line);
      putchar ((G_CSET_A_2_Z G_CSET_a_2_z)[count - 1]);
      for (gsize at = line; at < line + count; at += sizeof (guint32))
        {
          guint32 group;
          memcpy (&group, packed + at, sizeof group);
          for (guint32 weight = 85 * 85 * 85 * 85; weight > 0; weight /= 85)
            putchar (BASE85[GUINT32_FROM_BE (group) / weight % 85]);
        }
      putchar ('\n');
    }
  putchar ('\n');
}

static gboolean
pass_as_file (GSubprocessLauncher *launcher, GBytes *content, int number, GError **error)
{
  g_auto (DfsFd) fd = memfd_create ("diff", MFD_CLOEXEC);
  if (fd < 0 || !dfs_write_all (fd, g_bytes_get_data (content, NULL), g_bytes_get_size (content)))
    return dfs_fail_errno (error, errno, "Cannot hold a file to compare");
  g_subprocess_launcher_take_fd (launcher, g_steal_fd (&fd), number);
  return TRUE;
}

static gboolean
print_hunks (GBytes *old, GBytes *new, GError **error)
{
  g_autoptr (GSubprocessLauncher) launcher =
      g_subprocess_launcher_new (G_SUBPROCESS_FLAGS_STDOUT_PIPE);
  g_subprocess_launcher_setenv (launcher, "LC_ALL", "C", TRUE);
  if (!pass_as_file (launcher, old, OLD_FD, error) || !pass_as_file (launcher, new, NEW_FD, error))
    return FALSE;
  g_autoptr (GSubprocess) diff = g_subprocess_launcher_spawn (
      launcher, error, "diff", "-au", "/proc/self/fd/3", "/proc/self/fd/4", NULL);
  g_autoptr (GBytes) output = NULL;
  if (diff == NULL || !g_subprocess_communicate (diff, NULL, NULL, &output, NULL, error))
    return FALSE;
  gsize size;
  const char *text = g_bytes_get_data (output, &size);
  const char *hunks = size > 0 ? memmem (text, size, "\n@@", 3) : NULL;
  if (hunks == NULL || !g_subprocess_get_if_exited (diff)
      || g_subprocess_get_exit_status (diff) != 1)
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Install diffutils",
                     "This machine's diff failed");
  fwrite (hunks + 1, 1, text + size - hunks - 1, stdout);
  return TRUE;
}

static void
print_heading (const char *sign, const char *prefix, const char *path, const DfsDiffEntry *entry)
{
  fputs (sign, stdout);
  dfs_patch_print_name (entry != NULL ? prefix : "", entry != NULL ? path : "/dev/null");
  putchar ('\n');
}

static gboolean
print_one (const char *path, const DfsDiffEntry *old, const DfsDiffEntry *new, GError **error)
{
  fputs ("diff --git ", stdout);
  dfs_patch_print_name ("a/", path);
  putchar (' ');
  dfs_patch_print_name ("b/", path);
  putchar ('\n');
  if (old == NULL)
    printf ("new file mode %06o\n", new->mode);
  else if (new == NULL)
    printf ("deleted file mode %06o\n", old->mode);
  else if (old->mode != new->mode)
    printf ("old mode %06o\nnew mode %06o\n", old->mode, new->mode);
  gboolean both = old != NULL && new != NULL;
  if (both && (old->content == NULL || g_bytes_equal (old->content, new->content)))
    return TRUE;

  g_autofree char *old_id = blob_id (old);
  g_autofree char *new_id = blob_id (new);
  printf ("index %s..%s", old_id, new_id);
  if (both && old->mode == new->mode)
    printf (" %06o", old->mode);
  putchar ('\n');
  g_autoptr (GBytes) before = ref_content (old);
  g_autoptr (GBytes) after = ref_content (new);
  if (is_binary (before) || is_binary (after))
    {
      puts ("GIT binary patch");
      print_literal (after);
      print_literal (before);
      return TRUE;
    }
  if (g_bytes_equal (before, after))
    return TRUE;
  print_heading ("--- ", "a/", path, old);
  print_heading ("+++ ", "b/", path, new);
  return print_hunks (before, after, error);
}

gboolean
dfs_patch_print (const char *path, const DfsDiffEntry *old, const DfsDiffEntry *new, GError **error)
{
  if (old != NULL && new != NULL && S_ISLNK (old->mode) != S_ISLNK (new->mode))
    return print_one (path, old, NULL, error) && print_one (path, NULL, new, error);
  return print_one (path, old, new, error);
}
