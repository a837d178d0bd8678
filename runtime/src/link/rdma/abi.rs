//! The part of `infiniband/verbs.h` that the link uses. A test holds it against that header.
//!
//! The crates that bind it need CMake and libclang to build, or link it for good.

use std::ffi::{c_char, c_int, c_void};

pub const PORT_ACTIVE: u32 = 4;
pub const LINK_LAYER_ETHERNET: u8 = 2;
pub const ACCESS_LOCAL_WRITE: c_int = 1;
pub const ACCESS_REMOTE_WRITE: c_int = 2;
pub const QPT_RC: u32 = 2;
pub const QPS_INIT: u32 = 1;
pub const QPS_RTR: u32 = 2;
pub const QPS_RTS: u32 = 3;
pub const WR_RDMA_WRITE: u32 = 0;
pub const WR_SEND: u32 = 2;
pub const SEND_SIGNALED: u32 = 2;
pub const SEND_INLINE: u32 = 8;
/// State, access flags, partition key and port.
pub const INIT_MASK: c_int = 0x39;
/// State, address, MTU, receive sequence, not-ready timer, read depth and peer.
pub const RTR_MASK: c_int = 0x12_9181;
/// State, timeout, both retry counts, read depth and send sequence.
pub const RTS_MASK: c_int = 0x1_2E01;

/// Only ever behind a pointer.
pub type Opaque = c_void;

#[repr(C)]
pub struct Context {
    _before: [usize; 12],
    pub poll_cq: unsafe extern "C" fn(*mut Opaque, c_int, *mut Completion) -> c_int,
    _between: [usize; 13],
    pub post_send: unsafe extern "C" fn(*mut Qp, *mut SendRequest, *mut *mut SendRequest) -> c_int,
    pub post_recv: unsafe extern "C" fn(*mut Qp, *mut RecvRequest, *mut *mut RecvRequest) -> c_int,
}

#[repr(C)]
pub struct Mr {
    _before: [u32; 9],
    pub lkey: u32,
    pub rkey: u32,
}

#[repr(C)]
pub struct Qp {
    _before: [u32; 13],
    pub qp_num: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct PortAttributes {
    pub state: u32,
    _max_mtu: u32,
    pub active_mtu: u32,
    pub gid_tbl_len: u32,
    _counters: [u16; 9],
    pub lid: u16,
    _subnet: [u8; 7],
    pub active_width: u8,
    pub active_speed: u8,
    _physical_state: u8,
    pub link_layer: u8,
    /// With room for the fields that later versions add.
    _rest: [u8; 17],
}

#[derive(Default)]
#[repr(C, align(8))]
pub struct Gid(pub [u8; 16]);

#[derive(Default)]
#[repr(C)]
pub struct QpInit {
    pub qp_context: usize,
    pub send_cq: usize,
    pub recv_cq: usize,
    pub srq: usize,
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
    pub qp_type: u32,
    pub sq_sig_all: c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct Address {
    pub dgid: Gid,
    pub flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub padding: u8,
    pub dlid: u16,
    pub sl: u8,
    pub src_path_bits: u8,
    pub static_rate: u8,
    pub is_global: u8,
    pub port_num: u8,
}

#[derive(Default)]
#[repr(C)]
pub struct QpAttributes {
    pub qp_state: u32,
    pub cur_qp_state: u32,
    pub path_mtu: u32,
    pub unused: [u32; 2],
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub qp_access_flags: u32,
    pub cap: [u32; 5],
    pub ah_attr: Address,
    pub alt_ah_attr: Address,
    pub pkey_index: u16,
    pub alternate: [u8; 4],
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub rest: [u8; 11],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Piece {
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SendRequest {
    pub wr_id: u64,
    pub next: usize,
    pub sg_list: usize,
    pub num_sge: c_int,
    pub opcode: u32,
    pub send_flags: u32,
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: u32,
    pub rest: [u32; 19],
}

#[repr(C)]
pub struct RecvRequest {
    pub wr_id: u64,
    pub next: usize,
    pub sg_list: usize,
    pub num_sge: c_int,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Completion {
    pub wr_id: u64,
    pub status: u32,
    _opcode: [u32; 2],
    pub byte_len: u32,
    _rest: [u32; 6],
}

pub type Destroy = unsafe extern "C" fn(*mut Opaque) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// Each is the function with `ibv_` before its name.
        pub struct Verbs {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Verbs {
            /// # Safety
            /// The library is libibverbs, and is never unloaded.
            pub unsafe fn load(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's promise, and the signatures are the header's.
                Ok(unsafe {
                    Self { $($name: *library.get(concat!("ibv_", stringify!($name)).as_bytes())?,)* }
                })
            }
        }
    };
}

functions! {
    fork_init() -> c_int;
    get_device_list(*mut c_int) -> *mut *mut Opaque;
    free_device_list(*mut *mut Opaque);
    get_device_name(*mut Opaque) -> *const c_char;
    open_device(*mut Opaque) -> *mut Opaque;
    close_device(*mut Opaque) -> c_int;
    query_port(*mut Opaque, u8, *mut PortAttributes) -> c_int;
    query_gid(*mut Opaque, u8, c_int, *mut Gid) -> c_int;
    alloc_pd(*mut Opaque) -> *mut Opaque;
    dealloc_pd(*mut Opaque) -> c_int;
    reg_mr(*mut Opaque, *mut u8, usize, c_int) -> *mut Opaque;
    dereg_mr(*mut Opaque) -> c_int;
    create_cq(*mut Opaque, c_int, *mut Opaque, *mut Opaque, c_int) -> *mut Opaque;
    destroy_cq(*mut Opaque) -> c_int;
    create_qp(*mut Opaque, *mut QpInit) -> *mut Opaque;
    destroy_qp(*mut Opaque) -> c_int;
    modify_qp(*mut Opaque, *mut QpAttributes, c_int) -> c_int;
    wc_status_str(u32) -> *const c_char;
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        mem::offset_of,
        process::{Command, Stdio},
    };

    use super::*;

    macro_rules! offsets {
        ($($ours:ident $theirs:literal [$prefix:literal] $($field:ident)*;)*) => {
            [$($(format!(
                "offsetof(struct {}, {}{}) == {}",
                $theirs, $prefix, stringify!($field), offset_of!($ours, $field),
            ),)*)*]
        };
    }
    macro_rules! constants {
        ($($name:ident)*) => { [$(format!("IBV_{} == {}", stringify!($name), $name)),*] };
    }

    #[test]
    fn matches_the_header() {
        let offsets = offsets! {
            Context "ibv_context" ["ops."] poll_cq post_send post_recv;
            Mr "ibv_mr" [""] lkey rkey;
            Qp "ibv_qp" [""] qp_num;
            PortAttributes "ibv_port_attr" [""] state active_mtu gid_tbl_len lid link_layer
                active_width active_speed;
            QpInit "ibv_qp_init_attr" [""] send_cq recv_cq qp_type sq_sig_all;
            QpInit "ibv_qp_init_attr" ["cap."] max_send_wr max_recv_wr max_send_sge max_inline_data;
            Address "ibv_ah_attr" ["grh."] dgid sgid_index hop_limit traffic_class;
            Address "ibv_ah_attr" [""] dlid sl is_global port_num;
            QpAttributes "ibv_qp_attr" [""] path_mtu rq_psn sq_psn dest_qp_num qp_access_flags
                ah_attr pkey_index max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num timeout
                retry_cnt rnr_retry;
            Piece "ibv_sge" [""] addr length lkey;
            SendRequest "ibv_send_wr" [""] wr_id next sg_list num_sge opcode send_flags;
            SendRequest "ibv_send_wr" ["wr.rdma."] remote_addr rkey;
            RecvRequest "ibv_recv_wr" [""] wr_id next sg_list num_sge;
            Completion "ibv_wc" [""] wr_id status byte_len;
        };
        let constants = constants! {
            PORT_ACTIVE LINK_LAYER_ETHERNET ACCESS_LOCAL_WRITE ACCESS_REMOTE_WRITE QPT_RC QPS_INIT
            QPS_RTR QPS_RTS WR_RDMA_WRITE WR_SEND SEND_SIGNALED SEND_INLINE
        };
        let mask = |names: &str, value| {
            format!("(IBV_QP_STATE | IBV_QP_{}) == {value}", names.replace(' ', " | IBV_QP_"))
        };
        let rest = [
            mask("ACCESS_FLAGS PKEY_INDEX PORT", INIT_MASK),
            mask("AV PATH_MTU RQ_PSN MIN_RNR_TIMER MAX_DEST_RD_ATOMIC DEST_QPN", RTR_MASK),
            mask("TIMEOUT RETRY_CNT RNR_RETRY MAX_QP_RD_ATOMIC SQ_PSN", RTS_MASK),
            format!("sizeof(struct ibv_wc) == {}", size_of::<Completion>()),
            format!("sizeof(struct ibv_send_wr) == {}", size_of::<SendRequest>()),
            format!("sizeof(struct ibv_qp_attr) == {}", size_of::<QpAttributes>()),
            format!("sizeof(struct ibv_port_attr) <= {}", size_of::<PortAttributes>()),
        ];
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", "-include", "infiniband/verbs.h", "-xc", "-"]);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
        for claim in offsets.iter().chain(&constants).chain(&rest) {
            let source = compiler.stdin.as_mut().unwrap();
            writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
        }
        assert!(compiler.wait().unwrap().success());
    }
}
