/* pools.conf and pools.yaml */
#include "base/config/config.h"
#include "fuzz.h"

static void
parse (const char *file, const guint8 *data, gsize size)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_parse (file, (const char *) data, size, &error);
  fuzz_check_outcome (config != NULL, error);
  for (guint i = 0; config != NULL && i < config->pools->len; i++)
    {
      const DfsPoolConfig *pool = config->pools->pdata[i];
      g_assert_true (dfs_name_is_valid (pool->name));
      g_assert_nonnull (pool->adapter);
    }
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  parse ("pools.conf", data, size);
  parse ("pools.yaml", data, size);
  return 0;
}
