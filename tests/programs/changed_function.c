// One function in several versions, for --base. -DSHIFT moves its lines, -DLEAK adds a leak below
// an allocation that stays as it was, and -DSPLIT writes the same calls on two lines.
#include <stdlib.h>

#ifdef SHIFT
#line 500
#endif

volatile char *volatile kept;
volatile char *volatile dropped;

__attribute__((noinline)) static void work(int round)
{
#ifdef SPLIT
	if (round % 2)
		kept = malloc(5000);
	else
#endif
		kept = malloc(5000); // steady
	kept[round] = 1;
#ifdef LEAK
	dropped = malloc(40); // leak
	dropped[0] = 1;
	dropped = NULL;
#endif
	kept = NULL;
}

int main(void)
{
	for (volatile int round = 0; round < 10; round++)
		work(round);
	return 0;
}
