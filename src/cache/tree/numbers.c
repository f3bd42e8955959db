#include "cache/tree/numbers.h"

#include "base/wait.h"

/* Above all counted numbers, and low enough for JavaScript to hold exactly. */
#define FIRST_NUMBER (G_GUINT64_CONSTANT (1) << 52)

static GMutex lock; /* no other is taken under it */
static GHashTable *claimed;

/* FNV-1a. Users' indexes hold the results, so it must not change. */
static guint64
hash_text (guint64 hash, const char *text)
{
  do
    hash = (hash ^ (guchar) *text) * G_GUINT64_CONSTANT (0x100000001b3);
  while (*text++ != '\0');
  return hash;
}

guint64
dfs_numbers_claim (const char *pool, const char *sandbox, guint64 ino)
{
  guint64 start = hash_text (hash_text (G_GUINT64_CONSTANT (0xcbf29ce484222325), pool), sandbox);
  guint64 number = FIRST_NUMBER | (start + ino) % FIRST_NUMBER;
  DFS_LOCK (&lock);
  if (claimed == NULL)
    claimed = g_hash_table_new (NULL, NULL);
  /* Where a pointer has 32 bits, more numbers count as taken. */
  return g_hash_table_add (claimed, GSIZE_TO_POINTER (number)) ? number : 0;
}

void
dfs_numbers_release (guint64 number)
{
  DFS_LOCK (&lock);
  g_hash_table_remove (claimed, GSIZE_TO_POINTER (number));
}
