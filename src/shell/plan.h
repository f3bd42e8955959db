/* Turns changes into the steps of steps.sh, and the data that those read. */
#pragma once

#include "shell/change.h"
#include "shell/upload.h"

typedef struct
{
  DfsProbe *probe;
  GString *script;
  guint64 data_size;
  GArray *parts;
} DfsPlan;

/* With @grouped, a run of changes becomes one tar or one rm where it can; if such a step fails,
 * the changes in it are safe to send again one by one. @changes must outlive the plan. */
DfsPlan *dfs_plan_new (DfsProbe *probe, DfsChange *const *changes, guint count, gboolean grouped);
void dfs_plan_free (DfsPlan *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPlan, dfs_plan_free)

/* Once every step has succeeded, tries to set these times; see dfs_batch_stage(). */
void dfs_plan_add_dir_times (DfsPlan *self, GHashTable *dir_times);

/* Writes the data and then the script. */
gboolean dfs_plan_upload (DfsPlan *self, DfsUpload *upload, GError **error);

/* For the makers of steps. */

void dfs_plan_add_bytes (DfsPlan *self, GByteArray *bytes);
void dfs_plan_add_extents (DfsPlan *self, const DfsChange *change);
/* Appends "&&COMMAND 'PATH'" to the step. */
void dfs_plan_add_command (DfsPlan *self, const char *command, const char *path);
void dfs_plan_add_attrs (DfsPlan *self, const DfsChange *change);
void dfs_plan_begin_step (DfsPlan *self);
void dfs_plan_end_step (DfsPlan *self, const DfsChange *last);
