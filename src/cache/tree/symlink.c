#include "cache/tree/symlink.h"

#include "shell/write/change.h"

/* /dev/null is no directory, so nothing behind this resolves. */
#define BARRIER "/dev/null/sandbox:"

/* A ".." after a name could climb out of wherever that name, itself perhaps a link, leads. */
static gboolean
stays_inside (const char *target, guint depth)
{
  g_auto (GStrv) parts = g_strsplit (target, "/", -1);
  for (char **part = parts; *part != NULL; part++)
    {
      if (g_str_equal (*part, ".."))
        {
          if (depth-- == 0)
            return FALSE;
        }
      else if (**part != '\0' && !g_str_equal (*part, "."))
        depth = 0;
    }
  return TRUE;
}

char *
dfs_symlink_show (const char *target, guint depth, const char *root)
{
  if (target[0] != '/' && stays_inside (target, depth))
    return g_strdup (target);

  const char *prefix = g_str_equal (root, "/") ? "" : root;
  if (target[0] != '/' || !dfs_path_is_within (target, prefix) || g_str_has_prefix (target, BARRIER)
      || !stays_inside (target + strlen (prefix), 0))
    return g_strconcat (BARRIER, target, NULL);

  const char *rest = target + strlen (prefix);
  rest += strspn (rest, "/");
  GString *shown = g_string_new (NULL);
  for (guint i = 0; i < depth; i++)
    g_string_append (shown, "../");
  g_string_append (shown, *rest != '\0' ? rest : ".");
  return g_string_free (shown, FALSE);
}

const char *
dfs_symlink_strip (const char *shown)
{
  return g_str_has_prefix (shown, BARRIER) ? shown + strlen (BARRIER) : shown;
}
