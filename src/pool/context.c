#include "pool/context.h"

#include "base/report.h"

gboolean
dfs_context_fail (const DfsPoolContext *self, const char *sandbox, GError **failure, GError **error)
{
  if (!dfs_error_is (*failure, DFS_ERROR_WOULD_BLOCK))
    dfs_report (self->name, sandbox, *failure);
  return dfs_propagate (error, failure);
}

gboolean
dfs_context_fail_closed (const DfsPoolContext *self, GError **error)
{
  return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
                   "Pool %s was unmounted or reloaded", self->name);
}

gboolean
dfs_context_can (const DfsPoolContext *self, DfsCapability capability)
{
  return (self->provider->capabilities & capability) != 0;
}

gboolean
dfs_context_require (const DfsPoolContext *self, DfsCapability capability, const char *verb,
                     GError **error)
{
  return dfs_context_can (self, capability)
         || dfs_fail (error, DFS_ERROR_UNSUPPORTED, NULL, "The %s adapter cannot %s",
                      self->adapter->name, verb);
}

gboolean
dfs_is_outage (const GError *failure)
{
  return dfs_error_is (failure, DFS_ERROR_UNAVAILABLE)
         || dfs_error_is (failure, DFS_ERROR_CAPACITY);
}

gboolean
dfs_check_name (const char *name, GError **error)
{
  return dfs_name_is_valid (name)
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Use up to 40 letters, digits, '.', '_' and '-', a letter or digit first",
                      "'%.100s' is not a valid name", name);
}
