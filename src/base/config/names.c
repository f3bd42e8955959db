#include "base/config/config.h"

#define ALPHANUMERIC G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS

enum
{
  MAX_NAME_LENGTH = 40,
};

gboolean
dfs_name_is_valid (const char *name)
{
  gsize length = strspn (name, ALPHANUMERIC "._-");
  return g_ascii_isalnum (*name) && name[length] == '\0' && length <= MAX_NAME_LENGTH;
}

gboolean
dfs_variable_name_is_valid (const char *name)
{
  return *name != '\0' && !g_ascii_isdigit (*name) && name[strspn (name, ALPHANUMERIC "_")] == '\0';
}
