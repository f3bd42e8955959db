#include "network/proxy/hosts.h"

#include <arpa/inet.h>

#include "base/error.h"

#define WILDCARD "*."

enum
{
  MAX_LABEL_LENGTH = 63,
};

typedef enum
{
  SCOPE_GLOBAL,
  SCOPE_PRIVATE,
  SCOPE_LOCAL, /* this machine, its link or its cloud's metadata service */
} Scope;

/* The first range that holds an address decides. */
static const struct
{
  const char *range;
  Scope scope;
} ranges[] = {
  { "0.0.0.0/8", SCOPE_LOCAL },
  { "127.0.0.0/8", SCOPE_LOCAL },
  { "169.254.0.0/16", SCOPE_LOCAL },
  { "224.0.0.0/3", SCOPE_LOCAL },        /* multicast and reserved */
  { "100.100.100.200/32", SCOPE_LOCAL }, /* Alibaba Cloud's metadata */
  { "168.63.129.16/32", SCOPE_LOCAL },   /* Azure's host agent */
  { "192.0.0.0/24", SCOPE_LOCAL },       /* with Oracle Cloud's metadata */
  { "10.0.0.0/8", SCOPE_PRIVATE },
  { "100.64.0.0/10", SCOPE_PRIVATE },
  { "172.16.0.0/12", SCOPE_PRIVATE },
  { "192.168.0.0/16", SCOPE_PRIVATE },
  { "198.18.0.0/15", SCOPE_PRIVATE },
  { "192.0.2.0/24", SCOPE_PRIVATE }, /* these three are for documentation */
  { "198.51.100.0/24", SCOPE_PRIVATE },
  { "203.0.113.0/24", SCOPE_PRIVATE },
  { "0.0.0.0/0", SCOPE_GLOBAL },
  { "fd00:ec2::/32", SCOPE_LOCAL }, /* the metadata of AWS and of Google Cloud */
  { "fd20:ce::254/128", SCOPE_LOCAL },
  { "fc00::/7", SCOPE_PRIVATE },
  { "fec0::/10", SCOPE_PRIVATE },
  { "2001::/32", SCOPE_LOCAL }, /* Teredo and 6to4, which can stand for any IPv4 address */
  { "2002::/16", SCOPE_LOCAL },
  { "2001:db8::/32", SCOPE_PRIVATE },
  { "2000::/3", SCOPE_GLOBAL },
};

/* Writes an IPv4 address that is mapped into IPv6 as plain IPv4. */
static gboolean
normalize_address (const char *text, char *out)
{
  struct in6_addr bytes;
  if (inet_pton (AF_INET, text, &bytes) == 1)
    return inet_ntop (AF_INET, &bytes, out, INET6_ADDRSTRLEN) != NULL;
  if (inet_pton (AF_INET6, text, &bytes) != 1)
    return FALSE;
  return (IN6_IS_ADDR_V4MAPPED (&bytes)
              ? inet_ntop (AF_INET, &bytes.s6_addr32[3], out, INET6_ADDRSTRLEN)
              : inet_ntop (AF_INET6, &bytes, out, INET6_ADDRSTRLEN))
         != NULL;
}

/* A resolver takes a name that ends in a number for an address. */
static gboolean
is_name (const char *name)
{
  for (const char *label = name;;)
    {
      gsize length = strspn (label, G_CSET_a_2_z G_CSET_DIGITS "-_");
      if (length == 0 || length > MAX_LABEL_LENGTH)
        return FALSE;
      if (label[length] != '.')
        return label[length] == '\0' && strspn (label, G_CSET_DIGITS) < length
               && !g_str_has_prefix (label, "0x");
      label += length + 1;
    }
}

static gboolean
parse_host (DfsEndpoint *self, const char *text, gsize length)
{
  if (*text == '[')
    {
      g_autofree char *inner = g_strndup (text + 1, length - 2);
      return strchr (inner, ':') != NULL && normalize_address (inner, self->host);
    }
  length -= length > 0 && text[length - 1] == '.';
  if (length > DFS_HOST_MAX_LENGTH)
    return FALSE;
  g_autofree char *name = g_ascii_strdown (text, (gssize) length);
  g_strlcpy (self->host, name, sizeof self->host);
  return is_name (name) || normalize_address (name, self->host);
}

gboolean
dfs_endpoint_parse (DfsEndpoint *self, const char *text)
{
  const char *bracket = *text == '[' ? strchr (text, ']') : NULL;
  if (*text == '[' && bracket == NULL)
    return FALSE;
  const char *end = bracket != NULL ? bracket + 1 : text + strcspn (text, ":");
  guint64 port = 0;
  if (*end != '\0'
      && (*end != ':' || !g_ascii_string_to_unsigned (end + 1, 10, 1, G_MAXUINT16, &port, NULL)))
    return FALSE;
  self->port = (guint) port;
  return parse_host (self, text, end - text);
}

char *
dfs_endpoint_format (const DfsEndpoint *self)
{
  GString *text = g_string_new (NULL);
  g_string_printf (text, strchr (self->host, ':') != NULL ? "[%s]" : "%s", self->host);
  if (self->port != 0)
    g_string_append_printf (text, ":%u", self->port);
  return g_string_free (text, FALSE);
}

static const char *
skip_wildcard (const char *rule)
{
  return g_str_has_prefix (rule, WILDCARD) ? rule + strlen (WILDCARD) : rule;
}

char *
dfs_host_rule_normalize (const char *text, GError **error)
{
  const char *rest = skip_wildcard (text);
  DfsEndpoint endpoint = { 0 };
  gboolean is_bare_address = rest == text && normalize_address (text, endpoint.host);
  if (!is_bare_address
      && (!dfs_endpoint_parse (&endpoint, rest) || (rest != text && !is_name (endpoint.host))))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                "Write it in ASCII, with no scheme or path: example.com, *.example.com, "
                "example.com:5432 or [::1]:8080",
                "'%.300s' is not a host", text);
      return NULL;
    }
  g_autofree char *spelling = dfs_endpoint_format (&endpoint);
  return g_strconcat (rest != text ? WILDCARD : "", spelling, NULL);
}

static DfsHostMatch
match_rule (const char *rule, const DfsEndpoint *target)
{
  const char *rest = skip_wildcard (rule);
  DfsEndpoint listed;
  if (!dfs_endpoint_parse (&listed, rest))
    return DFS_MATCH_NONE;
  if (listed.port != 0 ? listed.port != target->port
                       : target->port != DFS_PORT_HTTP && target->port != DFS_PORT_HTTPS)
    return DFS_MATCH_NONE;
  if (rest == rule)
    return g_str_equal (listed.host, target->host) ? DFS_MATCH_EXACT : DFS_MATCH_NONE;
  g_autofree char *suffix = g_strconcat (".", listed.host, NULL);
  return g_str_has_suffix (target->host, suffix) ? DFS_MATCH_WILDCARD : DFS_MATCH_NONE;
}

DfsHostMatch
dfs_hosts_match (char *const *rules, const DfsEndpoint *target)
{
  DfsHostMatch best = DFS_MATCH_NONE;
  for (; *rules != NULL; rules++)
    {
      DfsHostMatch match = match_rule (*rules, target);
      best = MAX (best, match);
    }
  return best;
}

static gboolean
is_in (const char *range, GInetAddress *address)
{
  g_autoptr (GInetAddressMask) mask = g_inet_address_mask_new_from_string (range, NULL);
  return g_inet_address_mask_matches (mask, address);
}

static Scope
scope_of (const char *text)
{
  g_autoptr (GInetAddress) address = g_inet_address_new_from_string (text);
  /* NAT64 leads to the IPv4 address in the last four bytes. */
  if (is_in ("64:ff9b::/96", address))
    {
      g_autoptr (GInetAddress) outer = address;
      address = g_inet_address_new_from_bytes (
          g_inet_address_to_bytes (outer) + sizeof (struct in6_addr) - sizeof (struct in_addr),
          G_SOCKET_FAMILY_IPV4);
    }
  for (gsize i = 0; i < G_N_ELEMENTS (ranges); i++)
    if (is_in (ranges[i].range, address))
      return ranges[i].scope;
  return SCOPE_LOCAL;
}

gboolean
dfs_hosts_allow_address (char *const *rules, const DfsEndpoint *target, const char *address)
{
  DfsHostMatch match = dfs_hosts_match (rules, target);
  DfsEndpoint resolved = { .port = target->port };
  if (match == DFS_MATCH_NONE || !normalize_address (address, resolved.host))
    return FALSE;
  return dfs_hosts_match (rules, &resolved) == DFS_MATCH_EXACT
         || scope_of (resolved.host) <= (match == DFS_MATCH_EXACT ? SCOPE_PRIVATE : SCOPE_GLOBAL);
}
