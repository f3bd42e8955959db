#include "shell/write/tar.h"

#include <sys/stat.h>

#define MAX_OCTAL_ID 07777777U
#define MAX_OCTAL_SIZE G_GUINT64_CONSTANT (077777777777)
#define MAX_OCTAL_TIME G_GINT64_CONSTANT (077777777777)

typedef struct
{
  char name[100];
  char mode[8];
  char uid[8];
  char gid[8];
  char size[12];
  char mtime[12];
  char checksum[8];
  char type;
  char link[100];
  char magic[8];
  char unused[247];
} Header;

G_STATIC_ASSERT (sizeof (Header) == DFS_TAR_BLOCK);

static const guint8 zeros[2 * DFS_TAR_BLOCK];

char *
dfs_format_seconds (gint64 nanoseconds)
{
  return g_strdup_printf ("%s%" G_GINT64_FORMAT ".%09" G_GINT64_FORMAT, nanoseconds < 0 ? "-" : "",
                          ABS (nanoseconds / DFS_NANO), ABS (nanoseconds % DFS_NANO));
}

static void
set_octal (char *field, gsize size, guint64 value)
{
  field[size - 1] = '\0';
  for (gsize i = size - 1; i-- > 0; value /= 8)
    field[i] = (char) ('0' + value % 8);
}

/* From 8 GiB on, it is in GNU's binary form. */
static void
set_size (Header *header, guint64 size)
{
  if (size <= MAX_OCTAL_SIZE)
    {
      set_octal (header->size, sizeof header->size, size);
      return;
    }
  guint64 binary = GUINT64_TO_BE (size);
  header->size[0] = '\x80';
  memcpy (header->size + sizeof header->size - sizeof binary, &binary, sizeof binary);
}

static void
append_block (GByteArray *out, char type, const char *path, const char *target,
              const DfsAttrs *attrs, guint64 size)
{
  Header header = { .type = type, .magic = "ustar  " };
  memcpy (header.link, target, MIN (strlen (target), sizeof header.link));
  memcpy (header.name, path, MIN (strlen (path), sizeof header.name));
  set_octal (header.mode, sizeof header.mode, attrs->mode & 07777);
  set_octal (header.uid, sizeof header.uid, MIN (attrs->uid, MAX_OCTAL_ID));
  set_octal (header.gid, sizeof header.gid, MIN (attrs->gid, MAX_OCTAL_ID));
  set_size (&header, size);
  set_octal (header.mtime, sizeof header.mtime, CLAMP (attrs->mtime / DFS_NANO, 0, MAX_OCTAL_TIME));

  memset (header.checksum, ' ', sizeof header.checksum);
  guint sum = 0;
  for (gsize i = 0; i < sizeof header; i++)
    sum += ((const guint8 *) &header)[i];
  set_octal (header.checksum, sizeof header.checksum - 1, sum);
  g_byte_array_append (out, (const guint8 *) &header, sizeof header);
}

static void
append_extension (GByteArray *out, char type, const DfsAttrs *attrs, const char *data, gsize size)
{
  append_block (out, type, "././@LongLink", "", attrs, size);
  g_byte_array_append (out, (const guint8 *) data, size);
  dfs_tar_append_padding (out, size);
}

void
dfs_tar_append_header (GByteArray *out, const char *path, const DfsAttrs *attrs, const char *target)
{
  /* A pax record starts with its own length, which always has two digits here. */
  g_autofree char *seconds = dfs_format_seconds (attrs->mtime);
  g_autofree char *record =
      g_strdup_printf ("%zu mtime=%s\n", strlen ("00 mtime=\n") + strlen (seconds), seconds);
  append_extension (out, 'x', attrs, record, strlen (record));

  /* Not pax's path, which must be UTF-8. */
  if (strlen (path) >= sizeof ((Header *) NULL)->name)
    append_extension (out, 'L', attrs, path, strlen (path) + 1);
  if (target != NULL && strlen (target) >= sizeof ((Header *) NULL)->link)
    append_extension (out, 'K', attrs, target, strlen (target) + 1);
  if (target != NULL)
    append_block (out, S_ISREG (attrs->mode) ? '1' : '2', path, target, attrs, 0);
  else if (S_ISREG (attrs->mode))
    append_block (out, '0', path, "", attrs, attrs->size);
  else
    append_block (out, S_ISFIFO (attrs->mode) ? '6' : '5', path, "", attrs, 0);
}

void
dfs_tar_append_padding (GByteArray *out, guint64 size)
{
  g_byte_array_append (out, zeros, (DFS_TAR_BLOCK - size % DFS_TAR_BLOCK) % DFS_TAR_BLOCK);
}

void
dfs_tar_append_end (GByteArray *out)
{
  g_byte_array_append (out, zeros, sizeof zeros);
}
