// A new-handler allocates, then leaves operator new by longjmp.
// report: unledgered=-1000
#include "stress.h"
#include <new>

static jmp_buf out;

static void give_up()
{
	churn(0, 5);
	longjmp(out, 1);
}

int main()
{
	volatile size_t impossible = PTRDIFF_MAX;
	std::set_new_handler(give_up);
	for (volatile int round = 0; round < 200; round = round + 1) {
		if (!setjmp(out)) {
			KEEP(operator new(impossible));
			CHECK(!"operator new returned");
		}
		churn(round, 5);
	}
	return ok("allocator_longjmp");
}
