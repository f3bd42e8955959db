#include "base/remove-tree.h"

#include <ftw.h>
#include <glib.h>
#include <stdio.h>

enum
{
  MAX_OPEN_FOLDERS = 16,
};

static int
remove_entry (const char *path, const struct stat *attr G_GNUC_UNUSED, int kind G_GNUC_UNUSED,
              struct FTW *place G_GNUC_UNUSED)
{
  (void) remove (path);
  return 0;
}

void
dfs_remove_tree (const char *path)
{
  nftw (path, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
