/* The [gateway NAME] sections of a configuration, and the gateways that are built in. */
#pragma once

#include "base/config/syntax.h"

/* Immutable once loaded. */
typedef struct
{
  char *where; /* for messages */
  char *name;
  char *url;             /* with no final slash */
  char *header;          /* the name of the one that carries the key */
  char *scheme;          /* the word before the key, such as "Bearer", or "" */
  gboolean takes_bearer; /* the placeholder may also come as "Authorization: Bearer" */
  char *secret;          /* nullable: the name behind credentials_file */
  char *credentials_file;
  char *url_variable;
  char *key_variable;
} DfsGateway;

/* Returns: (transfer full) (element-type DfsGateway): those that are built in */
GPtrArray *dfs_gateways_new (void);
/* Adds a gateway, or changes a built-in one. @settings: the @count lines under @heading */
gboolean dfs_gateways_define (GPtrArray *self, const char *file, const char *name,
                              const DfsConfigLine *heading, DfsConfigLine *const *settings,
                              guint count, GError **error);
/* Returns: (transfer none): the gateway, or %NULL with an error that lists the others */
const DfsGateway *dfs_gateways_find (GPtrArray *self, const char *name, GError **error);
gboolean dfs_gateways_equal (GPtrArray *a, GPtrArray *b);
