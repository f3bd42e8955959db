/* A batch's shell text, and the data that it reads. */
#pragma once

#include "shell/write/change.h"
#include "shell/write/upload.h"

enum
{
  DFS_MAX_ARGUMENT_BYTES = 64 * 1024, /* of one program in a step */
};

typedef struct
{
  DfsProbe *probe;
  GString *script;
  guint64 data_size;
  guint64 stable_size; /* from here on, another plan of the same changes has other data */
  GArray *parts;
} DfsPlan;

DfsPlan *dfs_plan_new (DfsProbe *probe);
void dfs_plan_free (DfsPlan *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPlan, dfs_plan_free)

void dfs_plan_add_bytes (DfsPlan *self, GByteArray *bytes);
/* @change must outlive the plan. */
void dfs_plan_add_extents (DfsPlan *self, const DfsChange *change);

/* A step is a chain of commands, each of which starts with "&&". */
void dfs_plan_begin_step (DfsPlan *self);
/* @runner: "step", "group" or "series" of batch.sh */
void dfs_plan_end_step (DfsPlan *self, const char *runner, guint64 seq, const char *arguments);
void dfs_plan_add_text (DfsPlan *self, const char *format, ...) G_GNUC_PRINTF (2, 3);
/* Appends "&&COMMAND 'WORD'". */
void dfs_plan_add_command (DfsPlan *self, const char *command, const char *word);
/* These append an argument; the second, one for touch. */
void dfs_plan_add_number (DfsPlan *self, guint64 number);
void dfs_plan_add_seconds (DfsPlan *self, gint64 nanoseconds);

gboolean dfs_plan_read (DfsPlan *self, guint64 position, guint8 *buffer, gsize size,
                        GError **error);

/* The data is a series of parts. Returns how many of the first, of @least to @most bytes in all, a
 * plan with further changes is likely to have too, or 0. */
guint dfs_plan_count_stable_parts (DfsPlan *self, guint64 least, guint64 most);
gboolean dfs_plans_start_alike (DfsPlan *a, DfsPlan *b, guint parts);

gboolean dfs_plan_upload_part (DfsPlan *self, guint index, DfsUpload *upload, GError **error);
/* Writes the rest of the data and then the script. */
gboolean dfs_plan_upload (DfsPlan *self, guint first_part, DfsUpload *upload, GError **error);
