/* What a sandbox sends to the proxy and the gateways: requests, hosts and paths. */
#include "fuzz.h"
#include "network/proxy/gateway.h"
#include "network/proxy/hosts.h"

static void
check_host (const char *text)
{
  DfsEndpoint first, second;
  if (!dfs_endpoint_parse (&first, text))
    return;
  g_assert_cmpuint (strspn (first.host, G_CSET_a_2_z G_CSET_DIGITS "-_.:"), ==,
                    strlen (first.host));
  g_autofree char *spelling = dfs_endpoint_format (&first);
  g_assert_true (dfs_endpoint_parse (&second, spelling));
  g_assert_cmpstr (first.host, ==, second.host);
  first.port = first.port ?: DFS_PORT_HTTP;
  g_assert_cmpint (dfs_hosts_match ((char *[]){ spelling, NULL }, &first), ==, DFS_MATCH_EXACT);
}

static void
check_path (const char *text)
{
  const DfsGateway gateway = { .name = (char *) "g", .url = (char *) "https://h/v" };
  g_autoptr (GError) error = NULL;
  g_autofree char *url = dfs_gateway_map_target (&gateway, text, &error);
  fuzz_check_outcome (url != NULL, error);
  if (url == NULL)
    return;
  url[strcspn (url, "?")] = '\0';
  g_assert_true (strstr (url, "/../") == NULL && !g_str_has_suffix (url, "/.."));
}

static void
check_request (DfsRequest *request)
{
  g_assert_null (strpbrk (request->target->str, " \r\n"));
  g_assert_cmpuint (request->headers->len, <=, DFS_REQUEST_MAX_HEADERS);
  g_assert_true (request->body_length < 0 || request->body->len <= (guint64) request->body_length);
  g_assert_true (!request->is_complete || request->body_length < 0
                 || request->body->len == (guint64) request->body_length);
  dfs_headers_remove_hop_by_hop (request->headers);
  for (guint i = 0; i < request->headers->len; i++)
    {
      const DfsHeader *header = request->headers->pdata[i];
      g_assert_null (strpbrk (header->name->str, " :;\r\n"));
      g_assert_null (strpbrk (header->value->str, "\r\n"));
    }
  check_host (request->target->str);
  check_path (request->target->str);
}

static void
parse (const guint8 *data, gsize size, gsize step)
{
  g_autoptr (DfsRequest) request = dfs_request_new ();
  for (gsize at = 0; at < size && !request->is_complete;)
    {
      g_autoptr (GError) error = NULL;
      gssize used = dfs_request_feed (request, data + at, MIN (step, size - at), &error);
      fuzz_check_outcome (used >= 0, error);
      if (used < 0)
        return;
      g_assert_true (used > 0 || request->is_complete);
      at += used;
    }
  if (request->has_head)
    check_request (request);
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autofree char *text = g_strndup (size > 0 ? (const char *) data : "", size);
  check_host (text);
  check_path (text);
  parse (data, size, size);
  parse (data, size, 3);
  return 0;
}
