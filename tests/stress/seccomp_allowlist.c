// A filter kills the process for any system call beyond the few that its own code makes.
// report: leaks root sandbox
#include "seccomp.h"

int main(void)
{
	INSTALL_FILTER(ON_CALL(write, ALLOW), ON_CALL(brk, ALLOW), ON_CALL(futex, ALLOW),
		       ON_CALL(getrandom, ALLOW), ON_CALL(exit_group, ALLOW),
		       VERDICT(KILL_PROCESS));
	churn(0, 3000);
	for (int i = 0; i < 1000; i++)
		memset(xmalloc(10000), i, 10000);
	return ok("seccomp_allowlist");
}
