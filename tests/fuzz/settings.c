/* The configuration files of git and Mercurial, and the allow-list that judges them. */
#include "cache/git/allow-list.h"
#include "fuzz.h"

static void
judge_all (DfsSettingsParser parse, const guint8 *data, gsize size)
{
  static const DfsGitPlace place = { "./a/.git", "/mnt/files" };
  guint line = 0;
  g_autoptr (GArray) settings = parse ((const char *) data, size, &line);
  g_assert_true ((settings == NULL) == (line > 0));
  for (guint i = 0; settings != NULL && i < settings->len; i++)
    {
      const DfsSetting *setting = &g_array_index (settings, DfsSetting, i);
      gboolean allowed = dfs_git_allows (&place, setting) || dfs_hg_allows (&place, setting);
      g_assert_false (allowed && dfs_setting_is_include (setting));
      g_autofree char *path = dfs_git_resolve (&place, setting->value ?: "");
      g_assert_true (path == NULL || (*path == '.' && strstr (path, "/..") == NULL));
    }
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  judge_all (dfs_settings_parse_git, data, size);
  judge_all (dfs_settings_parse_hg, data, size);
  return 0;
}
