// Where the allocator has no headers, the end of a full vector is the start of the next block. The
// 1,000 sessions of 64 bytes are lost. The blocks that `neighbours` holds are not, although its
// pointers look just the same.
#include <map>
#include <vector>

struct Session {
	long id, a, b, c;
};
struct Part {
	long words[12];
};
struct Neighbours {
	Part *first, *head, *tail;
};

std::vector<long> *rows[1000];
std::vector<std::vector<long>> table;
Neighbours neighbours[10];
Session *volatile last;

__attribute__((noinline)) static void lose()
{
	last = new Session[2]();
	last = nullptr;
}

int main()
{
	for (auto &row : rows) {
		row = new std::vector<long>(8);
		lose();
	}
	table.resize(100, std::vector<long>(8));
	for (auto &each : neighbours) {
		each.first = new Part();
		each.head = each.tail = new Part();
	}
}
