#include "images/build/dockerfile.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "base/untrusted_json.hpp"
#include "events/masking.hpp"
#include "images/build/words.hpp"

namespace airlock {
namespace {

using boost::algorithm::to_upper_copy;
using boost::algorithm::trim_copy;
using Words = std::vector<std::string>;

constexpr std::size_t title_bytes_max = 200;

struct Instruction {
  int line = 0;
  std::string text;
};

[[noreturn]] void refuse(const std::string& fault) { throw Failure(Errc::invalid_request, fault); }

Failure at_line(int line, const std::string& fault) {
  return {Errc::invalid_request,
          fmt::format("Dockerfile line {}: {}", line, fault),
          {{"line", std::to_string(line)}}};
}

std::vector<Instruction> read_instructions(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<Instruction> instructions;
  std::istringstream lines(text);
  bool continued = false;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    boost::algorithm::trim_right(line);
    const std::string bare = trim_copy(line);
    if (instructions.empty() &&
        to_upper_copy(boost::algorithm::erase_all_copy(bare, " ")) == "#ESCAPE=`") {
      throw at_line(number, "the escape directive is not supported");
    }
    if (bare.empty() || bare.starts_with('#')) continue;
    if (!continued) instructions.push_back({number});
    continued = line.ends_with('\\');
    if (continued) line.pop_back();
    instructions.back().text += line;
  }
  return instructions;
}

/// Takes the first word off `text`.
std::string take_word(std::string& text) {
  const std::size_t end = std::min(text.find_first_of(" \t"), text.size());
  std::string word = text.substr(0, end);
  text = trim_copy(text.substr(end));
  return word;
}

std::optional<Words> json_form(const std::string& text) {
  auto parsed = attempt([&] { return parse_untrusted_json(text).get<Words>(); });
  return parsed.error() != nullptr ? std::nullopt : std::optional(parsed.value());
}

bool opens_heredoc(const std::string& text) {
  return std::ranges::any_of(split_words(text), [](const std::string& word) {
    const std::size_t name = word.find_first_not_of("-\"'", 2);
    return word.starts_with("<<") && name != std::string::npos &&
           std::isalpha(static_cast<unsigned char>(word[name])) != 0;
  });
}

class Planner {
 public:
  explicit Planner(const Dockerfile& dockerfile) : dockerfile_(dockerfile) {}

  void add(const Instruction& instruction) {
    rest_ = trim_copy(instruction.text);
    keyword_ = to_upper_copy(take_word(rest_)).substr(0, title_bytes_max);
    place_ = fmt::format("line {}: {} ", instruction.line, keyword_);
    step_ = {.title = place_ + mask_passwords(rest_).substr(0, title_bytes_max)};
    const auto reader = readers().find(keyword_);
    if (reader == readers().end()) refuse("the instruction " + keyword_ + " is not supported");
    if (!has_origin_ && keyword_ != "FROM" && keyword_ != "ARG") refuse("FROM must come first");
    while (rest_.starts_with("--")) read_flag(take_word(rest_));
    if (rest_.empty()) refuse(keyword_ + " needs an argument");
    (this->*reader->second)();
    if (plan_.steps.size() > build_steps_max) {
      refuse(fmt::format("a build may have at most {} steps", build_steps_max));
    }
  }

  BuildPlan finish() {
    if (!has_origin_) refuse("the Dockerfile has no FROM");
    for (const auto& [name, value] : dockerfile_.arguments) {
      if (declared_.contains(name)) continue;
      plan_.steps.push_back({StepKind::remark, "no ARG declares the build argument " + name});
    }
    return std::move(plan_);
  }

 private:
  using Readers = std::map<std::string, void (Planner::*)()>;
  static const Readers& readers() {
    static const Readers all{{"FROM", &Planner::from},
                             {"RUN", &Planner::run},
                             {"COPY", &Planner::copy},
                             {"ADD", &Planner::copy},
                             {"ENV", &Planner::env},
                             {"ARG", &Planner::argument},
                             {"USER", &Planner::user},
                             {"WORKDIR", &Planner::workdir},
                             {"SHELL", &Planner::shell},
                             {"CMD", &Planner::command},
                             {"ENTRYPOINT", &Planner::command},
                             {"LABEL", &Planner::remark},
                             {"MAINTAINER", &Planner::remark},
                             {"EXPOSE", &Planner::remark}};
    return all;
  }

  void read_flag(const std::string& flag) {
    const std::size_t equals = std::min(flag.find('='), flag.size());
    const std::string name = flag.substr(0, equals);
    const std::string value = flag.substr(std::min(equals + 1, flag.size()));
    const bool copies = keyword_ == "COPY" || keyword_ == "ADD";
    if (copies && name == "--chown") {
      step_.user = value;
    } else if (copies && name == "--chmod") {
      if (value.empty() || value.size() > 4 || value.find_first_not_of("01234567") != value.npos) {
        refuse("--chmod takes an octal mode, such as 755");
      }
      step_.mode = std::stoi(value, nullptr, 8);
    } else if (keyword_ == "FROM" && name == "--platform") {
      if (value != "linux/amd64" && !value.starts_with('$'))
        refuse("only linux/amd64 is supported");
    } else {
      refuse(keyword_ + ' ' + name.substr(0, title_bytes_max) + " is not supported");
    }
  }

  void emit(StepKind kind, Words words) {
    step_.kind = kind;
    step_.words = std::move(words);
    plan_.steps.push_back(step_);
  }

  /// Expands the words once, so that a syntax error shows now and not halfway through the build.
  void emit_expanded(StepKind kind, Words words) {
    for (const std::string& word : words) std::ignore = expand_word(word, {});
    emit(kind, std::move(words));
  }

  void emit_variables(StepKind kind, Words pairs) {
    step_.title = place_;
    for (std::size_t at = 0; at < pairs.size(); at += 2) step_.title += pairs[at] + ' ';
    step_.title.pop_back();
    emit_expanded(kind, std::move(pairs));
  }

  void from() {
    if (std::exchange(has_origin_, true)) refuse("a second FROM (another stage) is not supported");
    const Words words = split_words(rest_);
    if (words.size() != 1 && (words.size() != 3 || to_upper_copy(words[1]) != "AS")) {
      refuse("write FROM IMAGE, or FROM IMAGE AS NAME");
    }
    const std::string image = expand_word(words[0], global_arguments_);
    if (image.empty()) refuse("the image's name is empty");
    plan_.origin = {image == "scratch" ? OriginKind::nothing : OriginKind::named, image};
  }

  void run() {
    if (const std::optional<Words> argv = json_form(rest_)) {
      if (argv->empty()) refuse("RUN needs a program");
      return emit(StepKind::run, *argv);
    }
    if (rest_.find("((") == std::string::npos && opens_heredoc(rest_)) {
      refuse("a here-document is not supported");
    }
    emit(StepKind::shell_run, {rest_});
  }

  void copy() {
    if (opens_heredoc(rest_)) refuse("a here-document is not supported");
    const Words words = json_form(rest_).value_or(split_words(rest_));
    if (words.size() < 2) refuse(keyword_ + " needs a source and a destination");
    for (const std::string& word : words) {
      if (word.find("://") != std::string::npos || word.starts_with("git@")) {
        refuse(keyword_ + " from a URL is not supported; download it in a RUN");
      }
    }
    if (dockerfile_.context_blob.empty()) refuse(keyword_ + " needs a build context");
    step_.blob = dockerfile_.context_blob;
    emit_expanded(keyword_ == "ADD" ? StepKind::add : StepKind::copy, words);
  }

  void env() {
    const Words words = split_words(rest_);
    if (words[0].find('=') == std::string::npos) {
      const std::string name = take_word(rest_);
      if (rest_.empty()) refuse("write ENV NAME=value");
      return emit_variables(StepKind::env, {name, rest_});
    }
    Words pairs;
    for (const std::string& word : words) {
      const std::size_t equals = word.find('=');
      if (equals == 0 || equals == std::string::npos) refuse("write ENV NAME=value");
      pairs.insert(pairs.end(), {word.substr(0, equals), word.substr(equals + 1)});
    }
    emit_variables(StepKind::env, pairs);
  }

  void argument() {
    Words pairs;
    for (const std::string& word : split_words(rest_)) {
      const std::size_t equals = word.find('=');
      if (equals == 0) refuse("write ARG NAME, or ARG NAME=default");
      const std::string name = word.substr(0, equals);
      declared_.insert(name);
      std::string value;
      if (dockerfile_.arguments.contains(name)) {
        value = quote_word(dockerfile_.arguments.at(name));
      } else if (equals != std::string::npos) {
        value = word.substr(equals + 1);
      } else if (global_arguments_.contains(name)) {
        value = quote_word(global_arguments_.at(name));
      } else {
        continue;
      }
      if (!has_origin_) value = global_arguments_[name] = expand_word(value, global_arguments_);
      argument_bytes_ += value.size();
      if (argument_bytes_ > expanded_bytes_max) refuse("the ARGs' values come to more than 1 MiB");
      pairs.insert(pairs.end(), {name, value});
    }
    if (has_origin_ && !pairs.empty()) emit_variables(StepKind::argument, pairs);
  }

  void user() {
    if (split_words(rest_).size() != 1) refuse("USER takes one user");
    emit_expanded(StepKind::user, {rest_});
  }

  void workdir() { emit_expanded(StepKind::workdir, {rest_}); }

  void shell() {
    const Words argv = json_form(rest_).value_or(Words{});
    if (argv.empty()) refuse(R"(write SHELL ["program", "argument"])");
    emit(StepKind::shell, argv);
  }

  void command() {
    step_.title += " (not run: a sandbox runs only the template's start command)";
    emit(StepKind::remark, {});
  }

  void remark() {
    step_.title += " (no effect on a sandbox)";
    emit(StepKind::remark, {});
  }

  const Dockerfile& dockerfile_;
  BuildPlan plan_;
  bool has_origin_ = false;
  Variables global_arguments_{
      {"TARGETARCH", "amd64"}, {"TARGETOS", "linux"}, {"TARGETPLATFORM", "linux/amd64"}};
  std::set<std::string> declared_;
  std::size_t argument_bytes_ = 0;

  // The parts of the instruction that is being read.
  std::string keyword_;
  std::string rest_;
  std::string place_;
  BuildStep step_;
};

}  // namespace

BuildPlan plan_dockerfile(const Dockerfile& dockerfile) {
  Planner planner(dockerfile);
  for (const Instruction& instruction : read_instructions(dockerfile.text)) {
    try {
      planner.add(instruction);
    } catch (const Failure& failure) {
      throw at_line(instruction.line, failure.what());
    }
  }
  return planner.finish();
}

}  // namespace airlock
