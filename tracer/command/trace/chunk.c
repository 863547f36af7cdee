// Compresses and checksums the chunks of a trace file, and checks them when it is read.
#include "tracer/command/trace/chunk.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "tracer/base/error.h"
#include "tracer/protocol/wire.h"

// The usual tricks: a high bit, and line ends that a text transfer would change.
static const char MAGIC[8] = { '\x89', 'P', 'M', 'T', '\r', '\n', '\x1a', '\n' };

enum { MAX_PACKED_SIZE = 2 * MAX_CHUNK_SIZE, COMPRESSION_LEVEL = 1 };

// Both headers are little-endian.
struct file_header {
	char magic[sizeof(MAGIC)];
	uint32_t version;
};

struct chunk_header {
	uint32_t size;
	uint32_t size_check; // Without it, a damaged size would pass for a cut file.
	uint64_t data_check;
};

struct chunk_writer {
	FILE *out;
	ZSTD_CCtx *compressor;
	uint32_t index;
	size_t size;
	ZSTD_outBuffer packed;
};

struct chunk_reader {
	FILE *in;
	ZSTD_DCtx *decompressor;
	uint32_t version;
	uint32_t index;
	uint64_t offset;
	uint8_t packed[MAX_PACKED_SIZE];
	uint8_t data[MAX_CHUNK_SIZE];
};

// Seeding the checks with the chunk's index shows up a missing or repeated chunk.
static uint32_t size_check(uint32_t stored_size, uint32_t index)
{
	return GUINT32_TO_LE(XXH32(&stored_size, sizeof(stored_size), index));
}

static uint64_t data_check(const void *packed, size_t size, uint32_t index)
{
	return GUINT64_TO_LE(XXH64(packed, size, index));
}

struct chunk_writer *chunk_writer_new(FILE *out)
{
	struct chunk_writer *writer = g_new0(struct chunk_writer, 1);
	writer->out = out;
	writer->compressor = ZSTD_createCCtx();
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	writer->packed = (ZSTD_outBuffer){ g_malloc(MAX_PACKED_SIZE), MAX_PACKED_SIZE, 0 };

	struct file_header header = { .version = GUINT32_TO_LE(TRACE_VERSION) };
	memcpy(header.magic, MAGIC, sizeof(MAGIC));
	fwrite(&header, sizeof(header), 1, out);
	return writer;
}

void chunk_writer_destroy(struct chunk_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->compressor);
	g_free(writer->packed.dst);
	g_free(writer);
}

static void compress(struct chunk_writer *writer, const uint8_t *data, size_t size,
		     ZSTD_EndDirective directive)
{
	ZSTD_inBuffer in = { data, size, 0 };
	size_t left = ZSTD_compressStream2(writer->compressor, &writer->packed, &in, directive);
	// The buffer has room for the worst case, so this is a lack of memory: fatal, as in GLib.
	if (left != 0)
		g_error("cannot compress the trace: %s", ZSTD_getErrorName(left));
}

void chunk_write(struct chunk_writer *writer, const uint8_t *data, size_t size)
{
	while (size > 0) {
		size_t part = MIN(size, MAX_CHUNK_SIZE - writer->size);
		compress(writer, data, part, ZSTD_e_flush);
		writer->size += part;
		data += part;
		size -= part;
		if (writer->size == MAX_CHUNK_SIZE)
			chunk_end(writer);
	}
}

void chunk_end(struct chunk_writer *writer)
{
	if (writer->size == 0)
		return;
	compress(writer, NULL, 0, ZSTD_e_end);
	struct chunk_header header = { .size = GUINT32_TO_LE(writer->packed.pos) };
	header.size_check = size_check(header.size, writer->index);
	header.data_check = data_check(writer->packed.dst, writer->packed.pos, writer->index);
	fwrite(&header, sizeof(header), 1, writer->out);
	fwrite(writer->packed.dst, writer->packed.pos, 1, writer->out);
	writer->index++;
	writer->size = writer->packed.pos = 0;
}

static bool check_header(FILE *in, uint32_t *ret_version, GError **error)
{
	struct file_header header;
	size_t size = fread(&header, 1, sizeof(header), in);
	if (ferror(in))
		return fail(error, "%s", g_strerror(errno));
	if (size == 0)
		return fail(error, "it is empty");
	if (memcmp(header.magic, MAGIC, MIN(size, sizeof(MAGIC))) != 0)
		return fail(error, "it is not a ptrace-mtrace trace; --record makes one");
	if (size < sizeof(header))
		return fail(error, "it is truncated inside its header");
	uint32_t version = GUINT32_FROM_LE(header.version);
	*ret_version = version;
	if (version > TRACE_VERSION)
		return fail(error,
			    "its format version %u is newer than this ptrace-mtrace reads (%d)",
			    version, TRACE_VERSION);
	return version > 0 || fail(error, "it is damaged: there is no format version 0");
}

struct chunk_reader *chunk_reader_new(FILE *in, GError **error)
{
	uint32_t version = 0;
	if (!check_header(in, &version, error))
		return NULL;
	struct chunk_reader *reader = g_new(struct chunk_reader, 1);
	reader->in = in;
	reader->version = version;
	reader->decompressor = ZSTD_createDCtx();
	reader->index = 0;
	reader->offset = sizeof(struct file_header);
	return reader;
}

void chunk_reader_destroy(struct chunk_reader *reader)
{
	if (!reader)
		return;
	ZSTD_freeDCtx(reader->decompressor);
	g_free(reader);
}

uint32_t chunk_reader_version(const struct chunk_reader *reader)
{
	return reader->version;
}

static bool fail_damaged(const struct chunk_reader *reader, const char *problem, GError **error)
{
	return fail(error, "it is damaged: the chunk at byte %" PRIu64 " %s", reader->offset,
		    problem);
}

// Judges a short read. The end of the file is no failure.
static bool check_end(const struct chunk_reader *reader, GError **error)
{
	return !ferror(reader->in) || fail(error, "%s", g_strerror(errno));
}

bool chunk_read(struct chunk_reader *reader, const uint8_t **ret_data, size_t *ret_size,
		GError **error)
{
	*ret_data = reader->data;
	*ret_size = 0;
	struct chunk_header header;
	if (fread(&header, sizeof(header), 1, reader->in) != 1)
		return check_end(reader, error);
	uint32_t packed_size = GUINT32_FROM_LE(header.size);
	if (header.size_check != size_check(header.size, reader->index) ||
	    packed_size > MAX_PACKED_SIZE)
		return fail_damaged(reader, "has a bad header", error);
	if (fread(reader->packed, 1, packed_size, reader->in) != packed_size)
		return check_end(reader, error);
	if (header.data_check != data_check(reader->packed, packed_size, reader->index))
		return fail_damaged(reader, "fails its checksum", error);

	size_t size = ZSTD_decompressDCtx(reader->decompressor, reader->data, sizeof(reader->data),
					  reader->packed, packed_size);
	if (ZSTD_isError(size) || size == 0)
		return fail_damaged(reader, "does not decompress to between 1 byte and 1 MiB",
				    error);
	reader->index++;
	reader->offset += sizeof(header) + packed_size;
	*ret_size = size;
	return true;
}

bool chunk_reader_at_end(struct chunk_reader *reader)
{
	return getc(reader->in) == EOF;
}
