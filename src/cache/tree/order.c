#include "cache/tree/order.h"

#include "cache/tree/tree.h"

gint
dfs_name_compare_numbers (gconstpointer a, gconstpointer b)
{
  guint64 x = (*(DfsName *const *) a)->node->number;
  guint64 y = (*(DfsName *const *) b)->node->number;
  return (x > y) - (x < y);
}

gint
dfs_name_compare_texts (gconstpointer a, gconstpointer b)
{
  return strcmp ((*(DfsName *const *) a)->name, (*(DfsName *const *) b)->name);
}
