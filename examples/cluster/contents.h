// In place of a model: made-up cache contents that any rank, in any sharding, can work out.

#ifndef KVHAUL_EXAMPLES_CLUSTER_CONTENTS_H_
#define KVHAUL_EXAMPLES_CLUSTER_CONTENTS_H_

#include <cstdint>
#include <string>

#include "kvhaul/kvhaul.h"

namespace replay {

// The selection's pages must be consecutive.
void Fill(const kvhaul::Pool& pool, const kvhaul::Selection& selection, const std::string& key);
int64_t CountWrongBytes(const kvhaul::Pool& pool, const kvhaul::Selection& selection,
                        const std::string& key);

}  // namespace replay

#endif  // KVHAUL_EXAMPLES_CLUSTER_CONTENTS_H_
