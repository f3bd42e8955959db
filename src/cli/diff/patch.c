#include "cli/diff/patch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/config/files.h"
#include "base/report.h"
#include "cli/command.h"
#include "cli/diff/git.h"

#define NO_BLOB "0000000000000000000000000000000000000000"
#define BASE85 G_CSET_DIGITS G_CSET_A_2_Z G_CSET_a_2_z "!#$%&()*+-;<=>?@^_`{|}~"

enum
{
  BINARY_LINE_BYTES = 52,
  CONTEXT_LINES = 3,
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
  gsize size = g_bytes_get_size (entry->content);
  g_autoptr (GChecksum) sum = dfs_git_begin_blob_id (FALSE, size);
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

/* Whole lines of a text. The last may lack its newline. */
typedef struct
{
  const char *start;
  const char *end;
} Lines;

static Lines
all_lines (GBytes *content)
{
  gsize size;
  const char *text = g_bytes_get_data (content, &size);
  text = size > 0 ? text : "";
  return (Lines){ text, text + size };
}

/* These two take a line off @text and return it. It is empty if @text is. */
static Lines
take_first_line (Lines *text)
{
  const char *newline = memchr (text->start, '\n', text->end - text->start);
  Lines line = { text->start, newline != NULL ? newline + 1 : text->end };
  text->start = line.end;
  return line;
}

static Lines
take_last_line (Lines *text)
{
  const char *newline = memrchr (text->start, '\n', MAX (text->end - text->start - 1, 0));
  Lines line = { newline != NULL ? newline + 1 : text->start, text->end };
  text->end = line.start;
  return line;
}

/* Takes lines off both texts for as long as they are the same, and returns how many. */
static gsize
drop_common_lines (Lines *old, Lines *new, Lines (*take_line) (Lines *))
{
  for (gsize count = 0;; count++)
    {
      Lines old_rest = *old;
      Lines new_rest = *new;
      Lines a = take_line (&old_rest);
      Lines b = take_line (&new_rest);
      gssize size = a.end - a.start;
      if (size == 0 || size != b.end - b.start || memcmp (a.start, b.start, size) != 0)
        return count;
      *old = old_rest;
      *new = new_rest;
    }
}

static void
print_range (char sign, gsize lines_before, Lines text)
{
  gsize count = 0;
  for (; text.start < text.end; count++)
    take_first_line (&text);
  printf (" %c%zu,%zu", sign, lines_before + (count > 0), count);
}

static void
print_lines (char sign, Lines text)
{
  while (text.start < text.end)
    {
      Lines line = take_first_line (&text);
      putchar (sign);
      fwrite (line.start, 1, line.end - line.start, stdout);
      if (line.end[-1] != '\n')
        fputs ("\n\\ No newline at end of file\n", stdout);
    }
}

/* One hunk replaces all from the first line that differs to the last. This allocates nothing. */
static void
print_single_hunk (Lines old, Lines new)
{
  Lines removed = old;
  Lines added = new;
  gsize lines_before = drop_common_lines (&removed, &added, take_first_line);
  drop_common_lines (&removed, &added, take_last_line);

  Lines head = { old.start, removed.start };
  Lines tail = { removed.end, old.end };
  for (guint i = 0; i < CONTEXT_LINES; i++)
    {
      take_last_line (&head);
      take_first_line (&tail);
    }
  lines_before -= MIN (lines_before, CONTEXT_LINES);
  gssize before = removed.start - head.end;
  gssize after = tail.start - removed.end;

  fputs ("@@", stdout);
  print_range ('-', lines_before, (Lines){ head.end, tail.start });
  print_range ('+', lines_before, (Lines){ added.start - before, added.end + after });
  puts (" @@");
  print_lines (' ', (Lines){ head.end, removed.start });
  print_lines ('-', removed);
  print_lines ('+', added);
  print_lines (' ', (Lines){ removed.end, tail.start });
}

static void
warn_of_single_hunk (const char *path, GSubprocess *diff, GBytes *complaint)
{
  Lines text = all_lines (complaint);
  g_autofree char *words = g_strstrip (g_strndup (text.start, text.end - text.start));
  g_autofree char *cause = dfs_printable (
      g_subprocess_get_if_signaled (diff) ? g_strsignal (g_subprocess_get_term_sig (diff)) : words);
  g_autofree char *name = dfs_printable (path);
  dfs_say ("The patch of %s is one large hunk, as this machine's diff failed: %s", name, cause);
}

/* diff needs many times the size of a text with short lines, so it may run out of memory. */
static gboolean
print_hunks (const char *path, GBytes *old, GBytes *new, GError **error)
{
  g_autoptr (GSubprocessLauncher) launcher =
      g_subprocess_launcher_new (G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE);
  g_subprocess_launcher_setenv (launcher, "LC_ALL", "C", TRUE);
  if (!pass_as_file (launcher, old, OLD_FD, error) || !pass_as_file (launcher, new, NEW_FD, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GSubprocess) diff = g_subprocess_launcher_spawn (
      launcher, &failure, "diff", "-au", "/proc/self/fd/3", "/proc/self/fd/4", NULL);
  if (g_error_matches (failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Install diffutils", "This machine has no diff");
  if (diff == NULL)
    return dfs_propagate (error, &failure);
  g_autoptr (GBytes) output = NULL;
  g_autoptr (GBytes) complaint = NULL;
  if (!g_subprocess_communicate (diff, NULL, NULL, &output, &complaint, error))
    return FALSE;

  Lines text = all_lines (output);
  const char *hunks = memmem (text.start, text.end - text.start, "\n@@", 3);
  if (hunks != NULL && g_subprocess_get_if_exited (diff)
      && g_subprocess_get_exit_status (diff) == 1)
    {
      fwrite (hunks + 1, 1, text.end - hunks - 1, stdout);
      return TRUE;
    }
  warn_of_single_hunk (path, diff, complaint);
  print_single_hunk (all_lines (old), all_lines (new));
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
  return print_hunks (path, before, after, error);
}

gboolean
dfs_patch_print (const char *path, const DfsDiffEntry *old, const DfsDiffEntry *new, GError **error)
{
  if (old != NULL && new != NULL && S_ISLNK (old->mode) != S_ISLNK (new->mode))
    return print_one (path, old, NULL, error) && print_one (path, NULL, new, error);
  return print_one (path, old, new, error);
}
