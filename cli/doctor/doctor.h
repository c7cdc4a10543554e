#ifndef KVHAUL_CLI_DOCTOR_DOCTOR_H_
#define KVHAUL_CLI_DOCTOR_DOCTOR_H_

#include <memory>

#include "cli/command.h"

namespace kvhaul::cli {

std::unique_ptr<Command> NewDoctorCommand();

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_DOCTOR_DOCTOR_H_
