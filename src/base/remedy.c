#include "base/remedy.h"

#include <stdatomic.h>

/* In a wording, @ stands for the pool, # for the sandbox, and * for the placeholder's argument. */
static const struct
{
  const char *name;
  const char *in_tree;
  const char *as_command;
} placeholders[] = {
  { "ctl", "write '*' to the sandbox's ctl", "run 'differently ctl @/# *'" },
  { "verbs", "read the file", "run 'differently ctl @/#' or 'differently ctl @'" },
  { "rm", "rmdir", "'differently rm @/#'" },
  { "rm-job", "rmdir under jobs/", "'differently rm @/#/jobs/JOB'" },
  { "jobs", "jobs/", "'differently jobs @/#'" },
  { "logs", "the files under jobs/", "'differently logs @/# JOB'" },
  { "info", "info", "'differently info @/#'" },
  { "pool-info", "the pool's .info", "'differently info @'" },
  { "snapshots", "the pool's .snapshots", "'differently ls --snapshots @'" },
  { "option", "*=", "--*" },
};

static atomic_bool names_commands;
/* Interned strings: %NULL before the first subject, and empty once two have differed. */
static const char *_Atomic subject_pool;
static const char *_Atomic subject_sandbox;

void
dfs_remedy_name_commands (void)
{
  names_commands = TRUE;
}

static void
note_name (const char *_Atomic *subject, const char *name)
{
  const char *earlier = *subject;
  *subject = g_intern_string (earlier == NULL || g_str_equal (earlier, name) ? name : "");
}

void
dfs_remedy_note_subject (const char *pool, const char *sandbox)
{
  note_name (&subject_pool, pool);
  if (sandbox != NULL)
    note_name (&subject_sandbox, sandbox);
}

static const char *
name_or (const char *name, const char *generic)
{
  return name != NULL && *name != '\0' ? name : generic;
}

/* @inner: what is between the braces. Returns %FALSE if that is no placeholder. */
static gboolean
append_wording (GString *out, const char *inner)
{
  gsize length = strcspn (inner, " ");
  for (gsize i = 0; i < G_N_ELEMENTS (placeholders); i++)
    {
      if (strlen (placeholders[i].name) != length
          || strncmp (placeholders[i].name, inner, length) != 0)
        continue;
      const char *wording = names_commands ? placeholders[i].as_command : placeholders[i].in_tree;
      for (const char *at = wording; *at != '\0'; at++)
        if (*at == '@')
          g_string_append (out, name_or (subject_pool, "POOL"));
        else if (*at == '#')
          g_string_append (out, name_or (subject_sandbox, "NAME"));
        else if (*at == '*')
          g_string_append (out, inner + length + (inner[length] == ' '));
        else
          g_string_append_c (out, out->len == 0 ? g_ascii_toupper (*at) : *at);
      return TRUE;
    }
  return FALSE;
}

char *
dfs_remedy_expand (const char *text)
{
  GString *out = g_string_new (NULL);
  for (; *text != '\0'; text++)
    {
      const char *end = *text == '{' ? strpbrk (text + 1, "{}") : NULL;
      g_autofree char *inner =
          end != NULL && *end == '}' ? g_strndup (text + 1, end - text - 1) : NULL;
      if (inner != NULL && append_wording (out, inner))
        text = end;
      else
        g_string_append_c (out, *text);
    }
  return g_string_free (out, FALSE);
}
