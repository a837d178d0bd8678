//! `librccl.so.1`: all that `libnccl.so.2` exports, and what only RCCL's clients look for.

#![allow(non_snake_case)]

mod smi;

nccl::lacking! {
    "MSCCL algorithms": mscclLoadAlgo mscclRunAlgo mscclUnloadAlgo;
}

/// `ncclCommDump(ncclComm_t, std::unordered_map<std::string, std::string>&)`. PyTorch adds the
/// map to its own dump after a timeout, and an error here would cost it that dump. We add nothing.
#[unsafe(export_name = concat!(
    "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_traitsIcE",
    "SaIcEEES7_St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE"
))]
extern "C" fn dump_communicator() -> nccl::Code {
    0
}
