// Accesses C++ objects through containers, smart pointers, base classes and new[].
#include <atomic>
#include <memory>
#include <vector>

#define ALONE __attribute__((noinline))
#define BARRIER() __asm__ volatile("" ::: "memory")

enum { ORDERS = 3000, ACCOUNTS = 50 };

struct Entity {
	long id = 0;
};

struct Order : Entity {
	double price = 0;
	int quantity = 0;
	char note[20] = {};
};

class Account
{
      public:
	~Account()
	{
		BARRIER();
	}
	ALONE void deposit(long amount)
	{
		balance += amount;
		visits++;
	}

      private:
	long owner = 0;
	long balance = 0;
	std::atomic<int> visits{ 0 };
};

ALONE double total(const std::vector<Order> &orders)
{
	double sum = 0;
	for (const Order &order : orders)
		sum += order.price * order.quantity;
	return sum;
}

ALONE void number(std::vector<Order> &orders)
{
	for (size_t i = 0; i < orders.size(); i++)
		orders[i].id = static_cast<long>(i);
}

ALONE void use_vector()
{
	std::vector<Order> orders(ORDERS);
	number(orders);
	volatile double sum = total(orders);
	(void)sum;
}

ALONE void use_shared()
{
	auto account = std::make_shared<Account>();
	for (int i = 0; i < ACCOUNTS; i++)
		account->deposit(i);
}

ALONE void use_array()
{
	Account *accounts = new Account[ACCOUNTS];
	for (int i = 0; i < ACCOUNTS; i++)
		accounts[i].deposit(i);
	delete[] accounts;
}

int main()
{
	use_vector();
	use_shared();
	use_array();
	return 0;
}
