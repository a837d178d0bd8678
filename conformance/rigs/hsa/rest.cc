// HIP binds every symbol when it loads, so these must exist too.
#include "../machine/machine.h"

#define DEFINE(name) extern "C" __attribute__((visibility("default"))) int name()
// These have no effect that the rig models.
#define ACCEPT(name)                                                                               \
  DEFINE(name) { return 0; }
#define MISSING(name)                                                                              \
  DEFINE(name) { machine::fail("the HSA rig has no " #name); }

ACCEPT(hsa_amd_agents_allow_access)
ACCEPT(hsa_amd_coherency_set_type)
ACCEPT(hsa_amd_memory_unlock)
ACCEPT(hsa_amd_profiling_async_copy_enable)
ACCEPT(hsa_amd_profiling_set_profiler_enabled)
ACCEPT(hsa_amd_queue_cu_set_mask)
ACCEPT(hsa_amd_queue_set_priority)
ACCEPT(hsa_executable_destroy)
ACCEPT(hsa_executable_freeze)
ACCEPT(hsa_executable_iterate_symbols)
ACCEPT(hsa_init)
ACCEPT(hsa_memory_deregister)
ACCEPT(hsa_memory_register)
ACCEPT(hsa_shut_down)
ACCEPT(hsa_signal_destroy)

MISSING(hsa_amd_image_create)
MISSING(hsa_amd_interop_map_buffer)
MISSING(hsa_amd_interop_unmap_buffer)
MISSING(hsa_amd_memory_async_copy_rect)
MISSING(hsa_amd_signal_value_pointer)
MISSING(hsa_amd_svm_attributes_get)
MISSING(hsa_amd_svm_attributes_set)
MISSING(hsa_amd_svm_prefetch_async)
MISSING(hsa_amd_vmem_address_free)
MISSING(hsa_amd_vmem_address_reserve)
MISSING(hsa_amd_vmem_export_shareable_handle)
MISSING(hsa_amd_vmem_get_access)
MISSING(hsa_amd_vmem_handle_create)
MISSING(hsa_amd_vmem_handle_release)
MISSING(hsa_amd_vmem_import_shareable_handle)
MISSING(hsa_amd_vmem_map)
MISSING(hsa_amd_vmem_set_access)
MISSING(hsa_amd_vmem_unmap)
MISSING(hsa_executable_agent_global_variable_define)
MISSING(hsa_ext_image_create)
MISSING(hsa_ext_image_create_with_layout)
MISSING(hsa_ext_image_data_get_info)
MISSING(hsa_ext_image_destroy)
MISSING(hsa_ext_image_export)
MISSING(hsa_ext_image_import)
MISSING(hsa_ext_sampler_create)
MISSING(hsa_ext_sampler_destroy)
