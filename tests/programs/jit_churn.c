// Usage: jit_churn rewritten|remapped|kept THREADS ROUNDS
// In each round a thread compiles a function that stores to each word of a new block, and runs it.
// The last function's page is then written again, unmapped or kept. Signals come all the while, and
// half way through, the first thread forks a child that does its remaining rounds too.
// At the end it prints the size of the tracer's code cache, and how often that was replaced.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, WORDS = 200 };

static const char *kind;
static int rounds;
static unsigned long cache_size, cache_inode, replacements;

static void look_at_cache(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	for (char line[512]; fgets(line, sizeof(line), maps);) {
		unsigned long start, end, inode;
		if (!strstr(line, "memfd:ptrace-mtrace") ||
		    sscanf(line, "%lx-%lx r-xp %*x %*s %lu", &start, &end, &inode) != 3)
			continue;
		replacements += cache_inode && inode != cache_inode;
		cache_inode = inode;
		cache_size = end - start;
	}
	fclose(maps);
}

static void compile(uint8_t *code, int32_t value)
{
	for (int32_t offset = 0; offset < 8 * WORDS; offset += 8, code += 11) {
		memcpy(code, (uint8_t[]){ 0x48, 0xc7, 0x87 }, 3); // movq $value, offset(%rdi)
		memcpy(code + 3, &offset, 4);
		memcpy(code + 7, &value, 4);
	}
	*code = 0xc3;
}

static __attribute__((noinline)) void run_on_new_block(uint8_t *code, int32_t value)
{
	volatile int64_t *block = malloc(8 * WORDS);
	((void (*)(volatile int64_t *))code)(block);
	if (block[0] != value || block[WORDS - 1] != value)
		abort();
	free((void *)block);
}

static void *churn(void *is_first)
{
	uint8_t *pages = mmap(NULL, (size_t)rounds * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pid_t child = -1;
	for (int round = 0; round < rounds; round++) {
		if (is_first && round == rounds / 2)
			child = fork();
		uint8_t *code = pages + (strcmp(kind, "rewritten") ? (size_t)round * PAGE : 0);
		compile(code, round);
		run_on_new_block(code, round);
		if (!strcmp(kind, "remapped"))
			munmap(code, PAGE);
		if (is_first && round % 50 == 0)
			look_at_cache();
	}
	int status = 0;
	if (child == 0)
		_exit(0);
	if (child > 0 && (waitpid(child, &status, 0) != child || status))
		abort();
	return NULL;
}

static void on_alarm(int signal)
{
	static volatile int count;
	count += signal;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	kind = argv[1];
	int count = atoi(argv[2]);
	rounds = atoi(argv[3]);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL);
	look_at_cache();
	pthread_t threads[count];
	for (int i = 1; i < count; i++)
		pthread_create(&threads[i], NULL, churn, NULL);
	churn(argv);
	for (int i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
	look_at_cache();
	printf("%lu %lu\n", cache_size >> 20, replacements);
	return 0;
}
