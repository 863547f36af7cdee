// Parses a document with a library that is all in headers, and keeps less in containers of its own.
#include <map>
#include <nlohmann/json.hpp>
#include <string>

static std::string make_text()
{
	std::string text = "[0";
	for (int i = 0; i < 2000; i++)
		text += R"(,{"name": "a name that is not short", "tags": ["x", [1, {"k": 2}]]})";
	return text + "]";
}

int main()
{
	const std::string text = make_text();
	const auto document = nlohmann::json::parse(text); // parse
	std::map<size_t, size_t> sizes;
	for (const auto &entry : document)
		sizes[sizes.size()] = entry.size();
	return sizes.empty();
}
