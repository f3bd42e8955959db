#include "base/spelling.h"

#include <string.h>

enum
{
  MAX_TYPO_DISTANCE = 3,
};

/* Levenshtein's, ignoring case. */
static guint
distance (const char *a, const char *b)
{
  gsize length = strlen (b);
  g_autofree guint *row = g_new (guint, length + 1);
  for (gsize j = 0; j <= length; j++)
    row[j] = j;
  for (; *a != '\0'; a++)
    {
      guint diagonal = row[0]++;
      for (gsize j = 1; j <= length; j++)
        {
          guint replaced = diagonal + (g_ascii_tolower (*a) != g_ascii_tolower (b[j - 1]));
          diagonal = row[j];
          row[j] = MIN (replaced, MIN (row[j], row[j - 1]) + 1);
        }
    }
  return row[length];
}

const char *
dfs_spelling_guess (const char *word, const char *const *candidates)
{
  const char *best = NULL;
  guint limit = MIN (MAX_TYPO_DISTANCE, strlen (word) / 2) + 1;
  for (; *candidates != NULL; candidates++)
    {
      guint found = distance (word, *candidates);
      if (found < limit)
        {
          limit = found;
          best = *candidates;
        }
    }
  return best;
}
