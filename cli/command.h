#ifndef KVHAUL_CLI_COMMAND_H_
#define KVHAUL_CLI_COMMAND_H_

#include <functional>
#include <string>
#include <vector>

#include "cli/flag.h"
#include "cli/json.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// What a command prints: `json` under --json, and otherwise `text`.
struct Report {
  Json json = Json::object();
  std::string text;
  std::string failure;  // If not empty, it goes to standard error, and the exit status is 1.
};

// A subcommand. main.cc lists them, and alone parses arguments and writes to standard output.
class Command {
 public:
  struct Usage {
    std::string name;
    std::string summary;  // Without one, the help does not list the command.
    std::vector<Flag> flags;
    std::string parent;  // The command that this one follows, as "bench" in `kvhaul bench copy`.
  };

  virtual ~Command() = default;

  // The flags store their values in this object.
  virtual Usage Describe() = 0;
  // An error means bad input, and exit status 2. `interactive`: a person is watching the terminal.
  virtual Result<Report> Run(bool interactive) = 0;

  // For a command that goes on running: prints a report now, in place of the one from Run.
  std::function<void(const Report&)> report_early;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_COMMAND_H_
