#include "shell/write/blocks.h"

#define POLYNOMIAL 0x04c11db7U /* of POSIX cksum */
#define TOP_BIT 0x80000000U

enum
{
  MD5_DIGITS = 32,
  MAX_BLOCKS = 4096,
  FILTER_BITS = 16,
  MAX_FALSE_ALARMS = 256, /* chance gives a few, and forged sums could give one for each byte */
  VIEW_BLOCKS = 16,
};

typedef struct
{
  guint32 crc; /* of its bytes alone */
  gsize size;
  char md5[MD5_DIGITS + 1];
} Block;

struct DfsBlocks
{
  guint64 offset;
  gsize block_size;
  GArray *blocks;
  guint32 entering[256];           /* what a byte adds to a CRC */
  guint32 leaving[256];            /* and what it has become a block later */
  guint8 filter[1 << FILTER_BITS]; /* by the top of a CRC: whether any block has it */
};

typedef struct
{
  DfsBlocks *blocks;
  DfsPlan *plan;
  guint64 end;
  GByteArray *view; /* the data from view_start on */
  guint64 view_start;
  guint false_alarms;
} Search;

static guint32
shift_bits (guint32 crc, gsize count)
{
  for (; count > 0; count--)
    crc = (crc & TOP_BIT) != 0 ? crc << 1 ^ POLYNOMIAL : crc << 1;
  return crc;
}

static inline guint32
add_byte (const DfsBlocks *self, guint32 crc, guint8 byte)
{
  return crc << 8 ^ self->entering[crc >> 24 ^ byte];
}

/* cksum goes on with the size, low byte first, and inverts the result. This undoes both. */
static guint32
strip_ending (guint32 sum, gsize size)
{
  guint32 crc = ~sum;
  for (guint index = (g_bit_storage (size) + 7) / 8; index-- > 0;)
    {
      for (int bit = 0; bit < 8; bit++)
        crc = (crc & 1) != 0 ? (crc ^ POLYNOMIAL) >> 1 | TOP_BIT : crc >> 1;
      crc ^= (guint32) (size >> 8 * index & 0xff) << 24;
    }
  return crc;
}

/* A CRC is linear, so each byte's entry is the sum of those of its bits. */
static void
fill_tables (DfsBlocks *self)
{
  guint32 entering = POLYNOMIAL;
  guint32 leaving = shift_bits (entering, 8 * self->block_size);
  for (guint bit = 1; bit < 256; bit *= 2)
    {
      for (guint lower = 0; lower < bit; lower++)
        {
          self->entering[bit | lower] = entering ^ self->entering[lower];
          self->leaving[bit | lower] = leaving ^ self->leaving[lower];
        }
      entering = shift_bits (entering, 1);
      leaving = shift_bits (leaving, 1);
    }
}

DfsBlocks *
dfs_blocks_parse (GBytes *reply, guint64 offset, gsize block_size)
{
  DfsBlocks *self = g_new0 (DfsBlocks, 1);
  self->offset = offset;
  self->block_size = block_size;
  self->blocks = g_array_new (FALSE, FALSE, sizeof (Block));
  fill_tables (self);

  g_auto (GStrv) lines =
      g_strsplit (g_bytes_get_data (reply, NULL) ?: "", "\n", 2 * MAX_BLOCKS + 1);
  guint count = g_strv_length (lines) / 2;
  for (guint i = 0; i < count; i++)
    {
      char *rest;
      guint32 sum = g_ascii_strtoull (lines[i], &rest, 10);
      Block block = { .size = g_ascii_strtoull (rest, NULL, 10) };
      if (block.size == 0 || block.size > block_size)
        break;
      block.crc = strip_ending (sum, block.size);
      g_strlcpy (block.md5, lines[count + i], sizeof block.md5);
      self->filter[block.crc >> (32 - FILTER_BITS)] = TRUE;
      g_array_append_val (self->blocks, block);
    }
  return self;
}

void
dfs_blocks_free (DfsBlocks *self)
{
  g_array_unref (self->blocks);
  g_free (self);
}

/* Returns the data at @position, of which two blocks are there unless it ends sooner. */
static const guint8 *
view_at (Search *self, guint64 position, gsize *out_size, GError **error)
{
  gsize block_size = self->blocks->block_size;
  if (self->view_start + self->view->len < MIN (position + 2 * block_size, self->end))
    {
      self->view_start = position;
      g_byte_array_set_size (self->view, MIN (VIEW_BLOCKS * block_size, self->end - position));
      if (!dfs_plan_read (self->plan, position, self->view->data, self->view->len, error))
        return NULL;
    }
  *out_size = self->view_start + self->view->len - position;
  return self->view->data + (position - self->view_start);
}

static gboolean
is_block (DfsBlocks *self, guint index, const guint8 *data, gsize size)
{
  const Block *block =
      index < self->blocks->len ? &g_array_index (self->blocks, Block, index) : NULL;
  if (block == NULL || block->size > size)
    return FALSE;
  g_autofree char *md5 = g_compute_checksum_for_data (G_CHECKSUM_MD5, data, block->size);
  return g_str_equal (md5, block->md5);
}

static gboolean
find_by_crc (Search *self, guint32 crc, const guint8 *data, guint *out_index)
{
  DfsBlocks *blocks = self->blocks;
  for (guint i = 0; i < blocks->blocks->len && self->false_alarms < MAX_FALSE_ALARMS; i++)
    if (g_array_index (blocks->blocks, Block, i).crc == crc)
      {
        *out_index = i;
        if (is_block (blocks, i, data, blocks->block_size))
          return TRUE;
        self->false_alarms++;
      }
  return FALSE;
}

/* Slides a block's length along @data. @out_skipped is how much comes before a block, or how much
 * is ruled out. */
static gboolean
slide (Search *self, const guint8 *data, gsize size, gsize *out_skipped, guint *out_index)
{
  const DfsBlocks *blocks = self->blocks;
  gsize block_size = blocks->block_size;
  *out_skipped = size;
  if (size < block_size)
    return FALSE;
  guint32 crc = 0;
  for (gsize i = 0; i < block_size; i++)
    crc = add_byte (blocks, crc, data[i]);
  for (gsize at = 0;; at++)
    {
      gboolean found = blocks->filter[crc >> (32 - FILTER_BITS)]
                       && find_by_crc (self, crc, data + at, out_index);
      if (found || at + block_size == size)
        {
          *out_skipped = at + !found;
          return found;
        }
      crc = add_byte (blocks, crc, data[at + block_size]) ^ blocks->leaving[data[at]];
    }
}

static void
add_match (GArray *matches, DfsMatch match)
{
  DfsMatch *last = matches->len > 0 ? &g_array_index (matches, DfsMatch, matches->len - 1) : NULL;
  if (last != NULL && last->position + last->length == match.position
      && last->offset + last->length == match.offset)
    last->length += match.length;
  else
    g_array_append_val (matches, match);
}

GArray *
dfs_blocks_search (DfsBlocks *self, DfsPlan *plan, guint64 start, guint64 end, GError **error)
{
  g_autoptr (GArray) matches = g_array_new (FALSE, FALSE, sizeof (DfsMatch));
  g_autoptr (GByteArray) view = g_byte_array_new ();
  Search search = { self, plan, end, view, start, 0 };
  guint index = 0; /* what follows a block is most likely the next one */
  for (guint64 position = start; position < end && self->blocks->len > 0;)
    {
      gsize size;
      const guint8 *data = view_at (&search, position, &size, error);
      if (data == NULL)
        return NULL;
      gsize skipped = 0;
      gboolean found =
          is_block (self, index, data, size) || slide (&search, data, size, &skipped, &index);
      position += skipped;
      if (!found)
        continue;
      gsize length = g_array_index (self->blocks, Block, index).size;
      add_match (matches,
                 (DfsMatch){ position, self->offset + index++ * self->block_size, length });
      position += length;
    }
  return g_steal_pointer (&matches);
}
