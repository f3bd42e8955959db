/* What each answer to :execute means. Whether a command may have run decides what is resent. */
#include "canned-server.h"

#include "base/wait.h"
#include "provider/provider.h"

#define FAILURE(status, message)                                                                   \
  "{\"error\":{\"status\":\"" status "\",\"message\":\"" message "\"}}"
#define PROXY(text) FAILURE ("FAILED_PRECONDITION", "Execution Failed. Error: " text)
#define DETAILS " on URL `https://sandbox.invalid/exec`. Error Details: "
#define PRECONDITION FAILURE ("FAILED_PRECONDITION", "Precondition check failed.")
#define STATE(word) "{\"state\":\"STATE_" word "\"}"
#define TOKEN "{\"access_token\":\"token-of-the-test\",\"expires_in\":\"3599\"}"

typedef struct
{
  const char *name;
  DfsError code;
  int status;
  const char *body;
  const char *sandbox; /* nullable: what a GET of it then finds, where "" is nothing */
} Row;

static const Row rows[] = {
  { "timeout", DFS_ERROR_TIMED_OUT, 400,
    PROXY ("DEADLINE_EXCEEDED" DETAILS "{\\\"detail\\\":\\\"command exceeded 30s and was killed"),
    NULL },
  { "unreachable", DFS_ERROR_NOT_RUN, 400,
    PROXY ("INTERNAL" DETAILS "Bad Gateway: Unable to reach the sandbox environment."), NULL },
  { "woken", DFS_ERROR_PAUSED, 503,
    FAILURE ("UNAVAILABLE", "Sandbox environment is paused; resume has been initiated."), NULL },
  { "no-answer", DFS_ERROR_OUTCOME_UNKNOWN, 400, PROXY ("DEADLINE_EXCEEDED" DETAILS), NULL },
  { "reply-too-big", DFS_ERROR_REPLY_TOO_BIG, 400,
    PROXY ("INTERNAL" DETAILS "Response size too large. Received at least 2016214 bytes"), NULL },
  { "request-too-big", DFS_ERROR_OUTCOME_UNKNOWN, 400, PROXY ("UNAVAILABLE"), NULL },
  { "command-too-long", DFS_ERROR_INVALID_REQUEST, 400,
    PROXY ("INTERNAL" DETAILS "[Errno 7] Argument list too long"), NULL },
  { "bad-cwd", DFS_ERROR_SANDBOX_FAILED, 400,
    PROXY ("INTERNAL" DETAILS "[Errno 2] No such file or directory"), NULL },
  { "expired", DFS_ERROR_NOT_FOUND, 400, PRECONDITION, "" },
  { "deprovisioning", DFS_ERROR_NOT_FOUND, 400, PRECONDITION, STATE ("DEPROVISIONING") },
  { "resuming", DFS_ERROR_NOT_RUN, 400, PRECONDITION, STATE ("RESUMING") },
  { "new-state", DFS_ERROR_NOT_RUN, 400, PRECONDITION, STATE ("HIBERNATING") },
  { "pausing", DFS_ERROR_PAUSED, 400, PRECONDITION, STATE ("PAUSING") },
  { "terminated", DFS_ERROR_SANDBOX_FAILED, 400, PRECONDITION, STATE ("TERMINATED") },
  { "running", DFS_ERROR_OUTCOME_UNKNOWN, 400, PRECONDITION, STATE ("RUNNING") },
  { "gone", DFS_ERROR_NOT_FOUND, 404, FAILURE ("NOT_FOUND", "No such sandbox"), NULL },
  { "html-404", DFS_ERROR_OUTCOME_UNKNOWN, 404, "<html>", NULL },
  { "html-502", DFS_ERROR_OUTCOME_UNKNOWN, 502, "<html>", NULL },
  { "unavailable", DFS_ERROR_OUTCOME_UNKNOWN, 503, FAILURE ("UNAVAILABLE", "Try later"), NULL },
  { "quota", DFS_ERROR_THROTTLED, 429, FAILURE ("RESOURCE_EXHAUSTED", "Quota exceeded"), NULL },
  { "denied", DFS_ERROR_DENIED, 403, FAILURE ("PERMISSION_DENIED", "No role"), NULL },
  { "invalid", DFS_ERROR_INVALID_REQUEST, 400, FAILURE ("INVALID_ARGUMENT", "Bad field"), NULL },
  { "cut", DFS_ERROR_OUTCOME_UNKNOWN, 200, "{\"outputs\":[{\"data\":\"eyJz", NULL },
  { "no-outputs", DFS_ERROR_OUTCOME_UNKNOWN, 200, "{}", NULL },
};

typedef struct
{
  DfsProvider *provider;
} Fixture;

/* There is one server for all tests, since the environment must not change while threads run. */
static CannedServer *server;

static void
set_up (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  g_autofree char *text = g_strconcat (
      "[pool g]\nadapter=gcp-sandboxes\ntrust=external\nproject=p\nlocation=l\nreasoningEngine=1\n"
      "template=2\ncredentials.metadata=true\napiURL=http://",
      canned_server_get_host (server), "\n", NULL);
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_parse ("test.conf", text, strlen (text), &error);
  g_assert_no_error (error);
  DfsProviderOptions options = { .retry_timeout = DFS_SECONDS (30) };
  for (guint i = 0; i < config->pools->len; i++)
    if (g_str_equal (((DfsPoolConfig *) config->pools->pdata[i])->name, "g"))
      self->provider = dfs_provider_new (config->pools->pdata[i], &options, &error);
  g_assert_no_error (error);
  canned_server_add (server, 200, TOKEN);
}

static void
tear_down (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  dfs_provider_unref (self->provider);
}

static GBytes *
run (Fixture *self, GError **error)
{
  DfsExecRequest request = { .script = "true", .timeout = 30, .silence = DFS_SECONDS (30) };
  return self->provider->adapter->exec (self->provider, "3", &request, NULL, error);
}

static void
test_failure (Fixture *self, gconstpointer data)
{
  const Row *row = data;
  canned_server_add (server, row->status, row->body);
  if (row->sandbox != NULL)
    canned_server_add (server, *row->sandbox != '\0' ? 200 : 404,
                       *row->sandbox != '\0' ? row->sandbox : FAILURE ("NOT_FOUND", "Gone"));
  g_autoptr (GError) error = NULL;
  g_assert_null (run (self, &error));
  g_assert_error (error, DFS_ERROR, (int) row->code);
  g_assert_cmpint (self->provider->stats.requests, ==, row->sandbox != NULL ? 3 : 2);
}

static void
test_second_401_is_final (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  canned_server_add (server, 401, FAILURE ("UNAUTHENTICATED", "No"));
  canned_server_add (server, 200, TOKEN);
  canned_server_add (server, 401, FAILURE ("UNAUTHENTICATED", "No"));
  g_autoptr (GError) error = NULL;
  g_assert_null (run (self, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_DENIED);
  g_assert_cmpint (self->provider->stats.requests, ==, 4);
}

static void
test_retry_delay (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  canned_server_add (server, 429, "{\"error\":{\"details\":[{},{\"retryDelay\":\"1.500s\"}]}}");
  g_autoptr (GError) error = NULL;
  g_assert_null (run (self, &error));
  g_assert_cmpint (dfs_error_get_retry_after (error), ==, DFS_MILLISECONDS (1500));
}

static void
test_every_form_of_base64 (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  for (int form = 0; form < 6; form++)
    {
      g_autofree char *inner = g_strdup_printf ("{\"stdout\":%*s\"a\\u0000???~~~\"}", form % 3, "");
      g_autofree char *encoded = g_base64_encode ((guchar *) inner, strlen (inner));
      if (form >= 3)
        g_strdelimit (g_strdelimit (g_strdelimit (encoded, "+", '-'), "/", '_'), "=", '\0');
      g_autofree char *body = g_strconcat ("{\"outputs\":[{},{\"data\":\"", encoded, "\"}]}", NULL);
      canned_server_add (server, 200, body);
      g_autoptr (GError) error = NULL;
      g_autoptr (GBytes) output = run (self, &error);
      g_assert_no_error (error);
      g_assert_cmpmem (g_bytes_get_data (output, NULL), g_bytes_get_size (output), "a\0???~~~", 8);
    }
}

#define ADD(name) g_test_add ("/gcp/" #name, Fixture, NULL, set_up, test_##name, tear_down)

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  server = canned_server_new ();
  g_setenv ("GCE_METADATA_HOST", canned_server_get_host (server), TRUE);
  for (gsize i = 0; i < G_N_ELEMENTS (rows); i++)
    {
      g_autofree char *path = g_strconcat ("/gcp/failure/", rows[i].name, NULL);
      g_test_add (path, Fixture, &rows[i], set_up, test_failure, tear_down);
    }
  ADD (second_401_is_final);
  ADD (retry_delay);
  ADD (every_form_of_base64);
  int status = g_test_run ();
  canned_server_free (server);
  return status;
}
