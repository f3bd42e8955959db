/* The log's keys and the types of their values, which journal.c writes and replay.c reads. */
#pragma once

#define DFS_KEY_OWNER "owner" /* pool, sandbox, id, root */
#define DFS_TYPE_OWNER "(ayayayay)"
#define DFS_KEY_TURN "turn" /* session, number, last seq */
#define DFS_TYPE_TURN "(aytt)"
#define DFS_KEY_REFUSAL "refusal " /* and a path: errno, message */
#define DFS_TYPE_REFUSAL "(iay)"
/* Optional, beside each refusal: the seq of the refused change, and its DfsRefusedParts. */
#define DFS_KEY_REFUSED "refused "
#define DFS_TYPE_REFUSED "(tu)"
#define DFS_KEY_HOLED "holed" /* the data files that have lost parts to refused changes */
#define DFS_TYPE_HOLED "au"

/* And the seq in 16 hex digits: seq, kind, flags, path, source, mode, mtime, size, kept, the
 * assumed size and mtime, the extents, and the length and CRC-32 of each data file. */
#define DFS_KEY_CHANGE "change "
#define DFS_TYPE_CHANGE "(tuuayayuxtttxa(tttu)a(utu))"
/* Beside each change since version 2: the assumed ino, mode, ctime, born_by and opened_at, and the
 * folder in which it is kept, or nothing. */
#define DFS_KEY_INTENT "intent "
#define DFS_TYPE_INTENT "(tuxxxay)"
