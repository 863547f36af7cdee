// A vector of raw pointers is freed, and a reserved string takes over its memory. The 1,000 jobs of
// 100 bytes are lost, although the string's unwritten part once pointed to them.
#include <string>
#include <vector>

struct Job {
	char text[100];
};
static std::string *log_buffer;

static void run_batch()
{
	std::vector<Job *> jobs;
	jobs.reserve(1000);
	for (int i = 0; i < 1000; i++)
		jobs.push_back(new Job());
}

int main()
{
	run_batch();
	log_buffer = new std::string;
	log_buffer->reserve(7900);
	*log_buffer += "done";
}
