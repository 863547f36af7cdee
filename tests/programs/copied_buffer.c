// Copies a buffer about with memcpy(), far more than it reads the one hot member of its records.
#include <stdlib.h>
#include <string.h>

enum { RECORDS = 1000, BUFFER_SIZE = 1000, COPIES = 20000 };

typedef struct {
	long key;
	long payload[5];
} record;

int main(void)
{
	char *buffer = calloc(2, BUFFER_SIZE);
	volatile record *records = calloc(RECORDS, sizeof(*records));
	long sum = 0;

	for (int i = 0; i < COPIES; i++)
		memcpy(buffer + i % 7, buffer + BUFFER_SIZE, BUFFER_SIZE / 2);
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < RECORDS; i++)
			sum += records[i].key;
	}
	free(buffer);
	free((void *)records);
	return sum != 0;
}
