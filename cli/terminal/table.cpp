#include "cli/terminal/table.hpp"

#include <fmt/core.h>

#include "cli/terminal/terminal.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {

void print_table(std::vector<TableRow> rows) {
  constexpr std::size_t gap = 3;
  std::vector<std::size_t> widths;
  for (TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = replay::printable(row[column]);
      widths[column] = std::max(widths[column], replay::columns_of(row[column]));
    }
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line.append(row[column]).append(widths[column] - replay::columns_of(row[column]) + gap, ' ');
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_json(const Json& json) {
  print_line(json.dump(2, ' ', true, Json::error_handler_t::replace));
}

std::string mebibytes_cell(const Json& bytes) {
  return bytes.is_null() ? "-" : fmt::format("{:.1f} MiB", bytes.get<double>() / (1024 * 1024));
}

std::string time_since(Instant then) {
  using namespace std::chrono;
  const auto age = std::max(floor<seconds>(system_clock::now() - then), 0s);
  const auto in = [age](seconds unit, const char* name) {
    return fmt::format("{} {}{} ago", age / unit, name, age / unit == 1 ? "" : "s");
  };
  if (age < 1min) return in(1s, "second");
  if (age < 1h) return in(1min, "minute");
  return age < 48h ? in(1h, "hour") : in(24h, "day");
}

}  // namespace airlock::cli
