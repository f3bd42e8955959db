#include "base/spelling.h"

#include <string.h>

enum
{
  MAX_TYPO_DISTANCE = 3,
};

static gboolean
is_same (char a, char b)
{
  return g_ascii_tolower (a) == g_ascii_tolower (b);
}

/* The optimal string alignment distance, ignoring case: two swapped letters are one edit. */
static guint
distance (const char *a, const char *b)
{
  gsize width = strlen (b) + 1;
  g_autofree guint *rows = g_new0 (guint, 3 * width);
  guint *row = rows;
  for (gsize j = 0; j < width; j++)
    row[j] = j;
  for (gsize i = 1; a[i - 1] != '\0'; i++)
    {
      const guint *above = row;
      const guint *two_above = rows + (i + 1) % 3 * width;
      row = rows + i % 3 * width;
      row[0] = i;
      for (gsize j = 1; j < width; j++)
        {
          row[j] =
              MIN (above[j - 1] + !is_same (a[i - 1], b[j - 1]), MIN (above[j], row[j - 1]) + 1);
          if (i > 1 && j > 1 && is_same (a[i - 1], b[j - 2]) && is_same (a[i - 2], b[j - 1]))
            row[j] = MIN (row[j], two_above[j - 2] + 1);
        }
    }
  return row[width - 1];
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
