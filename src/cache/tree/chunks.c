#include "cache/tree/chunks.h"

#include "base/wait.h"
#include "shell/read/read.h"

enum
{
  MIN_CAPACITY = 8 * 1024 * 1024,
  DEFAULT_CAPACITY = 128 * 1024 * 1024,
  OVERHEAD_BYTES = 160,
  MAX_DROPPED = 32768,
};

typedef struct
{
  guint64 content;
  guint64 index;
  GBytes *data;
  GList link;
} Chunk;

static atomic_ullong last_id = G_GUINT64_CONSTANT (1) << 32;
static atomic_size_t capacity = DEFAULT_CAPACITY;

static GMutex lock; /* guards the rest */
static GHashTable *chunks;
static GQueue by_use = G_QUEUE_INIT;
static gsize used;

guint64
dfs_chunks_new_id (void)
{
  return ++last_id;
}

void
dfs_chunks_set_capacity (gsize bytes)
{
  capacity = MAX (bytes, MIN_CAPACITY);
}

gsize
dfs_chunks_capacity (void)
{
  return capacity;
}

static guint
chunk_hash (gconstpointer data)
{
  const Chunk *chunk = data;
  return (guint) (chunk->content * 2654435761U + chunk->index);
}

static gboolean
chunk_equal (gconstpointer a, gconstpointer b)
{
  const Chunk *x = a;
  const Chunk *y = b;
  return x->content == y->content && x->index == y->index;
}

static Chunk *
find (guint64 content, guint64 index)
{
  if (chunks == NULL)
    chunks = g_hash_table_new (chunk_hash, chunk_equal);
  Chunk key = { .content = content, .index = index };
  return g_hash_table_lookup (chunks, &key);
}

static void
evict (Chunk *chunk)
{
  if (chunk == NULL)
    return;
  g_hash_table_remove (chunks, chunk);
  g_queue_unlink (&by_use, &chunk->link);
  used -= g_bytes_get_size (chunk->data) + OVERHEAD_BYTES;
  g_bytes_unref (chunk->data);
  g_free (chunk);
}

GBytes *
dfs_chunks_get (guint64 content, guint64 index)
{
  DFS_LOCK (&lock);
  Chunk *chunk = find (content, index);
  if (chunk == NULL)
    return NULL;
  g_queue_unlink (&by_use, &chunk->link);
  g_queue_push_tail_link (&by_use, &chunk->link);
  return g_bytes_ref (chunk->data);
}

gboolean
dfs_chunks_has (guint64 content, guint64 index)
{
  DFS_LOCK (&lock);
  return find (content, index) != NULL;
}

gboolean
dfs_chunks_has_all (guint64 content, guint64 size)
{
  DFS_LOCK (&lock);
  for (guint64 index = 0; index * DFS_CHUNK_BYTES < size; index++)
    if (find (content, index) == NULL)
      return FALSE;
  return TRUE;
}

void
dfs_chunks_put (guint64 content, guint64 index, GBytes *data)
{
  Chunk *chunk = g_new (Chunk, 1);
  *chunk = (Chunk){ content, index, data, { .data = chunk } };

  DFS_LOCK (&lock);
  evict (find (content, index));
  used += g_bytes_get_size (data) + OVERHEAD_BYTES;
  while (used > capacity && by_use.length > 0)
    evict (by_use.head->data);
  g_hash_table_add (chunks, chunk);
  g_queue_push_tail_link (&by_use, &chunk->link);
}

void
dfs_chunks_remove (guint64 content, guint64 index)
{
  DFS_LOCK (&lock);
  evict (find (content, index));
}

void
dfs_chunks_drop (guint64 content, guint64 size)
{
  DFS_LOCK (&lock);
  for (guint64 index = 0; index * DFS_CHUNK_BYTES < size && index < MAX_DROPPED; index++)
    evict (find (content, index));
}
