/* One pool's counters, as the stats file shows them. Any thread may add to them. */
#pragma once

#include <stdatomic.h>

typedef struct
{
  atomic_llong requests; /* HTTP requests or spawned commands, retries included */
  atomic_llong retries;
  atomic_llong bytes_sent;
  atomic_llong bytes_received;
  atomic_llong cache_hits;
  atomic_llong cache_misses;
  atomic_llong stranded_changes; /* were pending when their sandbox expired or vanished */
} DfsStats;
