/* An HTTP server on loopback that gives prepared replies, in order. */
#pragma once

#include <gio/gio.h>

/* In place of a reply: close the connection, or say nothing until the client leaves. */
#define CANNED_HANG_UP "hang up"
#define CANNED_STALL "stall"

typedef struct CannedServer CannedServer;

CannedServer *canned_server_new (void);
/* Free its clients first, since this waits for their connections to end. */
void canned_server_free (CannedServer *self);

/* "127.0.0.1:PORT" */
const char *canned_server_get_host (CannedServer *self);

void canned_server_add_raw (CannedServer *self, const char *bytes);
/* @headers: lines that each end in CRLF */
void canned_server_add_bytes (CannedServer *self, int status, const char *headers, const void *body,
                              gsize length);
void canned_server_add (CannedServer *self, int status, const char *body);

/* Returns: (transfer full): the next request that came, head and body; waits for it */
char *canned_server_pop_request (CannedServer *self);
int canned_server_count_requests (CannedServer *self);
int canned_server_count_connections (CannedServer *self);
