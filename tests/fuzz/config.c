/* pools.conf */
#include "base/config/config.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_parse ("pools.conf", (const char *) data, size, &error);
  fuzz_check_outcome (config != NULL, error);
  for (guint i = 0; config != NULL && i < config->pools->len; i++)
    {
      const DfsPoolConfig *pool = config->pools->pdata[i];
      g_assert_true (dfs_name_is_valid (pool->name));
      g_assert_nonnull (pool->adapter);
    }
  return 0;
}
