#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "cli/bench/bench.h"
#include "cli/bench/rank_command.h"
#include "cli/cancel/cancel.h"
#include "cli/client/commands.h"
#include "cli/command.h"
#include "cli/copy/copy.h"
#include "cli/doctor/doctor.h"
#include "cli/park/park.h"
#include "cli/plan/plan.h"
#include "cli/startup.h"
#include "cli/store/agent_command.h"
#include "cli/version.h"

namespace kvhaul::cli {
namespace {

// Parents come before their children.
auto AllCommands() {
  return std::array{
      NewBenchCommand(),  NewCopyCommand(), NewCancelCommand(), NewParkCommand(), NewPlanCommand(),
      NewDoctorCommand(), NewRankCommand(), NewAgentCommand(),  NewPutCommand(),  NewGetCommand(),
      NewSendCommand(),   NewListCommand(), NewRemoveCommand(),
  };
}

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void Complain(std::string_view message) { std::cerr << "kvhaul: " << message << '\n'; }

// Returns `exit_status`, unless a success could not be printed.
int Print(const std::string& text, int exit_status) {
  if (dprintf(RealStdout(), "%s", text.c_str()) >= 0) return exit_status;
  Complain(SystemError(Code::kInternal, "cannot write to standard output").message());
  return std::max(exit_status, kFailed);
}

int Finish(const Result<Report>& report, bool json) {
  if (!report.ok()) {
    const std::string& message = report.status().message();
    Complain(message);
    return Print(json ? JsonLine({{"error", message}}) : "", kBadInput);
  }
  if (!report->failure.empty()) Complain(report->failure);
  return Print(json ? JsonLine(report->json) : report->text, report->failure.empty() ? 0 : kFailed);
}

Result<Report> Run(Command& command, const CLI::App& parsed, bool json) {
  // `bazel run` starts us elsewhere, and names the caller's directory here.
  const char* directory = std::getenv("BUILD_WORKING_DIRECTORY");
  if (directory != nullptr && chdir(directory) != 0) {
    return SystemError(Code::kInvalidArgument, "cannot enter BUILD_WORKING_DIRECTORY");
  }
  for (const CLI::Option* option : parsed.get_parent()->parse_order()) {
    if (option->get_name() == "--json") continue;
    return Invalid(option->get_name(), " is not a flag of ", parsed.get_name());
  }
  for (const Flag& flag : command.Describe().flags) {
    const std::vector<std::string>& values = parsed.get_option(flag.name)->results();
    if (flag.required && values.empty()) return Invalid(flag.name, " is required");
    for (const std::string& value : values) {
      KVHAUL_RETURN_IF_ERROR(Within(flag.set(value), flag.name));
    }
  }
  return command.Run(!json && isatty(STDERR_FILENO) != 0);
}

int Main(std::span<char*> arguments) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kInfo);
  CLI::App app("Moves KV cache and recurrent state from prefill ranks to decode ranks.", "kvhaul");
  app.require_subcommand(0, 1)->allow_extras();
  app.set_version_flag("--version", kVersion, "Print the version");
  const auto commands = AllCommands();
  std::vector<const CLI::App*> parsers;
  for (const std::unique_ptr<Command>& command : commands) {
    const Command::Usage usage = command->Describe();
    CLI::App* parent = usage.parent.empty() ? &app : app.get_subcommand(usage.parent);
    CLI::App* parser = parent->add_subcommand(usage.name, usage.summary);
    parsers.push_back(parser);
    if (usage.summary.empty()) parser->group("");
    for (const Flag& flag : usage.flags) {
      CLI::Option* option = flag.value.empty()
                                ? parser->add_flag(flag.name)->disable_flag_override()
                                : parser->add_option(flag.name)->type_name(flag.value);
      option->description(flag.help);
    }
    parser->add_flag("--json", "Print one JSON object")->disable_flag_override();
  }

  // Looked for by hand, as an error in the other flags must be JSON too.
  const bool json = std::ranges::count(arguments, std::string_view("--json")) > 0;
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::CallForHelp&) {
    return Print(app.help(), 0);
  } catch (const CLI::CallForVersion&) {
    return Print(absl::StrCat("kvhaul ", kVersion, "\n"), 0);
  } catch (const CLI::ParseError& error) {
    return Finish(Invalid(error.what(), " (see --help)"), json);
  }
  if (const auto unknown = app.remaining(/*recurse=*/true); !unknown.empty()) {
    return Finish(Invalid("unknown argument ", Quoted(unknown.front()), " (see --help)"), json);
  }
  for (size_t i = commands.size(); i-- > 0;) {
    if (!parsers[i]->parsed()) continue;
    std::optional<int> exit_status;
    commands[i]->report_early = [&](const Report& report) { exit_status = Finish(report, json); };
    const Result<Report> report = Run(*commands[i], *parsers[i], json);
    return exit_status ? *exit_status : Finish(report, json);
  }
  std::cerr << app.help();
  return Finish(Invalid("name a subcommand"), json);
}

}  // namespace
}  // namespace kvhaul::cli

int main(int argc, char** argv) { return kvhaul::cli::Main({argv, argv + argc}); }
