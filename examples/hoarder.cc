// A service that grows without losing anything. One function makes every request. A bounded cache
// keeps a few, and a tracer hoards a third of them.
#include <array>
#include <cstdio>
#include <memory>
#include <string>
#include <unistd.h>

struct Request {
	std::string body;
};

struct Tracer {
	std::shared_ptr<Request> seen[100000];
	int count = 0;
};

std::array<std::shared_ptr<Request>, 64> g_cache;
Tracer *g_tracer;

__attribute__((noinline)) std::shared_ptr<Request> read_request()
{
	return std::make_shared<Request>(Request{ std::string(20000, 'x') });
}

int main()
{
	g_tracer = new Tracer;
	std::puts("ready");
	std::fflush(stdout);
	for (int i = 0; i < 100000; i++) {
		auto request = g_cache[i % 64] = read_request();
		if (i % 3 == 0)
			g_tracer->seen[g_tracer->count++] = request;
		usleep(1000);
	}
}
