/* The proxy's pure parts: host rules, addresses, a gateway's paths and the redactor. Also its
 * deadlines, on a clock that the tests advance. Nothing here resolves a name. */
#include <errno.h>
#include <sys/socket.h>

#include "base/config/files.h"
#include "base/error.h"
#include "base/loopback.h"
#include "base/wait.h"
#include "network/proxy/connect.h"
#include "network/proxy/gateway.h"
#include "network/proxy/hosts.h"
#include "network/proxy/redactor.h"

static void
test_rules_have_one_spelling (void)
{
  static const char *const pairs[][2] = {
    { "Example.COM.", "example.com" },
    { "*.Example.com.:8080", "*.example.com:8080" },
    { "my_host-1", "my_host-1" },
    { "10.0.0.1:05432", "10.0.0.1:5432" },
    { "0:0::1", "[::1]" },
    { "[2001:DB8::0:1]:443", "[2001:db8::1]:443" },
    { "[::ffff:127.0.0.1]", "127.0.0.1" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (pairs); i++)
    {
      g_autofree char *rule = dfs_host_rule_normalize (pairs[i][0], NULL);
      g_assert_cmpstr (rule, ==, pairs[i][1]);
    }
}

static void
test_odd_hosts_are_refused (void)
{
  g_autofree char *long_label = g_strnfill (64, 'a');
  g_autofree char *long_name = g_strnfill (255, 'a');
  for (gsize i = 1; i < 255; i += 2)
    long_name[i] = '.';
  const char *const odd[] = {
    "",
    ".",
    "*",
    "*.",
    "a.*.com",
    "*example.com",
    "*.*.com",
    "*.10.0.0.1",
    "*.[::1]",
    ".a.com",
    "a..com",
    "a.com..",
    "a.com:",
    "a.com:0",
    "a.com:65536",
    "a.com:+80",
    "a.com:80:80",
    "a.com/",
    "https://a.com",
    "u@a.com",
    "a.com\\b.com",
    "a.com#",
    "a%2ecom",
    "a b",
    "a.com\n",
    "b\303\274cher.example",
    "[a.com]",
    "[1.2.3.4]",
    "[::1",
    "[]",
    "[::1]x",
    "[fe80::1%eth0]",
    "2130706433",
    "0x7f000001",
    "0x7f.1",
    "127.1",
    "0177.0.0.1",
    "1.2.3.4.5",
    long_label,
    long_name,
  };
  for (gsize i = 0; i < G_N_ELEMENTS (odd); i++)
    {
      g_autoptr (GError) error = NULL;
      g_autofree char *rule = dfs_host_rule_normalize (odd[i], &error);
      g_assert_cmpstr (rule, ==, NULL);
      g_assert_error (error, DFS_ERROR, DFS_ERROR_INVALID_REQUEST);
      g_assert_false (dfs_endpoint_parse (&(DfsEndpoint){ 0 }, odd[i]));
    }
}

static void
test_matching (void)
{
  char *const rules[] = { (char *) "*.example.com", (char *) "a.example.com",
                          (char *) "db.example.org:5432", (char *) "[::1]:81", NULL };
  static const struct
  {
    const char *target;
    DfsHostMatch match;
  } cases[] = {
    { "A.Example.com.:443", DFS_MATCH_EXACT },    { "a.example.com:80", DFS_MATCH_EXACT },
    { "a.example.com:8080", DFS_MATCH_NONE },     { "b.example.com:443", DFS_MATCH_WILDCARD },
    { "c.b.example.com:80", DFS_MATCH_WILDCARD }, { "example.com:443", DFS_MATCH_NONE },
    { "badexample.com:443", DFS_MATCH_NONE },     { "a.example.com.evil.test:443", DFS_MATCH_NONE },
    { "db.example.org:5432", DFS_MATCH_EXACT },   { "db.example.org:443", DFS_MATCH_NONE },
    { "x.db.example.org:5432", DFS_MATCH_NONE },  { "[0::1]:81", DFS_MATCH_EXACT },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      DfsEndpoint target;
      g_test_message ("%s", cases[i].target);
      g_assert_true (dfs_endpoint_parse (&target, cases[i].target));
      g_assert_cmpint (dfs_hosts_match (rules, &target), ==, cases[i].match);
    }
}

/* @narrowest: 0 if a wildcard reaches the addresses, 1 if only a name does, 2 if neither. */
static void
check_addresses (int narrowest, const char *words)
{
  const DfsEndpoint target = { "a.example.com", 443 };
  g_auto (GStrv) addresses = g_strsplit (words, " ", -1);
  for (char **address = addresses; *address != NULL; address++)
    {
      g_autofree char *itself = dfs_host_rule_normalize (*address, NULL);
      g_autofree char *other_port = g_strconcat (itself, ":81", NULL);
      char *wildcard = (char *) "*.example.com";
      char *name = (char *) "a.example.com";
      g_test_message ("%s", *address);
      g_assert_cmpint (dfs_hosts_allow_address ((char *[]){ wildcard, NULL }, &target, *address),
                       ==, narrowest == 0);
      g_assert_cmpint (
          dfs_hosts_allow_address ((char *[]){ name, other_port, NULL }, &target, *address), ==,
          narrowest <= 1);
      g_assert_true (dfs_hosts_allow_address ((char *[]){ name, itself, NULL }, &target, *address));
      g_assert_false (dfs_hosts_allow_address ((char *[]){ itself, NULL }, &target, *address));
    }
}

static void
test_addresses (void)
{
  check_addresses (0, "1.2.3.4 172.15.255.255 172.32.0.0 100.128.0.0 223.255.255.255 2600::1 "
                      "::ffff:1.2.3.4 64:ff9b::102:304");
  check_addresses (1,
                   "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 "
                   "::ffff:10.0.0.1 64:ff9b::a00:1");
  check_addresses (2, "127.0.0.1 127.9.9.9 0.0.0.0 169.254.169.254 100.100.100.200 168.63.129.16 "
                      "224.0.0.1 255.255.255.255 ::1 :: fe80::1 ff02::1 fd00:ec2::254 "
                      "::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1::");
}

static void
test_gateway_paths (void)
{
  static const char *const fine[] = {
    "", "/", "?a=..", "/v1/models/m-2.5:run?x=/../", "/a%20b/.well-known/a..b", "/%C3%A9"
  };
  static const char *const refused[] = {
    "/..",
    "/a/../b",
    "/./a",
    "/%2e%2E/",
    "/.%2e",
    "/%252e%252e/",
    "/%2525252e%2525252e",
    "/a%2f..%2fb",
    "/a\\..\\b",
    "/a%5c..",
    "/..;x/",
    "/..%20/",
    "/..%00",
    "/..%3f",
    "/%c0%ae%c0%ae/",
    "/%u002e%u002e/",
    "/\357\274\216\357\274\216/",
    "/..?a",
    "@evil.test/",
    ".evil.test/",
  };
  g_autoptr (GPtrArray) all = dfs_gateways_new ();
  const DfsGateway *gateway = dfs_gateways_find (all, "openai", NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (fine); i++)
    {
      g_autofree char *url = dfs_gateway_map_target (gateway, fine[i], NULL);
      g_autofree char *wanted = g_strconcat ("https://api.openai.com/v1", fine[i], NULL);
      g_assert_cmpstr (url, ==, wanted);
    }
  for (gsize i = 0; i < G_N_ELEMENTS (refused); i++)
    g_assert_cmpstr (dfs_gateway_map_target (gateway, refused[i], NULL), ==, NULL);
}

static void
test_redactor (void)
{
  static const char text[] =
      "ab/ab/ab/cd+ef, ab%2Fab%2Fcd%2Bef\0ab\\/ab\\/cd+efab/ab/cd+ef ab/ab/c";
  static const char wanted[] = "ab/[redacted], [redacted]\0[redacted][redacted] ab/ab/c";
  for (gsize step = 1; step < sizeof text; step++)
    {
      g_autoptr (DfsRedactor) redactor = dfs_redactor_new ("ab/ab/cd+ef");
      g_autoptr (GString) all = g_string_new (NULL);
      for (gsize at = 0; at < sizeof text - 1; at += step)
        {
          gsize size = MIN (step, sizeof text - 1 - at);
          g_autoptr (GString) piece = g_string_new_len (text + at, (gssize) size);
          dfs_redactor_filter (redactor, piece, at + size == sizeof text - 1);
          g_string_append_len (all, piece->str, (gssize) piece->len);
        }
      g_assert_cmpmem (all->str, all->len, wanted, sizeof wanted - 1);
    }
}

static void
test_redactor_confirms_no_guess (void)
{
  static const char *const guesses[] = { "is sk-a", "is sk-b", "is zz_0" };
  for (gsize i = 0; i < G_N_ELEMENTS (guesses); i++)
    {
      g_autoptr (DfsRedactor) redactor = dfs_redactor_new ("sk-abcdefgh");
      g_autoptr (GString) piece = g_string_new (guesses[i]);
      dfs_redactor_filter (redactor, piece, FALSE);
      g_assert_cmpstr (piece->str, ==, "is ");
    }
}

static DfsClient *
new_client_on_frozen_clock (DfsFd *out_ours, DfsFd *out_sandbox)
{
  int ends[2];
  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, ends));
  *out_ours = ends[0];
  *out_sandbox = ends[1];
  dfs_clock_freeze ();
  return dfs_client_new (*out_ours, NULL);
}

/* The client calls this after each wait. */
static gboolean
drip (gpointer fd, GError **error G_GNUC_UNUSED)
{
  dfs_clock_advance (DFS_SECONDS (DFS_CLIENT_HEAD_SECONDS));
  return dfs_write_all (*(int *) fd, "a", 1);
}

static void
test_a_slow_head_times_out (void)
{
  g_auto (DfsFd) ours = -1;
  g_auto (DfsFd) sandbox = -1;
  g_autoptr (DfsClient) client = new_client_on_frozen_clock (&ours, &sandbox);
  g_assert_true (dfs_write_all (sandbox, "GET /", strlen ("GET /")));
  client->recheck = drip;
  client->recheck_data = &sandbox;
  g_autoptr (GError) error = NULL;
  dfs_clock_advance (DFS_SECONDS (1));
  g_assert_null (dfs_client_read_head (client, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_PROTOCOL);
}

typedef struct
{
  DfsClient *client;
  CURL *server;
} Connect;

static gpointer
carry_and_hang_up (gpointer data)
{
  Connect *self = data;
  dfs_connect_carry (self->client, self->server);
  shutdown (self->client->fd, SHUT_RDWR);
  return NULL;
}

/* Each time that @fd is full, a whole deadline passes. Returns whether the other end hung up. */
static gboolean
flood (int fd)
{
  static const char zeros[DFS_CLIENT_BUFFER_BYTES];
  for (guint stalls = 0; stalls < 20;
       stalls += poll (&(struct pollfd){ fd, POLLOUT, 0 }, 1, 1000) == 0)
    {
      while (send (fd, zeros, sizeof zeros, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
        continue;
      if (errno == EPIPE)
        return TRUE;
      dfs_clock_advance (DFS_SECONDS (DFS_UPSTREAM_SILENCE_SECONDS));
    }
  return FALSE;
}

static void
test_an_upload_that_nobody_reads_times_out (void)
{
  g_autoptr (DfsListeningSocket) listener = dfs_loopback_listen (0, NULL);
  g_assert_nonnull (listener);
  g_autofree char *url = g_strdup_printf ("http://127.0.0.1:%u", dfs_loopback_get_port (listener));
  CURL *server = curl_easy_init ();
  curl_easy_setopt (server, CURLOPT_URL, url);
  curl_easy_setopt (server, CURLOPT_PROXY, "");
  curl_easy_setopt (server, CURLOPT_CONNECT_ONLY, 1L);
  g_assert_cmpint (curl_easy_perform (server), ==, CURLE_OK);

  g_auto (DfsFd) ours = -1;
  g_auto (DfsFd) sandbox = -1;
  g_autoptr (DfsClient) client = new_client_on_frozen_clock (&ours, &sandbox);
  Connect connection = { client, server };
  GThread *thread = g_thread_new ("connect", carry_and_hang_up, &connection);
  g_assert_true (flood (sandbox));
  g_thread_join (thread);
  curl_easy_cleanup (server);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/proxy/spelling", test_rules_have_one_spelling);
  g_test_add_func ("/proxy/odd-hosts", test_odd_hosts_are_refused);
  g_test_add_func ("/proxy/matching", test_matching);
  g_test_add_func ("/proxy/addresses", test_addresses);
  g_test_add_func ("/proxy/gateway-paths", test_gateway_paths);
  g_test_add_func ("/proxy/redactor", test_redactor);
  g_test_add_func ("/proxy/redactor-confirms-no-guess", test_redactor_confirms_no_guess);
  g_test_add_func ("/proxy/slow-head", test_a_slow_head_times_out);
  g_test_add_func ("/proxy/unread-upload", test_an_upload_that_nobody_reads_times_out);
  return g_test_run ();
}
