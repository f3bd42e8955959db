#include "job/marks.h"

#include "job/private.h"

#define LEAD '\xff'

enum
{
  MARK_BYTES = 1 + DFS_JOB_ID_DIGITS,
  MAX_WORD_BYTES = 8,
};

void
dfs_marks_clear (DfsMarks *self)
{
  g_string_free (self->held, TRUE);
}

/* Returns where the first mark starts, or something that may become one, or else the end. */
static gsize
find_mark (const DfsMarks *self)
{
  const char *start = self->held->str;
  const char *end = start + self->held->len;
  for (const char *at = start; (at = memchr (at, LEAD, end - at)) != NULL; at++)
    {
      gsize left = end - at;
      if (memcmp (at + 1, self->job->id, MIN (left, MARK_BYTES) - 1) == 0
          && (left < MARK_BYTES + MAX_WORD_BYTES
              || memchr (at + MARK_BYTES, '\n', MAX_WORD_BYTES) != NULL))
        return at - start;
    }
  return self->held->len;
}

static void
output_held (DfsMarks *self, gsize size)
{
  gsize skipped = MIN (self->released, size);
  dfs_job_add_output (self->job, DFS_STDOUT, self->held->str + skipped, size - skipped);
  self->released -= skipped;
  g_string_erase (self->held, 0, (gssize) size);
}

static void
take_word (DfsMarks *self, const char *word)
{
  guint64 code;
  self->mark_leaked |= self->released > 0;
  self->released = 0;
  if (g_ascii_string_to_unsigned (word, 10, 0, DFS_MAX_EXIT_CODE, &code, NULL))
    {
      self->exited = TRUE;
      self->exit_code = (int) code;
    }
  else if (self->job->traits->carries_traffic && !self->mark_leaked)
    self->job->spec.output (DFS_STDOUT, NULL, 0, self->job->spec.output_data);
}

void
dfs_marks_scan (DfsMarks *self, const void *bytes, gsize size)
{
  GString *held = g_string_append_len (self->held, bytes, (gssize) size);
  while (!self->exited)
    {
      output_held (self, find_mark (self));
      char *newline = memchr (held->str, '\n', held->len);
      if (newline == NULL)
        return;
      *newline = '\0';
      g_strchomp (held->str); /* a terminal adds a CR */
      take_word (self, held->str + MARK_BYTES);
      g_string_erase (held, 0, newline + 1 - held->str);
    }
}

/* Ordinary data often ends with a mark's first byte, and almost never with a longer prefix, so a
 * longer prefix gets a longer timeout. A mark is one write, which only a full buffer can split. */
gint64
dfs_marks_get_timeout (const DfsMarks *self)
{
  if (self->held->len == self->released)
    return DFS_FOREVER;
  return self->held->len == 1 ? DFS_MILLISECONDS (20) : DFS_SECONDS (self->held->len == 2 ? 1 : 30);
}

void
dfs_marks_release (DfsMarks *self)
{
  dfs_job_add_output (self->job, DFS_STDOUT, self->held->str + self->released,
                      self->held->len - self->released);
  self->released = self->held->len;
}
