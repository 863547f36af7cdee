// Feeds arbitrary files to --read, --base and merging.
//
// A run is slow, because AddressSanitizer maps and poisons the reader's megabytes of buffers anew.
// So what lies behind the reader is left to analysis_fuzz.c.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/command.h"
#include "tracer/command/trace/chunk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

enum { MAX_GROWTH = 64, RAW_MUTATION_ODDS = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const variants[] = {
		"--log=/dev/null --depth 2",
		"--base FILE",
		"--read FILE",
		"--record /dev/null",
		"--format heaptrack --interval 1ms",
	};
	int fd = memfd_create("trace", MFD_CLOEXEC);
	g_assert_cmpint(write(fd, data, size), ==, size);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct command command;
	command_begin(&command, variants[size % G_N_ELEMENTS(variants)], "-o /dev/null --read FILE",
		      path);
	if (command.analysis && analysis_read_traces(command.analysis, NULL))
		analysis_finish(command.analysis, &(enum judgement){ 0 }, NULL);
	command_end(&command);
	close(fd);
	return 0;
}

static GByteArray *unpack(uint8_t *file, size_t file_size)
{
	GByteArray *records = g_byte_array_new();
	FILE *in = fmemopen(file, file_size, "r");
	struct chunk_reader *reader = chunk_reader_new(in, NULL);
	const uint8_t *data;
	size_t size;
	while (reader && chunk_read(reader, &data, &size, NULL) && size > 0)
		g_byte_array_append(records, data, size);
	chunk_reader_destroy(reader);
	fclose(in);
	return records;
}

static size_t pack(const uint8_t *records, size_t size, uint8_t *file, size_t max_size)
{
	g_autofree char *packed = NULL;
	size_t packed_size;
	FILE *out = open_memstream(&packed, &packed_size);
	struct chunk_writer *writer = chunk_writer_new(out);
	chunk_write(writer, records, size);
	chunk_end(writer);
	chunk_writer_destroy(writer);
	fclose(out);
	packed_size = MIN(packed_size, max_size);
	memcpy(file, packed, packed_size);
	return packed_size;
}

// No plain mutation gets past the checksums, so most are made to the records inside the chunks.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	if (seed % RAW_MUTATION_ODDS == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	g_autoptr(GByteArray) records = unpack(data, size);
	size_t length = records->len;
	g_byte_array_set_size(records, length + MAX_GROWTH);
	length = LLVMFuzzerMutate(records->data, length, records->len);
	return pack(records->data, length, data, max_size);
}
