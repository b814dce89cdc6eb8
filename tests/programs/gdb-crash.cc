// Dies in a method of a template, called from a lambda.
#include <string>

namespace shop
{
template <typename T> struct Till {
	T *drawer;
	void ring(const std::string &item, T price)
	{
		std::string label = item + "!";
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the crash itself
		*drawer = price;
	}
};
} // namespace shop

int main()
{
	shop::Till<long> till = { nullptr };
	auto sell = [&](int count) { till.ring("green tea", count * 3L); };
	sell(4);
}
