/* Passes one request to a server and its reply back, each as it comes. Both messages are written
 * anew from what was parsed, so neither side can smuggle a second one past us. */
#pragma once

#include "network/proxy/redactor.h"
#include "network/proxy/upstream.h"

typedef struct
{
  DfsClient *client;
  DfsUpstream *upstream;
  CURL *handle; /* from dfs_upstream_prepare() */
  DfsRequest *request;
  const char *key_line;  /* nullable: a header to add */
  DfsRedactor *redactor; /* nullable: for the reply, which is then decompressed */
  /* Called just before the reply's head is sent. */
  void (*on_reply) (guint status, gpointer data);
  gpointer data;
} DfsExchange;

/* If it fails after on_reply, the connection must be closed. */
gboolean dfs_exchange_run (const DfsExchange *exchange, GError **error);
