/* The journal's log, as a crash or a failing disk may leave it. */
#include <glib/gstdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "cache/journal/journal.h"
#include "fuzz.h"

enum
{
  HEADER_BYTES = 8
};

static char *folder;
static char *data_file;

static void
remove_folder (void)
{
  g_unlink (data_file);
  g_rmdir (folder);
}

/* The seeds' changes refer to this file. */
static void
make_folder (void)
{
  folder = g_dir_make_tmp ("dfs-fuzz-XXXXXX", NULL);
  data_file = g_build_filename (folder, "data.1", NULL);
  g_assert_true (g_file_set_contents (data_file, "0123456789", -1, NULL));
  g_assert_cmpint (atexit (remove_folder), ==, 0);
}

static void
replay_log (const guint8 *data, gsize size)
{
  static const gboolean keep = TRUE;
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsLog) log = dfs_log_parse (data, size, &error);
  fuzz_check_outcome (log != NULL, error);
  if (log == NULL)
    return;
  g_autoptr (DfsReplay) replay = dfs_replay_new (log, folder, &keep);
  for (guint i = 0; i < replay->changes->len; i++)
    g_assert_cmpuint (((DfsChange *) replay->changes->pdata[i])->kind, <, DFS_CHANGE_KINDS);
}

/* Otherwise no mutation would get past them. */
static void
repair_checksums (guint8 *data, gsize size)
{
  guint32 header[2];
  for (gsize at = HEADER_BYTES; at + HEADER_BYTES <= size;)
    {
      memcpy (header, data + at, sizeof header);
      gsize length = MIN (GUINT32_FROM_LE (header[0]), size - at - HEADER_BYTES);
      header[0] = GUINT32_TO_LE (length);
      header[1] = GUINT32_TO_LE (crc32_z (0, data + at + HEADER_BYTES, length));
      memcpy (data + at, header, sizeof header);
      at += HEADER_BYTES + length;
    }
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  if (folder == NULL)
    make_folder ();
  replay_log (data, size);
  g_autofree guint8 *repaired = g_memdup2 (data, size);
  repair_checksums (repaired, size);
  replay_log (repaired, size);
  return 0;
}
