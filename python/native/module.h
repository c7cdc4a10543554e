#ifndef KVHAUL_PYTHON_NATIVE_MODULE_H_
#define KVHAUL_PYTHON_NATIVE_MODULE_H_

#include <nanobind/nanobind.h>

namespace kvhaul::python {

void BindLayouts(nanobind::module_& module);
void BindTensors(nanobind::module_& module);
void BindPools(nanobind::module_& module);
void BindCopies(nanobind::module_& module);
void BindSlots(nanobind::module_& module);
void BindTransfers(nanobind::module_& module);
void BindAgent(nanobind::module_& module);

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_MODULE_H_
