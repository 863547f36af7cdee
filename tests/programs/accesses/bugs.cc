// Each case makes one wrong access, in the ways of C++; see cases.h.
// flags: -w -std=c++17 -fno-optimize-sibling-calls
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/programs/accesses/cases.h"

struct shape {
	virtual ~shape() = default;
	virtual int corners() const
	{
		return 0;
	}
	long id = 1;
};

struct alignas(128) padded {
	long first = 1;
};

BUG(member_after_delete, use - after - free, read, 8, 16)
{
	shape *object = HIDE(new shape);
	delete HIDE(object);
	USE(object->id);
}

BUG(virtual_call_after_delete, use - after - free, read, 0, 16)
{
	shape *object = HIDE(new shape);
	delete HIDE(object);
	USE(object->corners());
}

BUG(past_new_array, overflow, write, 20, 20)
{
	USE(HIDE(new int[5])[5] = 1);
}

BUG(before_new_array, underflow, read, -4, 20)
{
	USE(HIDE(new int[5]())[-1]);
}

BUG(array_after_delete, use - after - free, write, 8, 12)
{
	int *numbers = HIDE(new int[3]);
	delete[] HIDE(numbers);
	USE(numbers[2] = 1);
}

BUG(aligned_after_delete, use - after - free, read, 0, 128)
{
	padded *object = HIDE(new padded);
	delete HIDE(object);
	USE(object->first);
}

BUG(past_nothrow_new, overflow, read, 7, 7)
{
	USE(HIDE(new (std::nothrow) char[7]())[7]);
}

BUG(past_a_vector, overflow, read, 32, 32)
{
	std::vector<long> numbers(4);
	USE(HIDE(numbers.data())[4]);
}

BUG(reference_after_push_back, use - after - free, read, 0, 4)
{
	std::vector<int> numbers{ 1 };
	int *first = HIDE(&numbers[0]);
	numbers.push_back(2);
	USE(*HIDE(first));
}

BUG(erased_from_a_map, use - after - free, read, 40, 48)
{
	std::map<long, long> squares{ { 2, 4 } };
	long *value = HIDE(&squares[2]);
	squares.erase(2);
	USE(*HIDE(value));
}

BUG(view_of_a_temporary, use - after - free, read, 0, 41)
{
	std::string_view view = std::string(HIDE(40), 'x');
	USE(std::string(view).size());
}

BUG(raw_pointer_after_reset, use - after - free, write, 0, 4)
{
	auto owner = std::make_unique<int>(1);
	int *raw = HIDE(owner.get());
	owner.reset();
	USE(*HIDE(raw) = 2);
}
