// The whole SDK. Start reading at agent.h.

#ifndef KVHAUL_KVHAUL_H_
#define KVHAUL_KVHAUL_H_

#include "kvhaul/agent.h"      // IWYU pragma: export
#include "kvhaul/copy.h"       // IWYU pragma: export
#include "kvhaul/event.h"      // IWYU pragma: export
#include "kvhaul/layout.h"     // IWYU pragma: export
#include "kvhaul/machine.h"    // IWYU pragma: export
#include "kvhaul/mirror.h"     // IWYU pragma: export
#include "kvhaul/model.h"      // IWYU pragma: export
#include "kvhaul/pool.h"       // IWYU pragma: export
#include "kvhaul/publisher.h"  // IWYU pragma: export
#include "kvhaul/rows.h"       // IWYU pragma: export
#include "kvhaul/slots.h"      // IWYU pragma: export
#include "kvhaul/status.h"     // IWYU pragma: export
#include "kvhaul/transfer.h"   // IWYU pragma: export

#endif  // KVHAUL_KVHAUL_H_
