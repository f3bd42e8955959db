/* The formats that data travels in, which the sandbox's own programs read and write. */
#pragma once

#include <glib.h>

typedef enum
{
  DFS_COMPRESSION_NONE,
  DFS_COMPRESSION_GZIP,
  DFS_COMPRESSION_ZSTD,
} DfsCompression;

/* The program that takes -d, or "" for none. */
const char *dfs_compression_get_program (DfsCompression format);
/* The command by which the sandbox compresses its stdin. */
const char *dfs_compression_get_command (DfsCompression format);

/* Compresses a stream. gzip comes as a member for each block of input, and cannot tell that a whole
 * member is missing, so the receiver must check the size too. */
typedef struct DfsCompressor DfsCompressor;

/* @thorough: bytes cost more than time does */
DfsCompressor *dfs_compressor_new (DfsCompression format, gboolean thorough);
void dfs_compressor_free (DfsCompressor *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsCompressor, dfs_compressor_free)

typedef enum
{
  DFS_FLUSH_NONE,
  DFS_FLUSH_ALL, /* the output so far holds all the input so far */
  DFS_FLUSH_END,
} DfsFlush;

/* Appends to @out what is ready. */
void dfs_compressor_add (DfsCompressor *self, const void *data, gsize size, DfsFlush flush,
                         GByteArray *out);
/* Whether the output is gzip with more than one member. */
gboolean dfs_compressor_has_parts (DfsCompressor *self);

/* Decompresses a stream of one member or frame, in bounded memory. */
typedef struct DfsDecompressor DfsDecompressor;

DfsDecompressor *dfs_decompressor_new (DfsCompression format);
void dfs_decompressor_free (DfsDecompressor *self);
/* Takes @input, once a read has given no bytes. */
void dfs_decompressor_feed (DfsDecompressor *self, GBytes *input);
/* Returns: (transfer full): the next bytes, or none if it needs input; %NULL if that is damaged */
GBytes *dfs_decompressor_read (DfsDecompressor *self);

/* One member. */
GByteArray *dfs_gzip (const void *data, gsize size);
/* Takes one member or frame. Returns %NULL if that is damaged, or with @out_too_long if it exceeds
 * @max_size. */
GByteArray *dfs_decompress (DfsCompression format, const void *data, gsize size, gsize max_size,
                            gboolean *out_too_long);

/* Judges by a few samples whether compressing @data pays. */
gboolean dfs_data_compresses (const void *data, gsize size);
