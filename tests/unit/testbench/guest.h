/* What runs the scripts of a sandbox on the test bench.
 *
 * A simulated guest starts no process, so thousands of them fit in a second. It knows the replies
 * to a probe, to a job and to the lists of jobs. Its disk is one string: the command "append WORD"
 * adds to it, and the script GUEST_READ_DISK prints it. A real guest runs sh in a directory. */
#pragma once

#include <glib.h>

#define GUEST_READ_DISK "read_disk"

typedef struct Guest Guest;

typedef enum
{
  GUEST_NO_JOB,
  GUEST_EXEC,
  GUEST_STARTED_JOB,
} GuestJob;

Guest *guest_new_simulated (const char *disk);
Guest *guest_new_real (const char *directory);
void guest_free (Guest *self);

const char *guest_get_disk (Guest *self);
/* What a simulated guest lists as running, as if another machine had started it. */
void guest_set_running_job (Guest *self, GuestJob job);
/* Whether @script is the request that starts a job. */
gboolean guest_script_starts_job (const char *script);
/* Returns: (transfer full): the script's stdout */
GBytes *guest_run (Guest *self, const char *script);
