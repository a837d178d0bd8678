//! Editing a graph that HIP is capturing.

use super::{abi::*, api::Api, table::function_table};
use crate::Result;
use std::{ffi::c_void, ptr::null_mut};

/// `hipKernelNodeParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelNode {
    block: [u32; 3],
    extra: *mut *mut c_void,
    function: RawFunction,
    grid: [u32; 3],
    arguments: *mut *mut c_void,
    shared_bytes: u32,
}

function_table!(GraphEdits {
    kernel_of: hip hipGraphKernelNodeGetParams(RawNode, *mut KernelNode);
    set_kernel: hip hipGraphKernelNodeSetParams(RawNode, *const KernelNode);
    before: hip hipGraphNodeGetDependencies(RawNode, *mut RawNode, *mut usize);
    after: hip hipGraphNodeGetDependentNodes(RawNode, *mut RawNode, *mut usize);
    destroy_node: hip hipGraphDestroyNode(RawNode);
});

impl GraphEdits {
    /// Of three nodes in a row, leaves the last, with the kernel and the dependencies of the first.
    ///
    /// # Safety
    /// They are in `graph`, the outer ones are kernels, and nothing else refers to the first two.
    pub unsafe fn collapse(
        &self,
        api: &Api,
        check: impl Fn(Code) -> Result<()>,
        graph: RawGraph,
        [first, middle, last]: [RawNode; 3],
    ) -> Result<()> {
        let mut kernel = KernelNode::default();
        // SAFETY: the caller's promise. HIP copies the kernel's arguments before their node goes.
        unsafe {
            let list = |ask: unsafe extern "C" fn(_, _, *mut usize) -> Code, node| {
                let mut count = 0;
                check(ask(node, null_mut(), &mut count))?;
                let mut nodes = vec![RawNode::default(); count];
                check(ask(node, nodes.as_mut_ptr(), &mut count)).map(|()| nodes)
            };
            check((self.kernel_of)(first, &mut kernel))?;
            // HIP checks the new block against the limit of the kernel that the node had before.
            check((self.set_kernel)(last, &KernelNode { block: [1; 3], ..kernel }))?;
            check((self.set_kernel)(last, &kernel))?;
            for earlier in list(self.before, first)? {
                // HIP stays on one stream along a node's first edge, so the edges keep their order.
                for next in list(self.after, earlier)?.into_iter().skip_while(|&it| it != first) {
                    check((api.remove_edges)(graph, &earlier, &next, 1))?;
                    let next = if next == first { last } else { next };
                    check((api.add_edges)(graph, &earlier, &next, 1))?;
                }
            }
            for (node, next) in [(first, middle), (middle, last)] {
                check((api.remove_edges)(graph, &node, &next, 1))?;
                check((self.destroy_node)(node))?;
            }
        }
        Ok(())
    }
}
