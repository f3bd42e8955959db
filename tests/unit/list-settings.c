/* Prints how we read each file named, as `git config --list -z` would, into FILE.ours. There is no
 * such file if we do not understand it. test_git_guard.py compares the two. */
#include "cache/git/settings.h"

int
main (int argc, char **argv)
{
  for (int i = 1; i < argc; i++)
    {
      g_autofree char *text = NULL;
      gsize size;
      guint line;
      if (!g_file_get_contents (argv[i], &text, &size, NULL))
        return 1;
      g_autoptr (GArray) settings = dfs_settings_parse_git (text, size, &line);
      if (settings == NULL)
        continue;
      g_autoptr (GString) list = g_string_new (NULL);
      for (guint j = 0; j < settings->len; j++)
        {
          const DfsSetting *setting = &g_array_index (settings, DfsSetting, j);
          g_string_append (list, setting->key);
          if (setting->value != NULL)
            g_string_append_printf (list, "\n%s", setting->value);
          g_string_append_c (list, '\0');
        }
      g_autofree char *path = g_strconcat (argv[i], ".ours", NULL);
      if (!g_file_set_contents_full (path, list->str, (gssize) list->len, G_FILE_SET_CONTENTS_NONE,
                                     0644, NULL))
        return 1;
    }
  return 0;
}
