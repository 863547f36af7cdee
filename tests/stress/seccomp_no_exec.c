// A filter kills the process for any new executable mapping; new code and threads must still run.
// report: sandbox
#include "seccomp.h"

int main(void)
{
	int stop = 1;
	INSTALL_FILTER(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
		       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3), EXAMINE(args[2]),
		       BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1), VERDICT(KILL_PROCESS),
		       VERDICT(ALLOW));
	churn(0, 2000);
	join_thread(start_thread(churn_until, (intptr_t)&stop));
	fork_and_churn();
	return ok("seccomp_no_exec");
}
