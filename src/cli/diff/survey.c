#include "cli/diff/survey.h"

#include "cli/diff/survey.sh.h"

enum
{
  MARK_DIGITS = 32,
};

static void
finding_free (gpointer data)
{
  g_autofree DfsFinding *self = data;
  g_free (self->name);
  g_bytes_unref (self->content);
}

GPtrArray *
dfs_findings_new (void)
{
  return g_ptr_array_new_with_free_func (finding_free);
}

void
dfs_findings_add (GPtrArray *findings, DfsFindingKind kind, const char *name, const char *text)
{
  DfsFinding *finding = g_new (DfsFinding, 1);
  *finding = (DfsFinding){ kind, g_strdup (name), g_bytes_new (text, strlen (text)) };
  g_ptr_array_add (findings, finding);
}

static void
append_rules_call (GString *body, const char *prefix)
{
  g_autofree char *start = g_strconcat ("./", prefix, NULL);
  start[strlen (start) - 1] = '\0';
  g_string_append (body, "dfs_rules \"$dfs_root\"");
  for (const char *slash = start; (slash = strchr (slash + 1, '/')) != NULL;)
    g_string_append (body, "/..");
  dfs_shell_append (body, start);
  for (char *slash; (slash = strrchr (start, '/')) != NULL;)
    {
      *slash = '\0';
      dfs_shell_append (body, start);
    }
  g_string_append (body, "; ");
}

/* Returns the bytes from @at to the next @mark, and moves @at past that; or %NULL. */
static GBytes *
take_field (GBytes *reply, const char *mark, gsize *at)
{
  gsize size;
  const char *data = g_bytes_get_data (reply, &size);
  const char *end = *at < size ? memmem (data + *at, size - *at, mark, MARK_DIGITS) : NULL;
  if (end == NULL)
    return NULL;
  GBytes *field = g_bytes_new_from_bytes (reply, *at, end - data - *at);
  *at = end - data + MARK_DIGITS;
  return field;
}

static GPtrArray *
parse (DfsDiffSide *side, GBytes *reply, const char *mark, GError **error)
{
  g_autoptr (GPtrArray) findings = dfs_findings_new ();
  for (gsize at = 0;;)
    {
      g_autoptr (GBytes) head = take_field (reply, mark, &at);
      if (head != NULL && g_bytes_get_size (head) == 0)
        return g_steal_pointer (&findings);
      GBytes *content = take_field (reply, mark, &at);
      if (content == NULL)
        break;
      gsize size;
      const char *text = g_bytes_get_data (head, &size);
      DfsFinding *finding = g_new (DfsFinding, 1);
      *finding = (DfsFinding){ *text, g_strndup (text + 1, size - 1), content };
      g_ptr_array_add (findings, finding);
    }
  dfs_fail (error, DFS_ERROR_PROTOCOL, "Try again", "The list of git's files in %s was cut short",
            side->label);
  return NULL;
}

GPtrArray *
dfs_diff_survey (DfsDiffSide *side, DfsSurveyParts parts, const char *prefix,
                 GCancellable *cancellable, GError **error)
{
  g_autofree char *mark = dfs_random_id (MARK_DIGITS);
  g_autoptr (GString) body = g_string_new (NULL);
  /* What cannot be read is reported later, unless it is left out. */
  g_string_printf (body, "export dfs_mark=%s; { ", mark);
  if ((parts & DFS_SURVEY_RULES) != 0)
    append_rules_call (body, prefix);
  if ((parts & DFS_SURVEY_FOLDERS) != 0)
    g_string_append (body, "dfs_folders; ");
  if ((parts & DFS_SURVEY_REPOSITORIES) != 0)
    g_string_append (body, "dfs_repository_parts; ");
  g_string_append (body, "printf %s \"$dfs_mark\"; } 2>/dev/null");
  g_autoptr (GBytes) reply = dfs_diff_side_run (side, survey_sh, body->str, cancellable, error);
  return reply != NULL ? parse (side, reply, mark, error) : NULL;
}
