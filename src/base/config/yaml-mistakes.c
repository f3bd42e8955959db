#include "base/config/yaml-mistakes.h"

#include "base/config/syntax.h"
#include "base/error.h"

#define QUOTE_IT "Put the whole value in quotes"
#define ALIGN_IT "Start the keys of one pool in the same column, and each pool with '- '"
#define ODD_SPACE "[\\x{a0}\\x{2000}-\\x{200b}\\x{202f}\\x{3000}\\x{feff}]"

/* The first row whose text is part of libyaml's message is used. */
static const struct
{
  const char *problem;
  gboolean at_context; /* the mistake is where the construct began, not where libyaml noticed it */
  const char *cause;
  const char *remedy;
} problems[] = {
  { "mapping values are not allowed", FALSE, "a value has ': ' in it, or a key is indented too far",
    "Put such a value in quotes, and start the keys of one pool in the same column" },
  { "could not find expected ':'", TRUE, "this line is not of the form 'KEY: VALUE'",
    "Write a colon and a space after the key" },
  { "did not find expected key", FALSE,
    "this is out of line with the keys above it, or follows a closing quote", ALIGN_IT },
  { "did not find expected '-'", FALSE, "this is out of line with the list above it", ALIGN_IT },
  { "sequence entries are not allowed", FALSE, "a value starts with '- '", QUOTE_IT },
  { "did not find expected ','", TRUE, "a bracket is not closed, or a comma is missing",
    "Close it, or put the whole value in quotes" },
  { "unexpected end of stream", TRUE, "a quote is not closed", "Close it" },
  { "escape", FALSE, "a backslash in double quotes starts an escape", "Use single quotes" },
  { "hexdecimal", FALSE, "a backslash in double quotes starts an escape", "Use single quotes" },
  { "cannot start any token", FALSE, "a value starts with a sign that YAML reserves", QUOTE_IT },
  { "alphabetic or numeric", FALSE, "a value that starts with '*' or '&' is an alias or an anchor",
    QUOTE_IT },
  { "undefined alias", FALSE, "no anchor above has this alias's name",
    "Define the anchor first, or put a value that starts with '*' in quotes" },
};

/* Each pattern is tried on each line. */
static const struct
{
  const char *pattern;
  const char *cause;
  const char *remedy;
} mistakes[] = {
  { "^\\s*(```|~~~)", DFS_CONFIG_FENCE_CAUSE, DFS_CONFIG_FENCE_REMEDY },
  { "^[ -]*\\t\\s*[^\\s#]", "a tab indents this line", "Indent with spaces" },
  { "^[ -]*([\\w.]+:?)?" ODD_SPACE,
    "this line has a no-break space or a similar character, as text from a web page often does",
    "Type the line again with plain spaces" },
  { "^\\s*\\[\\s*(pool|gateway|differently)\\b.*\\]",
    "this looks like INI, but the file's format is YAML",
    "Name the file pools.conf, or write 'pools:' and under it '- name: NAME'" },
  { "^ *(- +)?[A-Za-z][\\w.]*:[^\\s:/][^:]*$", "there is no space after the key's colon",
    "Write 'KEY: VALUE'" },
  { "^ *[A-Za-z][\\w.]* *=[^:]*$", "this line has '=' after its key", "Write 'KEY: VALUE'" },
  { "^ *[\\x{2010}-\\x{2015}\\x{2022}] ", "this item starts with a typographic dash or a bullet",
    "Start it with a plain '- '" },
};

static gboolean
fail_on_line (const char *file, gsize number, const char *cause, const char *remedy, GError **error)
{
  return dfs_fail (error, DFS_ERROR_CONFIG, remedy, "%s, line %zu: %s", file, number, cause);
}

gboolean
dfs_yaml_fail_to_parse (const char *file, const char *text, const yaml_parser_t *parser,
                        GError **error)
{
  if (parser->error == YAML_READER_ERROR)
    {
      gsize number = 1;
      for (gsize i = 0; i < parser->problem_offset && text[i] != '\0'; i++)
        number += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
      return fail_on_line (file, number, "this is not UTF-8, or has a control character",
                           "Save the file as UTF-8", error);
    }
  const char *problem = parser->problem ?: "this is not YAML";
  for (gsize i = 0; i < G_N_ELEMENTS (problems); i++)
    if (strstr (problem, problems[i].problem) != NULL)
      return fail_on_line (
          file, (problems[i].at_context ? parser->context_mark : parser->problem_mark).line + 1,
          problems[i].cause, problems[i].remedy, error);
  return fail_on_line (file, parser->problem_mark.line + 1, problem,
                       "Put quotes around a value that has ': ' or starts with a sign", error);
}

void
dfs_yaml_blame_line (const char *file, const char *text, GError **inout_error)
{
  g_autofree char *repaired = g_utf8_make_valid (text, -1);
  g_autoptr (GPtrArray) regexes = g_ptr_array_new_with_free_func ((GDestroyNotify) g_regex_unref);
  for (gsize i = 0; i < G_N_ELEMENTS (mistakes); i++)
    g_ptr_array_add (regexes, g_regex_new (mistakes[i].pattern, 0, 0, NULL));
  const char *at = repaired;
  for (gsize number = 1; *at != '\0'; number++)
    {
      /* A mistake is near the start of its line, and a long line would make the patterns slow. */
      g_autofree char *line = g_utf8_make_valid (at, (gssize) MIN (strcspn (at, "\r\n"), 200));
      at += dfs_config_line_size (at);
      for (gsize i = 0; *line != '\0' && i < G_N_ELEMENTS (mistakes); i++)
        if (g_regex_match (regexes->pdata[i], line, 0, NULL))
          {
            g_clear_error (inout_error);
            fail_on_line (file, number, mistakes[i].cause, mistakes[i].remedy, inout_error);
            return;
          }
    }
}
