/* Where a pool's Google credentials are, and what a valid file of them holds. */
#pragma once

#include "base/json.h"
#include "provider/provider.h"

#include <openssl/evp.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC (EVP_PKEY, EVP_PKEY_free)

typedef struct
{
  char *metadata_url;  /* of the token, if the pool asks for the metadata server; or else: */
  char *file;          /* read again for each token, so that a new key needs no remount */
  gboolean is_default; /* nobody named the file: it is where gcloud would put one */
  char *quota_project; /* nullable: from the environment, and overrides the file's */
} DfsGcpCredentials;

gboolean dfs_gcp_credentials_init (DfsGcpCredentials *self, const DfsPoolConfig *config,
                                   GError **error);
void dfs_gcp_credentials_clear (DfsGcpCredentials *self);

/* Adds the requirement "credentials". */
void dfs_gcp_credentials_check (const DfsGcpCredentials *self, GPtrArray *requirements);

/* Returns: (transfer full): the file, which has every field that its type needs; or %NULL with
 *   %DFS_ERROR_CONFIG */
json_object *dfs_gcp_credentials_load (const DfsGcpCredentials *self, GError **error);

/* Returns: (transfer full) (nullable): the RSA key of a service_account @account */
EVP_PKEY *dfs_gcp_account_read_key (json_object *account);
/* Returns: (transfer full): the token that an external_account @account trades for Google's */
char *dfs_gcp_account_read_subject (json_object *account, GError **error);
