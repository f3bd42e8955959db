/* A gateway passes a sandbox's requests to one API, with the real key in place of a placeholder.
 * These functions send nothing. */
#pragma once

#include "base/config/gateways.h"
#include "network/proxy/request.h"

/* Checks what the configuration's parser cannot. */
gboolean dfs_gateway_check_url (const DfsGateway *self, GError **error);
/* Returns: (transfer full): the real key, as its file has it now */
char *dfs_gateway_read_key (const DfsGateway *self, GError **error);

/* @rest: the request's target after the gateway's name, so empty or starting with '/' or '?'
 * Returns: (transfer full): where to send it; %NULL if it could lead out of the gateway's URL */
char *dfs_gateway_map_target (const DfsGateway *self, const char *rest, GError **error);
/* Fails unless @request has @placeholder. Removes that, and headers that could reroute it. */
gboolean dfs_gateway_admit (const DfsGateway *self, DfsRequest *request, const char *placeholder,
                            GError **error);
/* Returns: (transfer full): the header line that carries @key */
char *dfs_gateway_format_key (const DfsGateway *self, const char *key);

/* Whether @value, which is nullable, is "@scheme @secret", or @secret if @scheme is empty. */
gboolean dfs_credentials_match (const char *value, const char *scheme, const char *secret);
