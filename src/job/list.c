#include "job/list.h"

#include "job/private.h"

gboolean
dfs_job_id_is_valid (const char *text)
{
  return strlen (text) == DFS_JOB_ID_DIGITS
         && strspn (text, "0123456789abcdef") == DFS_JOB_ID_DIGITS;
}

/* "VERSION STARTED COMMAND". On a full disk, or in a newer format, nothing is known. */
char *
dfs_job_meta_parse (const char *line, gint64 *out_started)
{
  g_auto (GStrv) words = g_strsplit (line, " ", 3);
  *out_started = 0;
  if (g_strv_length (words) != 3 || g_ascii_strtoll (words[0], NULL, 10) != DFS_JOB_META_VERSION)
    return NULL;
  g_ascii_string_to_signed (words[1], 10, 0, G_MAXUINT32, out_started, NULL);
  gsize size;
  g_autofree char *command = (char *) g_base64_decode (words[2], &size);
  return g_strndup (command, size);
}

static gpointer
parse_job_line (const char *line)
{
  g_auto (GStrv) words = g_strsplit (line, " ", 2);
  if (words[0] == NULL || !dfs_job_id_is_valid (words[0]))
    return NULL;
  DfsJobInfo *info = g_new0 (DfsJobInfo, 1);
  info->id = g_strdup (words[0]);
  info->command = dfs_job_meta_parse (words[1] ?: "", &info->started);
  return info;
}

GPtrArray *
dfs_job_lines_parse (const char *text, gpointer (*parse) (const char *line),
                     GDestroyNotify free_job)
{
  GPtrArray *jobs = g_ptr_array_new_with_free_func (free_job);
  while (*text != '\0')
    {
      g_autofree char *line = g_strndup (text, strcspn (text, "\n"));
      text += strlen (line);
      text += strspn (text, "\n");
      gpointer job = parse (line);
      if (job != NULL)
        g_ptr_array_add (jobs, job);
    }
  return jobs;
}

GPtrArray *
dfs_job_list_parse (const char *text)
{
  return dfs_job_lines_parse (text, parse_job_line, (GDestroyNotify) dfs_job_info_free);
}
