/* What the hosted services, E2B and Daytona, have in common: a JSON control API behind one key,
 * and a guest API, served inside each sandbox, that runs commands and moves files. */
#pragma once

#include "base/wait.h"
#include "provider/lib/hosted/route.h"
#include "provider/lib/http/http.h"
#include "provider/lib/http/key.h"

/* The keys of a sandbox's metadata or labels, and the version of their format. */
#define DFS_TAG_VERSION "dly.version"
#define DFS_TAG_INSTALLATION "dly.installation"
#define DFS_TAG_NAME "dly.name"
#define DFS_TAG_NONCE "dly.nonce" /* tells the sandbox that one create made from any other */
#define DFS_TAGS_VERSION "1"

/* How long a service may be silent about a create or a resume. E2B takes up to 70 s, and aborts the
 * start if we disconnect. */
#define DFS_HOSTED_START_TIME DFS_SECONDS (75)

typedef struct DfsHosted DfsHosted;

/* What differs between the services. */
typedef struct
{
  const char *title;
  const char *key_variable;
  const char *key_issuer;
  const char *key_header;   /* NULL: the key is a bearer token */
  const char *sandbox_path; /* followed by an id, it addresses a sandbox */

  /* What a failed reply means; @message is never NULL. */
  DfsError (*classify) (const DfsHttpReply *reply, const char *message);
  DfsState (*get_state) (json_object *sandbox);
  /* Fills in @route for a running sandbox, with at most one attempt at each request. */
  gboolean (*find_route) (DfsHosted *self, json_object *sandbox, DfsRoute *route,
                          GCancellable *cancellable, GError **error);

  /* Adds to @snapshots with dfs_hosted_add_snapshot(). */
  gboolean (*find_snapshots) (DfsHosted *self, GPtrArray *snapshots, GCancellable *cancellable,
                              GError **error);
  /* Returns the id of a snapshot called @label, once a sandbox can be made from it. */
  char *(*take_snapshot) (DfsHosted *self, const char *id, const char *label,
                          GCancellable *cancellable, GError **error);
  const char *snapshot_path; /* followed by an id, it addresses a snapshot */
} DfsService;

struct DfsHosted
{
  DfsProvider base;
  const DfsService *service;
  DfsHttp *http;
  DfsApiKey key;
  char *api_url; /* filled in by the adapter */
  gboolean allow_egress;
  DfsRoutes *routes;

  GMutex lock;
  /* lock; DfsSnapshotInfo: the hidden snapshots of our recent forks, whose ids are the sources */
  GPtrArray *used_origins;
};

/* The common parts of DfsAdapter's functions of the same names. */
gboolean dfs_hosted_init (DfsHosted *self, const DfsService *service, GError **error);
void dfs_hosted_finalize (DfsHosted *self);
void dfs_hosted_check (DfsProvider *provider, GPtrArray *requirements);

/* Returns: the pool's @key, else the environment's @variable, else @fallback */
const char *dfs_hosted_get_setting (DfsHosted *self, const char *key, const char *variable,
                                    const char *fallback);

/* One request to the control API. */
typedef struct
{
  const char *method;
  const char *path; /* from the API's base, and already escaped */
  const char *id;   /* nullable: escaped and appended to the path */
  const char *tail; /* nullable: appended after that */
  json_object *body;
  gint64 silence; /* as in DfsHttpRequest */
  gboolean once;  /* make one attempt only */
  int status;     /* out: of the last reply, or 0 */
  gint64 date;    /* out: when that was sent, in Unix seconds by the service's clock if it tells */
} DfsControlCall;

/* Unless it says once, the call must be safe to repeat. Returns the reply's JSON. */
json_object *dfs_hosted_call (DfsHosted *self, DfsControlCall *call, GCancellable *cancellable,
                              GError **error);
/* For a call whose reply says nothing. */
gboolean dfs_hosted_do (DfsHosted *self, DfsControlCall *call, GCancellable *cancellable,
                        GError **error);
/* One that is already gone is a success. */
gboolean dfs_hosted_delete (DfsHosted *self, const char *path, const char *id,
                            GCancellable *cancellable, GError **error);
json_object *dfs_hosted_get_sandbox (DfsHosted *self, const char *id, GCancellable *cancellable,
                                     GError **error);

typedef struct
{
  const char *items;     /* the member that holds a page's items; NULL for a bare array */
  const char *parameter; /* the one that asks for a later page */
  /* Returns its value for the next page, or NULL after the last. */
  char *(*dup_next) (const DfsHttpReply *reply, json_object *page);
} DfsPaging;

typedef void (*DfsItemFunc) (DfsHosted *self, json_object *item, GPtrArray *results);

/* Calls @func for every item on every page of @path, which has a query already. */
gboolean dfs_hosted_list (DfsHosted *self, const char *path, const DfsPaging *paging,
                          DfsItemFunc func, GPtrArray *results, GCancellable *cancellable,
                          GError **error);

/* Sets the error that a failed @reply stands for, and returns %FALSE. */
gboolean dfs_hosted_fail (DfsHosted *self, const DfsHttpReply *reply, GError **error);
/* Returns: (transfer full): what a failed @reply says, or "" */
char *dfs_hosted_dup_message (const DfsHttpReply *reply);

/* Whether @text, which may be %NULL, is fit to be an id in a host name and a file name. */
gboolean dfs_hosted_is_id (const char *text);

/* Adds the members that every create has: our tags as @tags_key, the variables as @env_key.
 * Returns: (transfer none): the tags */
json_object *dfs_hosted_describe (DfsHosted *self, const DfsCreateRequest *request,
                                  json_object *body, const char *tags_key, const char *env_key);
/* Tags hold only strings. dfs_json_get_int() reads this one back. */
void dfs_hosted_tag_number (json_object *tags, const char *key, gint64 value);
/* Puts @info in error, with no expiry, if a newer release wrote @tags. */
void dfs_hosted_check_tags (json_object *tags, DfsSandboxInfo *info);

/* Passes on @failure of a create. There, "not found" is about the template. Returns %FALSE. */
gboolean dfs_hosted_fail_create (GError **failure, GError **error);
/* Each returns %FALSE. */
gboolean dfs_hosted_fail_taken (const char *kind, const char *name, GError **error);
gboolean dfs_hosted_fail_malformed (DfsHosted *self, const char *what, GError **error);
