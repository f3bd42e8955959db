#include "base/sort.h"

static gint
compare_strings (gconstpointer a, gconstpointer b)
{
  return strcmp (*(char *const *) a, *(char *const *) b);
}

void
dfs_sort_strings (GPtrArray *strings)
{
  g_ptr_array_sort (strings, compare_strings);
}
