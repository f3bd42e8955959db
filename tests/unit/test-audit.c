/* The audit log's limits, with no mount. */
#include <unistd.h>

#include "base/clock.h"
#include "base/wait.h"
#include "isolated-dirs.h"
#include "pool/audit/line.h"
#include "pool/audit/reader.h"
#include "pool/audit/segments.h"

enum
{
  WRITERS = 4,
  FLOOD_EVENTS = 1400, /* of each writer: 22 MiB in all */
};

typedef struct
{
  DfsPoolConfig config;
  DfsProvider provider;
} Fixture;

static void
set_up (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  self->config.name = (char *) "p";
  self->provider.config = &self->config;
  self->provider.state_dir = (char *) g_get_user_state_dir ();
}

static void
add (Fixture *self, const char *sandbox, DfsAuditShare share, const char *event, const char *text)
{
  json_object *members = json_object_new_object ();
  json_object_object_add (members, "text", json_object_new_string (text));
  dfs_audit (&self->provider, sandbox, share, event, members, NULL);
}

static GPtrArray *
read_log (Fixture *self, DfsAuditQuery query)
{
  g_autoptr (DfsAuditReader) reader = dfs_audit_reader_new (self->provider.state_dir, &query);
  return dfs_audit_reader_next (reader, NULL);
}

static guint
count (Fixture *self, DfsAuditQuery query)
{
  g_autoptr (GPtrArray) lines = read_log (self, query);
  return lines->len;
}

static gpointer
flood (gpointer fixture)
{
  g_autofree char *text = g_strnfill (4000, 'x');
  for (int i = 0; i < FLOOD_EVENTS; i++)
    add (fixture, "noisy", DFS_AUDIT_NETWORK, "refused", text);
  return NULL;
}

static void
test_flood (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, "noisy", DFS_AUDIT_ACTIONS, "exec", "make");
  GThread *threads[WRITERS];
  for (int i = 0; i < WRITERS; i++)
    threads[i] = g_thread_new (NULL, flood, self);
  for (int i = 0; i < WRITERS; i++)
    g_thread_join (threads[i]);

  g_autoptr (GPtrArray) lines = read_log (self, (DfsAuditQuery){ 0 });
  g_assert_nonnull (strstr (lines->pdata[0], "\"make\""));
  gsize bytes = 0;
  for (guint i = 0; i < lines->len; i++)
    {
      g_autoptr (json_object) line = dfs_json_parse (lines->pdata[i], strlen (lines->pdata[i]));
      g_assert_nonnull (line);
      bytes += strlen (lines->pdata[i]);
    }
  g_assert_cmpuint (bytes, >, 3UL * DFS_AUDIT_SEGMENT_BYTES - 100000);
  g_assert_cmpuint (bytes, <, 4UL * DFS_AUDIT_SEGMENT_BYTES + 100000);
  g_assert_cmpuint (count (self, (DfsAuditQuery){ .newest = 10 }), ==, 11);
}

static void
test_query (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  dfs_clock_freeze ();
  add (self, "a", DFS_AUDIT_ACTIONS, "old", "");
  dfs_clock_advance (DFS_SECONDS (3600));
  add (self, "ab", DFS_AUDIT_NETWORK, "new", ",\"pool\":\"p\",\"sandbox\":\"a\",");
  add (self, NULL, DFS_AUDIT_ACTIONS, "new", "");
  g_assert_cmpuint (count (self, (DfsAuditQuery){ .pool = "p" }), ==, 3);
  g_assert_cmpuint (count (self, (DfsAuditQuery){ .pool = "q" }), ==, 0);
  g_assert_cmpuint (count (self, (DfsAuditQuery){ .pool = "p", .sandbox = "a" }), ==, 1);
  g_assert_cmpuint (count (self, (DfsAuditQuery){ .since = dfs_real_time () }), ==, 2);
}

static void
test_follow (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  g_autoptr (DfsAuditReader) reader =
      dfs_audit_reader_new (self->provider.state_dir, &(DfsAuditQuery){ 0 });
  g_autofree char *text = g_strnfill (4000, 'x');
  for (int round = 0; round < 3; round++)
    {
      /* The second round begins a new segment. */
      for (int i = 0; i < 600; i++)
        add (self, "a", DFS_AUDIT_ACTIONS, "exec", text);
      g_autoptr (GPtrArray) lines = dfs_audit_reader_next (reader, NULL);
      g_assert_cmpuint (lines->len, ==, 600);
    }
}

static void
test_torn_line (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, "a", DFS_AUDIT_ACTIONS, "first", "");
  g_autoptr (GPtrArray) paths =
      dfs_audit_list_segments (self->provider.state_dir, DFS_AUDIT_ACTIONS, NULL);
  g_assert_no_errno (truncate (paths->pdata[0], 60));
  add (self, "a", DFS_AUDIT_ACTIONS, "second", "");
  g_autoptr (GPtrArray) lines = read_log (self, (DfsAuditQuery){ 0 });
  g_autoptr (GString) shown = g_string_new (NULL);
  for (guint i = 0; i < lines->len; i++)
    {
      g_autofree char *text = dfs_audit_line_render (lines->pdata[i], FALSE);
      g_string_append (shown, text != NULL ? strchr (text, '\t') : "");
    }
  g_assert_cmpstr (shown->str, ==, "\tp/a\tcli\tsecond\ttext=\"\"");
}

static void
test_escapes (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, "a", DFS_AUDIT_NETWORK, "refused",
       "é\n\t\x1b[2J\x7f\xc2\x9b\xe2\x80\xa8\xe2\x80\x8f\xf3\xa0\x80\x81\xff\"");
  g_autoptr (GPtrArray) lines = read_log (self, (DfsAuditQuery){ 0 });
  g_assert_cmpuint (lines->len, ==, 1);
  for (int as_json = 0; as_json < 2; as_json++)
    {
      g_autofree char *text = dfs_audit_line_render (lines->pdata[0], as_json);
      g_assert_nonnull (
          strstr (text, "\"é\\n\\t\\u001b[2J\\u007f\\u009b\\u2028\\u200f\\udb40\\udc01�\\\"\""));
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_test_add ("/audit/flood", Fixture, NULL, set_up, test_flood, NULL);
  g_test_add ("/audit/follow", Fixture, NULL, set_up, test_follow, NULL);
  g_test_add ("/audit/torn-line", Fixture, NULL, set_up, test_torn_line, NULL);
  g_test_add ("/audit/escapes", Fixture, NULL, set_up, test_escapes, NULL);
  g_test_add ("/audit/query", Fixture, NULL, set_up, test_query, NULL);
  return g_test_run ();
}
