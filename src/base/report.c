#include "base/report.h"

#include "base/clock.h"
#include "base/error.h"

enum
{
  MAX_LINES = 1000,
  MAX_TEXT_BYTES = 8192,
  REPEAT_SECONDS = 5,
};

typedef struct
{
  gint64 time;
  char *subject;
  char *text;
} Line;

static GMutex lock;
static GQueue lines = G_QUEUE_INIT;

char *
dfs_printable (const char *text)
{
  GString *out = g_string_new (NULL);
  while (*text != '\0' && out->len < MAX_TEXT_BYTES)
    {
      gunichar c = g_utf8_get_char_validated (text, -1);
      if (g_unichar_validate (c) && g_unichar_isprint (c))
        {
          g_string_append_unichar (out, c);
          text = g_utf8_next_char (text);
        }
      else
        g_string_append_printf (out, "\\x%02x", (guchar) *text++);
    }
  return g_string_free (out, FALSE);
}

static char *
subject_of (const char *pool, const char *sandbox)
{
  return g_strjoin ("/", pool != NULL ? pool : "-", sandbox != NULL ? sandbox : "-", NULL);
}

static gboolean
is_repeat (const Line *line)
{
  for (GList *link = lines.tail; link != NULL; link = link->prev)
    {
      const Line *earlier = link->data;
      if (line->time - earlier->time > REPEAT_SECONDS)
        break;
      if (g_str_equal (earlier->subject, line->subject) && g_str_equal (earlier->text, line->text))
        return TRUE;
    }
  return FALSE;
}

static void
line_free (Line *line)
{
  g_free (line->subject);
  g_free (line->text);
  g_free (line);
}

void
dfs_report (const char *pool, const char *sandbox, const GError *error)
{
  if (dfs_error_is_cancelled (error))
    return;
  g_autofree char *raw_subject = subject_of (pool, sandbox);
  g_autofree char *subject = dfs_printable (raw_subject);
  g_autofree char *cause = dfs_printable (error->message);
  g_autofree char *remedy = dfs_printable (dfs_error_remedy (error));

  Line *line = g_new (Line, 1);
  *line = (Line){ dfs_real_time () / G_USEC_PER_SEC, g_strdup (subject),
                  g_strjoin ("\t", dfs_error_class (error), cause, remedy, NULL) };

  g_mutex_lock (&lock);
  gboolean repeat = is_repeat (line);
  if (repeat)
    line_free (line);
  else
    g_queue_push_tail (&lines, line);
  if (lines.length > MAX_LINES)
    line_free (g_queue_pop_head (&lines));
  g_mutex_unlock (&lock);

  if (!repeat)
    g_message ("%s: %s: %s. %s.", subject, dfs_error_class (error), cause, remedy);
}

char *
dfs_report_dup_lines (const char *pool, const char *sandbox)
{
  g_autofree char *subject = subject_of (pool, sandbox);
  GString *out = g_string_new (NULL);
  g_mutex_lock (&lock);
  for (GList *link = lines.head; link != NULL; link = link->next)
    {
      const Line *line = link->data;
      if (pool != NULL && !g_str_equal (line->subject, subject))
        continue;
      g_autoptr (GDateTime) time = g_date_time_new_from_unix_utc (line->time);
      g_autofree char *when = g_date_time_format_iso8601 (time);
      g_string_append_printf (out, "%s\t%s\t%s\n", when, line->subject, line->text);
    }
  g_mutex_unlock (&lock);
  return g_string_free (out, FALSE);
}
