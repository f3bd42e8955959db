/* Lines of ctl and .ctl. */
#include "base/config/config.h"
#include "ctl/line.h"
#include "fuzz.h"

static void
parse (DfsCtlScope scope, const char *line, gsize length)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsCtlLine) command = dfs_ctl_line_parse (scope, line, length, &error);
  fuzz_check_outcome (command != NULL, error);
  if (command == NULL)
    return;
  g_assert_true (command->name == NULL || dfs_name_is_valid (command->name));
  g_assert_true ((command->command != NULL)
                 == (command->op == DFS_CTL_EXEC || command->op == DFS_CTL_MUST
                     || command->op == DFS_CTL_START));
  g_assert_true (command->name != NULL
                 || (command->op != DFS_CTL_CREATE && command->op != DFS_CTL_FORK));
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  parse (DFS_CTL_OF_SANDBOX, (const char *) data, size);
  parse (DFS_CTL_OF_POOL, (const char *) data, size);
  return 0;
}
