/* Which hosts and addresses a list of rules allows. These functions resolve nothing.
 *
 * A rule is HOST or *.DOMAIN, with an optional :PORT. Without one it allows ports 80 and 443. */
#pragma once

#include <gio/gio.h>

enum
{
  DFS_PORT_HTTP = 80,
  DFS_PORT_HTTPS = 443,
  DFS_HOST_MAX_LENGTH = 253,
};

typedef struct
{
  char host[DFS_HOST_MAX_LENGTH + 1]; /* in lower case, with no brackets and no final dot */
  guint port;                         /* 0 if none was given */
} DfsEndpoint;

/* Reads HOST[:PORT]. Refuses any odd byte, and an address in an unusual form such as 0x7f.1. */
gboolean dfs_endpoint_parse (DfsEndpoint *self, const char *text);
/* Returns: (transfer full): HOST[:PORT] */
char *dfs_endpoint_format (const DfsEndpoint *self);

/* Returns: (transfer full): the one spelling of a rule, which the functions below expect */
char *dfs_host_rule_normalize (const char *text, GError **error);

typedef enum
{
  DFS_MATCH_NONE,
  DFS_MATCH_WILDCARD,
  DFS_MATCH_EXACT,
} DfsHostMatch;

/* Returns the closest match among @rules. */
DfsHostMatch dfs_hosts_match (char *const *rules, const DfsEndpoint *target);
/* Whether @target is listed, and may be reached at @address, to which its name resolved. */
gboolean dfs_hosts_allow_address (char *const *rules, const DfsEndpoint *target,
                                  const char *address);
