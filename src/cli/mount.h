/* A running mount, reached through its tree like any other program would. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* @path: absolute, with no symlinks. Returns: (transfer full) (nullable): the mount point of the
 * differentlyfs that holds it */
char *dfs_mount_find (const char *path);
/* Returns: (transfer full): the mount point that the user's @argument names */
char *dfs_mount_resolve (const char *argument, GError **error);

/* Returns: (transfer full): what the file @name of @directory holds, such as stats or info */
json_object *dfs_mount_read_json (const char *directory, const char *name, GError **error);

/* An open ctl file. One thread may send while another receives. */
typedef struct DfsControl DfsControl;

DfsControl *dfs_control_open (const char *sandbox_directory, GError **error);
void dfs_control_free (DfsControl *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsControl, dfs_control_free)

gboolean dfs_control_send (DfsControl *self, json_object *line, GError **error);
/* Sends the first line. If the write fails, the error is the mount's own message. */
gboolean dfs_control_request (DfsControl *self, json_object *line, GError **error);
/* Returns: (transfer full): the next line; one that says "ok":false becomes the error */
json_object *dfs_control_receive (DfsControl *self, GError **error);
/* Returns: (transfer full) (nullable): the last line received that had "ok", true or false */
json_object *dfs_control_ref_result (DfsControl *self);
